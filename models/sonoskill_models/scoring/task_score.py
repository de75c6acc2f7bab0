"""Conversion of a task's prediction to its message, in frame pixels and millimetres."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.crop import Crop
from sonoskill.framing import Scale
from sonoskill.messages import Hint, TaskScore
from sonoskill.shapes import get_outline_parameters
from sonoskill_models.inference.manifest import TaskSpec
from sonoskill_models.scoring.task_model import TaskPrediction


@dataclass(frozen=True)
class TaskScoreConfig:
    max_speed_dps: float = 60.0
    """A probe that rotates faster is sweeping."""
    min_side_offset_mm: float = 3.0
    """Nearer the plane, the task model's error of about 3 mm could give the wrong side."""


_CONFIG = TaskScoreConfig()


def create_task_score(
    prediction: TaskPrediction,
    spec: TaskSpec,
    crop: Crop,
    scale: Scale | None,
    gyro_dps: FloatArray | None,
    *,
    with_criteria: bool = False,
) -> TaskScore:
    """Return the message for `prediction`, which was made on `crop` for the task in `spec`.

    Without a `scale`, it has no millimetres. A fast (3,) `gyro_dps` turns the hint `off_plane` into
    `too_fast`. It includes the criteria only if `with_criteria`.
    """
    hint, shape = prediction.hint, spec.shape
    fields: dict[str, Any] = {"criteria": prediction.criteria if with_criteria else None}
    offset_mm = prediction.offset_mm or 0
    if spec.sides and hint is not None and abs(offset_mm) > _CONFIG.min_side_offset_mm:
        fields["side"] = spec.sides[offset_mm > 0]
    if (
        hint is Hint.OFF_PLANE
        and gyro_dps is not None
        and np.linalg.norm(gyro_dps) > _CONFIG.max_speed_dps
    ):
        hint = Hint.TOO_FAST
    if prediction.outline:
        in_frame = prediction.outline.apply_offset(crop.x, crop.y)
        outline = shape.create_outline(
            [round(parameter, 2) for parameter in get_outline_parameters(in_frame)]
        )
        mm_per_px = scale.mm_per_px if scale else None
        fields |= shape.to_outline_fields(outline) | shape.to_size_fields(outline.size, mm_per_px)
    return TaskScore(
        probability=prediction.probability, positive=prediction.positive, hint=hint, **fields
    )
