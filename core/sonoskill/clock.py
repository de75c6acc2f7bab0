"""Estimation of a remote clock's offset from the arrival times of its messages."""

from collections import deque

_WINDOW_S = 1.0
MAX_BACKWARD_STEP_S = 0.1
"""A clock that goes back further than this has restarted."""


class RemoteClock:
    """An estimate of the offset between a sender's clock and the local clock.

    Arrival time = timestamp + offset + a non-negative delay, so the estimate is the minimum of
    (arrival − timestamp) over the last second. Jitter cannot raise it, and it follows drift. A
    forward step lowers it at once. A backward step longer than any packet reordering resets it.
    """

    def __init__(self) -> None:
        self._candidates: deque[tuple[float, float]] = deque()
        self._last_stamp_s = -float("inf")

    def update_offset(self, stamp_s: float, arrival_s: float) -> float:
        """Add a message with timestamp `stamp_s`, received at the local time `arrival_s`.

        Return the offset, in seconds, that converts its timestamp to local time.
        """
        candidates, lag_s = self._candidates, arrival_s - stamp_s
        if stamp_s < self._last_stamp_s - MAX_BACKWARD_STEP_S:
            candidates.clear()
        self._last_stamp_s = stamp_s
        while candidates and candidates[-1][1] >= lag_s:
            candidates.pop()
        candidates.append((arrival_s, lag_s))
        while candidates[0][0] < arrival_s - _WINDOW_S:
            candidates.popleft()
        return candidates[0][1]
