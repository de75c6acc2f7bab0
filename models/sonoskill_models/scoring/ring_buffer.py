"""The sliding window of the last τ frames."""

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.frames import FRAME_RATE_HZ

MAX_GAP_S = 0.5
"""After a longer gap between frames, the windows are reset."""


class RingBuffer:
    """The last `length` entries. Each is stored twice, so the window is always one slice."""

    def __init__(self, length: int) -> None:
        self._entries: FloatArray = np.empty(0)
        self._length = length
        self._next_index = 0

    def push(self, entry: FloatArray) -> None:
        """Append `entry`. The first entry sets the shape and the dtype, and zeros precede it."""
        if not len(self._entries):
            self._entries = np.zeros((2 * self._length, *entry.shape), entry.dtype)
        self._entries[self._next_index] = self._entries[self._next_index + self._length] = entry
        self._next_index = (self._next_index + 1) % self._length

    @property
    def window(self) -> FloatArray:
        """(length, *entry shape), oldest first. A view: the next push changes it."""
        return self._entries[self._next_index : self._next_index + self._length]


class FrameRateResampler:
    """A count of any video in frames of 30 Hz, so that τ frames have a constant duration."""

    def __init__(self) -> None:
        self.count = 0
        """Frames of 30 Hz since the last gap."""
        self._last_time_s = -float("inf")
        self._pending_frames = 0.0

    def count_resampled_frames(self, time_s: float) -> int:
        """Return how many 30 Hz frames the frame at `time_s` spans. Jitter still gives one."""
        elapsed_s, self._last_time_s = time_s - self._last_time_s, time_s
        if not 0 <= elapsed_s <= MAX_GAP_S:
            self.count, self._pending_frames = 1, 0.0
            return 1
        self._pending_frames += elapsed_s * FRAME_RATE_HZ
        frame_count = (
            1 if 0.25 <= self._pending_frames < 1.75 else max(round(self._pending_frames), 0)
        )
        self._pending_frames -= frame_count
        self.count += frame_count
        return frame_count
