"""The best and the chosen frame of each attempt, as images with their outlines."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from sonoskill.ellipse import Ellipse
from sonoskill.images import encode_jpeg, resize_image, to_bgr
from sonoskill.messages import Attempt, FrameState
from sonoskill_models.scorer import FrameResult

_MAX_WIDTH = 640
_FIT_COLOUR, _UNFIT_COLOUR = (154, 214, 69), (120, 207, 232)
_FRACTION_BITS = 4


class Snapshot:
    """A lazily drawn image. It retains the whole frame until `jpeg` is first read."""

    def __init__(self, result: FrameResult, task: str) -> None:
        self._content: FrameResult | bytes = result
        self._task = task

    @property
    def jpeg(self) -> bytes:
        content = self._content
        self._content = jpeg = (
            content if isinstance(content, bytes) else draw_snapshot(content, self._task)
        )
        return jpeg


Snapshots = dict[str, Snapshot]
"""`best` and `chosen`, where the attempt has them."""


class SnapshotCollector:
    """Retains one scorer's frames. Get an attempt's snapshots before adding its last result."""

    def __init__(self) -> None:
        self._best: dict[str, FrameResult] = {}
        self._displayed: FrameResult | None = None
        self._held_time_s: float | None = None

    def add_result(self, result: FrameResult) -> None:
        """Retain `result` if it is a task's best frame or the frame on display."""
        self._best |= dict.fromkeys(result.best_frame_tasks, result)
        is_new_frozen_frame = (
            result.score.state is FrameState.FROZEN and result.held_time_s != self._held_time_s
        )
        if is_new_frozen_frame or result.score.state is FrameState.LIVE:
            self._displayed = result
            self._held_time_s = result.held_time_s if is_new_frozen_frame else None

    def get_snapshots(self, attempt: Attempt) -> Snapshots:
        """Return the retained best and chosen frames of `attempt`, where it has them."""
        results = {
            "best": attempt.best_frame and self._best.get(attempt.task),
            "chosen": attempt.chosen and self._displayed,
        }
        return {kind: Snapshot(result, attempt.task) for kind, result in results.items() if result}


def draw_snapshot(result: FrameResult, task: str | None) -> bytes:
    """Return the redacted image of `result` as a JPEG, with the outline of `task` if it has one.

    A frame with no signal is drawn black.
    """
    crop, task_score = result.score.crop, result.score.tasks[task] if task else None
    zoom = min(_MAX_WIDTH / crop.width, 1)
    size = max(round(crop.width * zoom), 1), max(round(crop.height * zoom), 1)
    redacted = np.zeros((1, 1), np.uint8) if result.picture is None else result.picture
    image = to_bgr(resize_image(redacted, *size))
    if task_score and task_score.outline:
        outline = task_score.outline.apply_offset(-crop.x, -crop.y).apply_affine(
            zoom * np.eye(2, 3)
        )
        points = outline.sample_points(90) if isinstance(outline, Ellipse) else outline.ends
        polyline = np.rint(points * 2**_FRACTION_BITS).astype(np.int32)
        colour = _FIT_COLOUR if task_score.positive else _UNFIT_COLOUR
        cv2.polylines(image, [polyline], True, colour, 2, cv2.LINE_AA, _FRACTION_BITS)
    return encode_jpeg(image, 85)


def attach_snapshots(
    items: Iterable[FrameResult | Attempt],
) -> Iterator[FrameResult | tuple[Attempt, dict[str, bytes]]]:
    """Yield the `items` of a scored clip, pairing each attempt with its JPEG snapshots."""
    collector, pending = SnapshotCollector(), None
    for item in items:
        is_ended_by_pending = pending and any(item is attempt for attempt in pending.attempts)
        if pending and not is_ended_by_pending:
            collector.add_result(pending)
            pending = None
        if isinstance(item, FrameResult):
            yield (pending := item)
        else:
            yield item, {kind: image.jpeg for kind, image in collector.get_snapshots(item).items()}
