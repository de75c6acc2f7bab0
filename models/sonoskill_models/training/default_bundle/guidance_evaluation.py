"""The accuracy of the side and the guidance on a head that the task model has not seen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sonoskill.crop import Crop
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill.messages import GuidanceAction
from sonoskill.tasks import HC
from sonoskill_models.inference.manifest import TaskSpec
from sonoskill_models.scoring.guidance import GuidanceEstimator
from sonoskill_models.scoring.task_model import TaskModel
from sonoskill_models.scoring.task_score import create_task_score
from sonoskill_models.simulation.probe import ProbeMotionStyle
from sonoskill_models.simulation.scan import SimulatedScan
from sonoskill_models.simulation.subject import Subject

_MIN_OFFSET_MM, _MAX_OFFSET_MM = 7, 18
_MIN_SPEED_MM_S = 3.0
_LAG_FRAMES = FRAME_RATE_HZ // 2
_STYLES = (ProbeMotionStyle.SWEEP, ProbeMotionStyle.SEARCH, ProbeMotionStyle.WANDER)


class GuidanceSample(NamedTuple):
    """A frame 7 to 18 mm from the plane."""

    scan: str
    side_is_right: bool
    is_moving: bool
    """Whether its distance from the plane changed by 3 mm a second over the last half second."""
    is_guided: bool
    guide_is_right: bool


def evaluate_guidance(
    model: TaskModel, head: Subject, scan_count: int, seed: int
) -> Iterator[GuidanceSample]:
    """Yield the guidance of `model` on `scan_count` scans of `head`, simulated from `seed`."""
    spec = TaskSpec.from_task(HC)
    assert spec.sides is not None
    for scan_index in range(scan_count):
        rng, style = np.random.default_rng([seed, scan_index]), _STYLES[scan_index % len(_STYLES)]
        scan = SimulatedScan(head, rng, skill=rng.random(), style=style, duration_s=7)
        guidance, offsets_mm = GuidanceEstimator(), [plane.offset_mm for plane in scan.planes]
        for frame, offset_mm in zip(scan.frames(), offsets_mm, strict=True):
            prediction = model.predict_frame(frame.pixels).tasks[HC.name]
            guide = guidance.update_guidance(prediction, 1)
            if frame.number < _LAG_FRAMES or not _MIN_OFFSET_MM <= abs(offset_mm) <= _MAX_OFFSET_MM:
                continue
            side = create_task_score(
                prediction, spec, Crop.from_image(frame.pixels), None, None
            ).side
            approach_mm = abs(offsets_mm[frame.number - _LAG_FRAMES]) - abs(offset_mm)
            yield GuidanceSample(
                f"{head.name}/{scan_index}",
                side == spec.sides[offset_mm > 0],
                abs(approach_mm) * FRAME_RATE_HZ / _LAG_FRAMES >= _MIN_SPEED_MM_S,
                guide is not None,
                guide is (GuidanceAction.KEEP_GOING if approach_mm > 0 else GuidanceAction.GO_BACK),
            )
