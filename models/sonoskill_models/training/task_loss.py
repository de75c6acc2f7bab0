"""The task network's targets and loss."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sonoskill.criteria import Criterion
from sonoskill.segment import Segment
from sonoskill.tasks import TASKS, get_task_column
from sonoskill_models.inference.outputs import ImageArtefact
from sonoskill_models.scoring.outline import END_RADIUS_CELLS
from sonoskill_models.training.samples.example import HEIGHT, UNKNOWN, WIDTH, Example
from sonoskill_models.training.samples.stills import ViewClass
from sonoskill_models.training.task_network import (
    LEARNED_CRITERIA,
    OUTLINE_STRIDE,
    HeadLogits,
    Logits,
)
from sonoskill_models.training.training_loop import Batch

_EDGE_PX = 2.0
"""The outline's target is sigmoid(depth / this), so its logit crosses zero on a straight line."""

_END_PX = 3.0
"""The standard deviation of an end's heat map."""

_X = np.arange(0, WIDTH, OUTLINE_STRIDE, dtype=np.float32)[None, :] + (OUTLINE_STRIDE - 1) / 2
_Y = np.arange(0, HEIGHT, OUTLINE_STRIDE, dtype=np.float32)[:, None] + (OUTLINE_STRIDE - 1) / 2
_NO_ENDS = np.full((2, 2), np.nan)
_NO_OUTLINE = np.zeros((_Y.size, _X.size), np.float32)


def collate_examples(examples: Sequence[Example]) -> Batch:
    """Return the pixels and targets of `examples` as tensors. NaN marks an unknown target."""

    def stack_values(values: object, dtype: type = np.float32) -> Tensor:
        return torch.from_numpy(np.array(values, dtype))

    return {
        "pixels": stack_values([e.pixels for e in examples], np.uint8),
        "task": stack_values(
            [get_task_column(e.task) if e.task else 0 for e in examples], np.int64
        ),
        "fit": stack_values([[e.fit if e.task == task else 0 for task in TASKS] for e in examples]),
        "in_view": stack_values(
            [[e.in_view if e.task == t else 0 for t in TASKS] for e in examples]
        ),
        "flaws": stack_values(
            [[_get_artefact_target(e, artefact) for artefact in ImageArtefact] for e in examples]
        ),
        "is_ultrasound": stack_values([[e.is_ultrasound] for e in examples]),
        "view": stack_values(
            [list(ViewClass).index(e.view) if e.view else -1 for e in examples], np.int64
        ),
        "pose": stack_values([e.pose for e in examples]),
        "depth": stack_values(
            [
                e.region.compute_signed_distance(_X, _Y) if e.outline else _NO_OUTLINE
                for e in examples
            ]
        ),
        "edge_px": stack_values([e.region.circumference if e.outline else 1 for e in examples]),
        "ends": stack_values(
            [e.outline.ends if isinstance(e.outline, Segment) else _NO_ENDS for e in examples]
        ),
        "criteria": stack_values(
            [[e.criteria.get(n, UNKNOWN) for n in LEARNED_CRITERIA] for e in examples]
        ),
        "criterion_weights": stack_values(
            [[e.criterion_weights.get(n, 1) for n in LEARNED_CRITERIA] for e in examples]
        ),
        "cavum": stack_values([e.cavum_px for e in examples]),
        "outline_weight": stack_values([e.outline_weight if e.outline else 0 for e in examples]),
    }


def compute_task_loss(logits: Logits, batch: Batch) -> Tensor:
    """Return the mean loss of `logits` against the targets in `batch`.

    Unknown targets are masked and never indexed out, which would synchronise a GPU.
    """
    outline = logits.outline.take_along_dim(batch["task"].view(-1, 1, 1, 1), dim=1)[:, 0]
    total = (
        sum_classification_loss(logits.heads, batch)
        + _sum_outline_loss(outline, batch)
        + _sum_ends_loss(logits.ends, batch)
        + 0.5 * _sum_cavum_loss(logits.cavum, batch)
    )
    return total / len(outline)


