"""A simulated scan: a subject, seen along a probe's path."""

from collections.abc import Iterator

import cv2
import numpy as np

from sonoskill.frames import FRAME_RATE_HZ, Frame
from sonoskill_models.simulation.probe import ProbeMotionStyle, plan_path
from sonoskill_models.simulation.subject import Subject

_MAX_LIFT = 0.3
"""With more of the probe's face off the skin, part of the outline is lost."""


class SimulatedScan:
    """The search for a plane of `subject`, with the ground truth of every frame.

    `duration_s` defaults to between 6 and 12. `plan_path` describes the other parameters.
    """

    def __init__(
        self,
        subject: Subject,
        rng: np.random.Generator,
        *,
        skill: float,
        style: ProbeMotionStyle = ProbeMotionStyle.SEARCH,
        duration_s: float | None = None,
        aim_mm: float = 0,
    ) -> None:
        self.subject, self.skill = subject, skill
        duration_s = duration_s or rng.uniform(6, 12)
        path = plan_path(duration_s, skill, style, rng, aim_mm, subject.anatomy.reach)
        self.motion = path.simulate_gyroscope(rng)
        self.times_s = np.arange(round(duration_s * FRAME_RATE_HZ)) / FRAME_RATE_HZ
        self.planes = [path.get_plane(time_s) for time_s in self.times_s]
        self._lifts = [path.get_contact(time_s) for time_s in self.times_s]
        self._seed = int(rng.integers(2**32))
        self.delta = np.array([subject.anatomy.compute_delta(plane) for plane in self.planes])
        accepted = np.array([subject.anatomy.accepts_plane(plane) for plane in self.planes])
        self.acceptable = accepted & (np.abs(self._lifts) <= _MAX_LIFT)

    @property
    def diagnostic_frame(self) -> int | None:
        """Of the acceptable frames in the last second, the one nearest the plane."""
        last_second_start = len(self.planes) - FRAME_RATE_HZ
        candidates = [
            n for n in range(max(last_second_start, 0), len(self.planes)) if self.acceptable[n]
        ]
        best = min(candidates, key=lambda n: abs(self.planes[n].offset_mm), default=None)
        return best if best is not None and self.delta[best] < 0.02 else None

    def frames(self) -> Iterator[Frame]:
        """Yield the scan's grey frames at 30 Hz, as `Clip.frames` does."""
        rng = np.random.default_rng(self._seed)
        height, width = self.subject.geometry.height, self.subject.geometry.width
        # Temporal noise distinguishes a live image under a still probe from a frozen one.
        coarse = rng.normal(1, 0.09, (height // 3, width // 3)).astype(np.float32)
        flicker = cv2.resize(coarse, (2 * width, 2 * height))
        x_fraction = np.linspace(0, 1, width, dtype=np.float32)
        for frame_index, (plane, lift) in enumerate(zip(self.planes, self._lifts, strict=True)):
            top, left = rng.integers(height), rng.integers(width)
            gain = flicker[top : top + height, left : left + width]
            if abs(lift) > 0.01:
                from_edge = x_fraction if lift < 0 else x_fraction[::-1]
                gain = gain * np.clip((from_edge - abs(lift)) * 10 + 1, 0.06, 1)
            pixels = cv2.convertScaleAbs(self.subject.render_image(plane) * gain)
            yield Frame(frame_index, float(self.times_s[frame_index]), pixels)
