"""The compact record that an attempt stores for each frame."""

import numpy as np
from numpy.typing import NDArray

from sonoskill.arrays import FloatArray
from sonoskill.criteria import Criteria
from sonoskill.framing import ScaleSource
from sonoskill.messages import Score
from sonoskill.shapes import get_outline_parameters

_OUTLINE_PARAMETER_COUNT = 5

FRAME_RECORD_DTYPE = np.dtype(
    [
        ("frame", object),
        ("time_s", float),
        ("probability", float),
        ("positive", bool),
        ("in_view", bool),
        ("outline", float, _OUTLINE_PARAMETER_COUNT),
        ("size_px", float),
        ("mm_per_px", float),
        ("by_ruler", bool),
        ("skill", float, 3),
        ("hint", object),
        ("criteria", object),
        ("gyro_dps", float, 3),
        ("other_view", bool),
        ("best_so_far", bool),
    ]
)
"""NaN stands for None. Kept as objects, a few rooms' long attempts would take seven times the
memory, and each full garbage collection would stall every room for a tenth of a second."""

type FrameRecords = NDArray[np.void]
"""(n,) of `FRAME_RECORD_DTYPE`: frames of 30 Hz, in order."""


def create_frame_record(
    score: Score,
    task: str,
    gyro_dps: FloatArray | None = None,
    *,
    other_view: bool,
    criteria: Criteria | None = None,
) -> FrameRecords:
    """Return the (1,) record of `task` in `score`, with the (3,) `gyro_dps` and `criteria`.

    `other_view` is whether the frame shows another standard view.
    """
    task_score = score.tasks[task]
    parameters = get_outline_parameters(task_score.outline) if task_score.outline else []
    row = (
        *(score.frame, score.time, task_score.probability, task_score.positive, task_score.in_view),
        parameters + [np.nan] * (_OUTLINE_PARAMETER_COUNT - len(parameters)),
        task_score.size_px,
        score.scale and score.scale.mm_per_px,
        score.scale is not None and score.scale.source is ScaleSource.RULER,
        (task_score.skill.pos, task_score.skill.pos_predicted, task_score.skill.acc),
        task_score.hint,
        criteria,
        (np.nan,) * 3 if gyro_dps is None else gyro_dps,
        other_view and not task_score.positive,
        False,
    )
    return np.array([row], FRAME_RECORD_DTYPE)


def compute_relative_sizes(records: FrameRecords | np.void, reference: np.void) -> FloatArray:
    """Return the sizes in `records` over that of `reference`, in millimetres if both have them."""
    zooms = records["mm_per_px"] / reference["mm_per_px"]
    sizes: FloatArray = (
        records["size_px"] / reference["size_px"] * np.where(np.isnan(zooms), 1, zooms)
    )
    return sizes
