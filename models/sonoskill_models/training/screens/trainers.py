"""The batches, losses and training of the layout and text networks."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sonoskill.arrays import ImageArray
from sonoskill_models.screen.preprocessing import LAYOUT_SIZE, LAYOUT_STRIDE, create_layout_input
from sonoskill_models.training.screens.networks import (
    ScreenNetwork,
    create_layout_network,
    create_text_network,
)
from sonoskill_models.training.screens.patches import compose_patch
from sonoskill_models.training.screens.screen_synthesis import compose_screen
from sonoskill_models.training.screens.text_rendering import TextLineCache
from sonoskill_models.training.screens.tissue import TissueSampler, augment_grey_levels
from sonoskill_models.training.training_loop import Batch, TrainingSchedule, train_network

_BATCH_SIZE = 24
_USES_PER_SCREEN = 6
"""Composing a screen takes longer than training on it, so each is reused about this often."""
_MISSED_TEXT_WEIGHT = 3.0
_MIN_TEXT_FRACTION = 0.2
"""A cell is labelled as text if a line's box covers this fraction of it."""


def train_layout(
    tissue: TissueSampler, text_lines: TextLineCache, schedule: TrainingSchedule, checkpoint: Path
) -> ScreenNetwork:
    """Train a layout network on `tissue` and `text_lines`, resuming from `checkpoint`."""
    cells = [side // LAYOUT_STRIDE for side in LAYOUT_SIZE]
    cache: dict[int, tuple[ImageArray, ImageArray]] = {}

    def draw_example(rng: np.random.Generator) -> tuple[ImageArray, ImageArray]:
        screen_index = int(rng.integers(schedule.steps * _BATCH_SIZE // _USES_PER_SCREEN))
        if screen_index not in cache:
            pixels, *masks = compose_screen(tissue, text_lines, np.random.default_rng(screen_index))
            fractions = [cv2.resize(mask, cells, interpolation=cv2.INTER_AREA) for mask in masks]
            cache[screen_index] = create_layout_input(pixels), np.array(fractions)
        (layout_pixels,), truth = cache[screen_index]
        flip_step = rng.choice([1, -1])
        layout_pixels = (
            augment_grey_levels(layout_pixels, rng) if rng.random() < 0.5 else layout_pixels
        )
        return layout_pixels[None, :, ::flip_step], truth[..., ::flip_step]

    def compute_loss(batch: Batch) -> Tensor:
        """Return the cross-entropy, weighted less on black cells, which redaction cannot alter."""
        (logits,) = network(batch["pixels"])
        truth = batch["truth"] / 255
        brightness = functional.avg_pool2d(batch["pixels"].float(), LAYOUT_STRIDE) / 30
        weights = torch.cat([0.4 + 1.6 * brightness.clamp(max=1), torch.ones_like(brightness)], 1)
        return functional.binary_cross_entropy_with_logits(logits, truth, weights)

    torch.manual_seed(0)
    network = create_layout_network().to(memory_format=torch.channels_last)
    train_network(
        network,
        lambda rng: _collate_examples([draw_example(rng) for _ in range(_BATCH_SIZE)]),
        compute_loss,
        schedule,
        checkpoint,
    )
    return network


def train_text(
    tissue: TissueSampler, text_lines: TextLineCache, schedule: TrainingSchedule, checkpoint: Path
) -> ScreenNetwork:
    """Train a text network on `tissue` and `text_lines`, resuming from `checkpoint`."""

    def draw_batch(rng: np.random.Generator) -> Batch:
        return _collate_examples(
            [compose_patch(tissue, text_lines, rng) for _ in range(_BATCH_SIZE)]
        )

    def compute_loss(batch: Batch) -> Tensor:
        """Return the cross-entropy, ignoring cells that a line covers only slightly."""
        (logits,) = network(batch["pixels"])
        text_fraction = batch["truth"][:, None] / 255
        is_text = (text_fraction >= _MIN_TEXT_FRACTION).float()
        weights = _MISSED_TEXT_WEIGHT * is_text + (text_fraction == 0)
        return functional.binary_cross_entropy_with_logits(logits, is_text, weights)

    torch.manual_seed(0)
    network = create_text_network().to(memory_format=torch.channels_last)
    train_network(network, draw_batch, compute_loss, schedule, checkpoint)
    return network


def _collate_examples(examples: list[tuple[ImageArray, ImageArray]]) -> Batch:
    pixels, truth = (torch.from_numpy(np.array(column)) for column in zip(*examples, strict=True))
    return {"pixels": pixels, "truth": truth}
