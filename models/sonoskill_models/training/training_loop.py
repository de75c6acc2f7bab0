"""The optimisation loop that every network shares: seeded, resumable, on a GPU if there is one."""

import copy
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from sonoskill.arrays import FloatArray
from sonoskill.files import atomic_write_path

Batch = dict[str, Tensor]

_MAX_CHECKPOINT_INTERVAL_STEPS = 250
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSchedule:
    steps: int
    learning_rate: float
    seed: int = 0

    def scale_steps(self, effort: float) -> Self:
        """Return this schedule with `effort` times its steps, and at least two."""
        return replace(self, steps=max(round(self.steps * effort), 2))

    def compute_learning_rate(self, step: int) -> float:
        """Return the learning rate at `step`: a linear warm-up, then a cosine decay."""
        warm_up = min(step / (0.03 * self.steps), 1)
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


class _SeededBatches(Dataset[Batch]):
    """Each step's batch, drawn with randomness from `seed` and the step alone."""

    def __init__(self, draw_batch: Callable[[np.random.Generator], Batch], seed: int) -> None:
        self._draw_batch, self._seed = draw_batch, seed

    def __getitem__(self, step: int) -> Batch:
        return self._draw_batch(np.random.default_rng([self._seed, step]))


def train_network(
    network: nn.Module,
    draw_batch: Callable[[np.random.Generator], Batch],
    compute_loss: Callable[[Batch], Tensor],
    schedule: TrainingSchedule,
    checkpoint: Path,
    *,
    validation_metric: Callable[[], float] | None = None,
    worker_count: int = 0,
) -> None:
    """Train `network` in place on `draw_batch` and `compute_loss`, resuming from `checkpoint`.

    Each step's randomness comes from the seed of `schedule` and the step's index alone, so an
    interrupted run ends with the same weights as an uninterrupted one. With `validation_metric`,
    which is evaluated at each checkpoint, the weights with its highest value are retained. With a
    `worker_count`, that many processes draw the batches.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device)
    optimiser = _create_optimiser(network)
    state: dict[str, Any] = {"steps": 0}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])

    completed_steps, steps = state["steps"], schedule.steps
    losses, started_s = [], time.monotonic()
    remaining_steps = range(completed_steps + 1, steps + 1)
    batches = DataLoader(
        _SeededBatches(draw_batch, schedule.seed),
        batch_size=None,
        sampler=remaining_steps,
        num_workers=worker_count,
        pin_memory=worker_count > 0,
        # Forked workers share the decoded images, which take gigabytes.
        multiprocessing_context="fork" if worker_count else None,
    )
    for step, batch in zip(remaining_steps, batches, strict=True):
        torch.manual_seed(schedule.seed * 2**32 + step)
        for group in optimiser.param_groups:
            group["lr"] = schedule.compute_learning_rate(step)
        network.train()
        loss = compute_loss(
            {name: values.to(device, non_blocking=True) for name, values in batch.items()}
        )
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimiser.step()
        losses.append(loss.detach())
        if step % min(-(-steps // 4), _MAX_CHECKPOINT_INTERVAL_STEPS) and step < steps:
            continue

        state |= {
            "steps": step,
            "network": network.state_dict(),
            "optimiser": optimiser.state_dict(),
        }
        if validation_metric and (value := validation_metric()) > state.get("merit", -math.inf):
            state |= {"merit": value, "best": copy.deepcopy(network.state_dict())}
        with atomic_write_path(checkpoint) as temporary_path:
            torch.save(state, temporary_path)
        remaining_min = (
            (time.monotonic() - started_s) / (step - completed_steps) * (steps - step) / 60
        )
        mean_loss = float(torch.stack(losses).mean())
        progress = f"step {step} of {steps}, loss {mean_loss:.4f}, {remaining_min:.1f} min left"
        log.info("%s: %s", checkpoint.stem, progress)
        losses.clear()
    if "best" in state:
        network.load_state_dict(state["best"])
    network.cpu().eval()


def run_network(network: nn.Module, *inputs: FloatArray) -> Any:
    """Return the output of `network` for NumPy `inputs`, on its device and without gradients."""
    device = next(network.parameters()).device
    with torch.no_grad():
        return network.eval()(*(torch.tensor(values, device=device) for values in inputs))


def _create_optimiser(network: nn.Module) -> torch.optim.Optimizer:
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    return torch.optim.AdamW(
        [
            {"params": [weight for weight in trainable if weight.ndim > 1], "weight_decay": 0.05},
            {"params": [weight for weight in trainable if weight.ndim <= 1], "weight_decay": 0},
        ],
        fused=True,
    )