def sum_classification_loss(logits: HeadLogits, batch: Batch) -> Tensor:
    """Return the loss of the heads' `logits`, summed over the examples in `batch`."""
    pose = functional.smooth_l1_loss(
        logits.pose, batch["pose"].nan_to_num(), beta=0.15, reduction="none"
    )
    view = functional.cross_entropy(
        logits.view, batch["view"], ignore_index=-1, label_smoothing=0.05, reduction="sum"
    )
    columns = slice(logits.criteria.shape[1])
    criteria, weights = batch["criteria"][:, columns], batch["criterion_weights"][:, columns]
    return (
        2 * _sum_cross_entropy(logits.fit, batch["fit"])
        + _sum_cross_entropy(logits.in_view, batch["in_view"])
        + 0.5 * _sum_cross_entropy(logits.flaws, batch["flaws"])
        + 0.5 * _sum_cross_entropy(logits.is_ultrasound, batch["is_ultrasound"])
        + 0.6 * _sum_cross_entropy(logits.criteria, 0.96 * criteria + 0.02, weights)
        + 0.7 * view
        + 1.2 * (pose * batch["pose"].isfinite()).sum()
    )


def _get_artefact_target(example: Example, artefact: ImageArtefact) -> float:
    if example.outline is None and artefact in (ImageArtefact.CUT_OFF, ImageArtefact.SHADOWED):
        return np.nan
    return example.flaws.get(artefact, 0)


def _sum_cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor | float = 1) -> Tensor:
    return functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), weights * targets.isfinite().float(), reduction="sum"
    )


def _sum_outline_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the summed loss per length of outline, which approximates the error in pixels."""
    target = (batch["depth"] / _EDGE_PX).sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    residual = logits.sigmoid() - target
    cells = (
        0.3 * entropy.sum((1, 2))
        + 0.3 * residual.abs().sum((1, 2))
        + 0.3 * residual.sum((1, 2)).abs()
    )
    error_px = cells * OUTLINE_STRIDE**2 / batch["edge_px"].clamp(min=250)
    # The logarithm keeps a few outliers from dominating the loss.
    # A bone's region only helps to find its ends.
    weight = batch["outline_weight"] * torch.where(batch["ends"][:, 0, 0].isfinite(), 0.3, 1)
    return (weight * 5 * (error_px / 4).log1p()).sum()


def _sum_ends_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the summed heat map cross-entropy, and the errors of position and length."""
    ends, heat_maps = batch["ends"].nan_to_num(-1), logits.flatten(2)
    cells = _get_cell_centres(ends.device)
    entropy, distances = _compute_heat_map_entropy(heat_maps, ends)
    predicted_ends = (
        heat_maps - 50 * (distances > (END_RADIUS_CELLS * OUTLINE_STRIDE) ** 2)
    ).softmax(2) @ cells
    length, true_length = (
        (pair[:, 0] - pair[:, 1] + 1e-3).norm(dim=1) for pair in (predicted_ends, ends)
    )
    error_px = 0.25 * (predicted_ends - ends).abs().sum((1, 2)) + (length - true_length).abs()
    losses: Tensor = 0.5 * entropy + 3 * (error_px / 4).log1p()
    return (batch["outline_weight"] * _is_inside_image(ends) * losses).sum()


def _sum_cavum_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the summed loss of the peak's position. The criterion's loss sets its height."""
    centres = batch["cavum"].nan_to_num(-1)[:, None]
    entropy, _ = _compute_heat_map_entropy(logits.flatten(1)[:, None], centres)
    is_visible = batch["criteria"][:, LEARNED_CRITERIA.index(Criterion.CSP_VISIBLE)] == 1
    return (entropy * is_visible * _is_inside_image(centres)).sum()


def _compute_heat_map_entropy(heat_maps: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (batch,) cross-entropy and each cell's squared distance from each point.

    `heat_maps` is (batch, points, cells), and `points` is (batch, points, 2) in pixels.
    """
    distances = (_get_cell_centres(points.device) - points[:, :, None]).square().sum(3)
    target = (-distances / (2 * _END_PX**2)).softmax(2)
    return -(target * heat_maps.log_softmax(2)).sum((1, 2)), distances


def _is_inside_image(points: Tensor) -> Tensor:
    x, y = points.unbind(2)
    return ((x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT)).all(1)


@cache
def _get_cell_centres(device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(np.broadcast_arrays(_X, _Y), -1).reshape(-1, 2)).to(device)
