"""The record of a stored clip, in which a single frame is a still and not an attempt."""

from collections import Counter

import numpy as np

from sonoskill.criteria import Criterion
from sonoskill.ellipse import Ellipse
from sonoskill.messages import Attempt, Measurement, Score
from sonoskill.planes import PlaneImage
from sonoskill.record import ScanRecord, ScanRecordBuilder
from sonoskill.tasks import AC, FL, HC
from sonoskill_models.inference.manifest import Manifest, TaskSpec
from sonoskill_models.scoring.measurement import pool_sizes

_CEREBELLUM_ABSENT_BY_VIEW: dict[str | None, bool] = {
    "thalamic": True,
    "ventricular": True,
    "cerebellar": False,
}
"""What a named view implies where the model is unsure of the criterion itself."""
_ANATOMY_VIEWS = {
    HC.name: {"thalamic", "ventricular", "cerebellar", "other_brain"},
    AC.name: {"abdomen"},
    FL.name: {"femur"},
}
"""The values of `view_name` that show each task's anatomy, on or off its plane."""
_MIN_VIEW_FRAMES, _MIN_VIEW_FRACTION = 30, 1 / 3
"""A clip holds a view if it shows it on this many frames, or on this fraction of its frames."""


class ClipRecordBuilder(ScanRecordBuilder):
    """Also records the clip's other standard views, and the verdict on a still."""

    def __init__(self, record: ScanRecord, manifest: Manifest, named_task: str | None) -> None:
        """`named_task` is the task that the user gave for the clip, if any."""
        super().__init__(record)
        self._manifest, self._named_task = manifest, named_task
        self._view_frame_counts: Counter[str | None] = Counter()

    def add_message(self, message: Score | Attempt) -> None:
        record = self.record
        if isinstance(message, Attempt) and record.is_still:
            return
        super().add_message(message)
        if isinstance(message, Score):
            still = record.is_still and judge_still(message, self._manifest, self._named_task)
            record.stills = [still] if still else []
            counts = self._view_frame_counts
            counts[message.view_name] += 1
            min_count = min(_MIN_VIEW_FRAMES, _MIN_VIEW_FRACTION * record.frame_count)
            record.other_views = [v for v in self._manifest.other_views if counts[v] >= min_count]


def judge_still(score: Score, manifest: Manifest, named_task: str | None) -> PlaneImage | None:
    """Return the still with `score` as an image of `named_task`, or of the task that it shows.

    Return None for an image of other anatomy.
    """
    shown_tasks = [task for task in score.tasks if _shows_anatomy(score, task, manifest)]
    task = named_task or max(shown_tasks, key=lambda t: score.tasks[t].probability, default=None)
    if task is None:
        return None
    task_score = score.tasks[task]
    criteria = dict(task_score.criteria or {})
    if task == HC.name and criteria.get(Criterion.CEREBELLUM_ABSENT) is None:
        criteria[Criterion.CEREBELLUM_ABSENT] = _CEREBELLUM_ABSENT_BY_VIEW.get(score.view_name)
    image = PlaneImage(
        task=task,
        probability=task_score.probability,
        positive=task_score.positive,
        hint=task_score.hint,
        criteria=criteria,
        size_mm=task_score.size_mm,
    )
    if image.positive and not image.is_cerebellar:
        image.measurement = _measure_still(score, task, manifest.tasks[task])
    return image


def _shows_anatomy(score: Score, task: str, manifest: Manifest) -> bool:
    """Return whether the still with `score` is an image of `task`.

    A face or a hand can resemble a poor head or femur. So where the model names views, a failure
    needs a view of the task's anatomy, and a fit image must not be named as any other view.
    """
    task_score, view_name = score.tasks[task], score.view_name
    anatomy_views = _ANATOMY_VIEWS.get(task, set()).intersection(manifest.views)
    if not anatomy_views or manifest.classifier:
        return task_score.positive or (task_score.in_view and view_name not in manifest.other_views)
    return task_score.in_view and view_name in anatomy_views if view_name else task_score.positive


def _measure_still(score: Score, task: str, spec: TaskSpec) -> Measurement | None:
    if not (outline := score.tasks[task].outline):
        return None
    mm_per_px = score.scale.mm_per_px if score.scale and score.tasks[task].size_mm else None
    sizes_px = np.array([outline.size])
    measurement = pool_sizes(spec.shape, sizes_px, error_95=spec.error_95, mm_per_px=mm_per_px)
    if mm_per_px and isinstance(outline, Ellipse):
        short_mm, long_mm = (round(2 * axis * mm_per_px, 2) for axis in (outline.b, outline.a))
        measurement.diameters_mm = short_mm, long_mm
    return measurement
