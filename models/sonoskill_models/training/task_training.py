"""Training the task network."""

import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sonoskill_models.training.samples.sampler import Sampler
from sonoskill_models.training.task_loss import collate_examples, compute_task_loss
from sonoskill_models.training.task_network import TaskNetwork
from sonoskill_models.training.training_loop import Batch, TrainingSchedule, train_network


def train_task_network(
    network: TaskNetwork,
    sampler: Sampler,
    schedule: TrainingSchedule,
    checkpoint: Path,
    *,
    batch_size: int,
) -> None:
    """Train `network` in place on batches from `sampler`, resuming from `checkpoint`.

    With a GPU, the other cores prepare the batches.
    """
    has_gpu = torch.cuda.is_available()

    def draw_batch(rng: np.random.Generator) -> Batch:
        return collate_examples([sampler.draw_example(child) for child in rng.spawn(batch_size)])

    def compute_loss(batch: Batch) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=has_gpu):
            logits = network(batch["pixels"])
        return compute_task_loss(logits, batch)

    if not has_gpu:
        _freeze_slow_layers(network.encoder)
    network.to(memory_format=torch.channels_last)
    worker_count = (os.cpu_count() or 1) - 1 if has_gpu else 0
    train_network(
        network, draw_batch, compute_loss, schedule, checkpoint, worker_count=worker_count
    )


def _freeze_slow_layers(encoder: nn.Module) -> None:
    """Freeze the layers whose gradients cost a CPU twice as much as all the others together.

    They are the first layers, and the depthwise ones with a stride or a wide kernel.
    """
    for name in ("conv_stem", "bn1", "blocks.0.0.conv"):
        encoder.get_submodule(name).requires_grad_(False)
    for layer in encoder.modules():
        is_depthwise = isinstance(layer, nn.Conv2d) and layer.groups > 1
        if is_depthwise and (layer.stride != (1, 1) or layer.kernel_size != (3, 3)):
            layer.requires_grad_(False)
