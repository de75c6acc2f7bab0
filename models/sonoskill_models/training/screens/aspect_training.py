"""The aspect network, its loss and its training."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sonoskill_models.training.screens.aspect_samples import AspectSampler
from sonoskill_models.training.training_loop import Batch, TrainingSchedule, train_network

_BATCH_SIZE = 32
_CHANNEL_COUNTS = (1, 16, 24, 32, 32, 48, 56, 56)
_STRIDES = (2, 2, 2, 1, 2, 1, 1)
_OUTPUT_SCALES = (1.0, 0.1, 0.02)
"""Typical magnitudes of the log precision, the log stretch and the slope."""
_SLOPE_LOSS_WEIGHT = 2.0
_PRECISION_LOSS_WEIGHT = 0.006


class AspectNetwork(nn.Module):
    """Gives each 16-pixel cell a log precision, a log stretch and a slope of the text lines."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for (inputs, outputs), stride in zip(pairwise(_CHANNEL_COUNTS), _STRIDES, strict=True):
            kernel_size = 4 if inputs == 1 else 3
            convolution = nn.Conv2d(inputs, outputs, kernel_size, stride, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(_CHANNEL_COUNTS[-1], 3, 1))

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """Map (batch, 1, height, width) uint8 `pixels` to (batch, 3, rows, columns) cells."""
        cells = self.layers(pixels.float().to(memory_format=torch.channels_last))
        return (cells * torch.tensor(_OUTPUT_SCALES, device=cells.device)[:, None, None],)


def train_aspect_network(
    sampler: AspectSampler, schedule: TrainingSchedule, checkpoint: Path
) -> AspectNetwork:
    """Train on patches from `sampler`, resuming from `checkpoint` if it exists."""

    def draw_batch(rng: np.random.Generator) -> Batch:
        pixels, targets = zip(*(sampler.draw_sample(rng) for _ in range(_BATCH_SIZE)), strict=True)
        return {
            "pixels": torch.tensor(np.array(pixels)),
            "targets": torch.tensor(np.array(targets)),
        }

    torch.manual_seed(0)
    network = AspectNetwork().to(memory_format=torch.channels_last)
    train_network(
        network,
        draw_batch,
        lambda batch: _compute_loss(network(batch["pixels"])[0], batch["targets"]),
        schedule,
        checkpoint,
    )
    return network


def _compute_loss(cells: Tensor, targets: Tensor) -> Tensor:
    """Return the L1 error of the precision-weighted means, plus the precision's own loss.

    The cells' summed precision P is fitted to the log stretch's error e by the Laplace negative
    log-likelihood P |e| - log P, so 1 / P is the expected absolute error.
    """
    log_precisions, estimates = cells[:, :1].flatten(2), cells[:, 1:].flatten(2)
    errors = ((log_precisions.softmax(2) * estimates).sum(2) - targets[:, :2]).abs()
    has_block = targets[:, 2]
    regression_loss = (errors[:, 0] + _SLOPE_LOSS_WEIGHT * errors[:, 1]) * has_block
    # Without a parameter block the aspect is unknown, however regular the glyphs look.
    aspect_error = torch.where(has_block > 0, errors[:, 0].detach(), 0.3)
    log_precision = log_precisions.logsumexp(2)[:, 0]
    precision_loss = log_precision.exp() * aspect_error - log_precision
    return (regression_loss + _PRECISION_LOSS_WEIGHT * precision_loss).mean()
