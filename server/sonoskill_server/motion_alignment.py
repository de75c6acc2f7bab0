"""Conversion of the probe's motion to the frames' clock."""

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.clock import RemoteClock
from sonoskill.motion import Motion

_RETAINED_DURATION_S = 0.5


class MotionAligner:
    """Map IMU samples from the local clock to the source's, by the arrival times of its frames."""

    def __init__(self, motion_offset_s: float) -> None:
        self._motion_offset_s = motion_offset_s
        self._clock = RemoteClock()
        self._lag_s = 0.0
        self._last_time_s = -np.inf
        self._rows: FloatArray = np.empty((0, 4))

    def observe_arrival(self, time_s: float, arrival_time_s: float) -> None:
        """Update the clock offset from a frame at `time_s` that arrived at `arrival_time_s`."""
        self._lag_s = self._clock.update_offset(time_s, arrival_time_s)

    def align_motion(self, time_s: float, samples: FloatArray) -> tuple[Motion, FloatArray]:
        """Return the motion around the frame at `time_s`, and the (n, 4) `samples` on its clock."""
        shift = np.array([self._motion_offset_s - self._lag_s, 0, 0, 0])
        new_rows = Motion.from_rows(samples + shift).rows
        # After the source's clock restarts, the retained rows have invalid times.
        is_recent = (self._rows[:, 0] > time_s - _RETAINED_DURATION_S) & (
            time_s >= self._last_time_s
        )
        self._rows = np.concatenate([self._rows[is_recent][-2000:], new_rows])
        self._last_time_s = time_s
        return Motion.from_rows(self._rows), new_rows
