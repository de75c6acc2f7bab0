"""A whole simulated exam: one fetus, each plane in turn, and a freeze on each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np

from sonoskill import growth
from sonoskill.arrays import ImageArray
from sonoskill.frames import FRAME_RATE_HZ, Frame
from sonoskill.motion import Motion
from sonoskill.tasks import TASKS
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.probe import ProbeMotionStyle
from sonoskill_models.simulation.scan import SimulatedScan
from sonoskill_models.simulation.screens import draw_ruler, embed_in_screen
from sonoskill_models.simulation.subject import Subject

_FROZEN_FRAME_COUNT = 2 * FRAME_RATE_HZ
_SCREEN_SIZE = (1280, 960)


@dataclass(frozen=True)
class ExamSegment:
    """The search for one plane. The operator freezes on its last frame."""

    scan: SimulatedScan
    first_frame: int

    @property
    def freeze_frame_index(self) -> int:
        return self.first_frame + len(self.scan.planes) - 1


def create_fetus(weeks: float, seed: int, *, width: int = 640) -> list[Subject]:
    """Return one phantom for each task, of the mean size at a gestational age of `weeks`.

    `seed` determines the phantoms, and `width` is their image width in pixels.
    """
    sizes = {task: growth.get_size_distribution(task, weeks) for task in TASKS}
    return [
        Phantom(task, seed + index, width=width, size_mm=size.mean if size else None)
        for index, (task, size) in enumerate(sizes.items())
    ]


class SimulatedExam:
    """A search and a freeze for each of `parts`, each at its own zoom, on a screen with a ruler.

    `skill` runs from 0 to 1. `styles` has one entry for each part, `duration_s` is the length of
    each search, and `screen` is (width, height) in pixels.
    """

    def __init__(
        self,
        parts: Sequence[Subject],
        rng: np.random.Generator,
        *,
        skill: float,
        styles: Sequence[ProbeMotionStyle] = (),
        duration_s: float | None = None,
        screen: tuple[int, int] = _SCREEN_SIZE,
    ) -> None:
        self.segments: list[ExamSegment] = []
        self.screen, self.frame_count, rows = screen, 0, []
        for part, style in zip(
            parts, styles or [ProbeMotionStyle.SEARCH] * len(parts), strict=True
        ):
            scan = SimulatedScan(part, rng, skill=skill, style=style, duration_s=duration_s)
            self.segments.append(ExamSegment(scan, self.frame_count))
            start_s = self.frame_count / FRAME_RATE_HZ
            self.frame_count += len(scan.planes) + _FROZEN_FRAME_COUNT
            # During the freeze the probe is stationary, and its IMU keeps sending.
            step_s = scan.motion.time_s[1]
            times_s = np.arange(start_s, self.frame_count / FRAME_RATE_HZ - step_s / 2, step_s)
            gyro_dps = rng.normal(0, 0.1, (len(times_s), 3))
            gyro_dps[: len(scan.motion.time_s)] = scan.motion.gyro_dps
            rows.append(np.column_stack([times_s, gyro_dps]))
        self.motion = Motion.from_rows(np.concatenate(rows))
        self._seed = int(rng.integers(2**31))

    def get_ground_truth(self) -> tuple[list[float], list[bool]]:
        """Return each frame's δ and whether its section is acceptable, for its segment's task."""
        delta, acceptable = (
            np.concatenate(
                [
                    np.pad(getattr(v.scan, name), (0, _FROZEN_FRAME_COUNT), "edge")
                    for v in self.segments
                ]
            )
            for name in ("delta", "acceptable")
        )
        return delta.round(5).tolist(), acceptable.tolist()

    def frames(self) -> Iterator[Frame]:
        """Return an iterator over the exam's grey screens at 30 Hz, as `Clip.frames` does."""
        indexed_screens = zip(count(), self._render_screens())
        return (Frame(index, index / FRAME_RATE_HZ, pixels) for index, pixels in indexed_screens)

    def _render_screens(self) -> Iterator[ImageArray]:
        for segment in self.segments:
            geometry = segment.scan.subject.geometry
            blank = np.zeros((geometry.height, geometry.width), np.uint8)
            screen, area, _ = embed_in_screen(blank, self._seed, self.screen)
            mm_per_px = geometry.mm_per_px * geometry.height / area.height
            for frame in segment.scan.frames():
                screen = screen.copy()
                area.crop_image(screen)[:] = draw_ruler(
                    cv2.resize(frame.pixels, area[2:]), mm_per_px
                )
                yield screen
            yield from [screen] * _FROZEN_FRAME_COUNT
