"""The state machine that decides where an attempt at one task starts and ends."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from sonoskill_models.scoring.frame_records import (
    FRAME_RECORD_DTYPE,
    FrameRecords,
    compute_relative_sizes,
)
from sonoskill_models.scoring.measurement import MEASUREMENT_CONFIG, has_agreeing_sizes


@dataclass(frozen=True)
class AttemptConfig:
    start_frame_count: int = 9
    """Consecutive high-confidence frames, at 30 Hz, that start an attempt."""
    anatomy_lost_timeout_s: float = 2.0
    """An attempt ends when its anatomy has been out of view for longer than this."""
    max_duration_s: float = 300.0
    """Bounds an attempt's memory. No real search takes this long."""


ATTEMPT_CONFIG = AttemptConfig()


class AttemptState(Enum):
    IDLE = auto()
    CANDIDATE = auto()
    """The anatomy is in view, for fewer than `start_frame_count` frames, with no size yet."""
    SEARCHING = auto()
    FROZEN = auto()
    """The attempt is stopped, but scrolling the cine can still change its chosen frame."""


class AttemptStateMachine:
    """Collect the frame records of one task's current attempt.

    IDLE -> CANDIDATE -> SEARCHING -> FROZEN, and `reset` leads from any state to IDLE.
    If `is_whole_video`, the video is one attempt: its first frame leads to SEARCHING, it never
    times out, and a live frame leads from FROZEN back to SEARCHING.
    """

    def __init__(self, *, is_whole_video: bool) -> None:
        self.is_whole_video = is_whole_video
        self.state = AttemptState.IDLE
        self._records: FrameRecords = np.empty(0, FRAME_RECORD_DTYPE)
        self._record_count = 0
        self._last_in_view_time_s = 0.0
        self._best_record: np.void | None = None
        self._other_size_count = 0

    @property
    def records(self) -> FrameRecords:
        """The attempt's frame records. They are empty until the attempt has started."""
        has_started = self.state in (AttemptState.SEARCHING, AttemptState.FROZEN)
        return self._records[: self._record_count if has_started else 0]

    def get_next_state(self, frame_count: int, *, is_high_confidence: bool) -> AttemptState:
        """Return the state after a live frame that stands for `frame_count` frames at 30 Hz."""
        if self.is_whole_video or self.state is AttemptState.SEARCHING:
            return AttemptState.SEARCHING
        if not is_high_confidence:
            return AttemptState.IDLE
        has_started = self._record_count + frame_count >= ATTEMPT_CONFIG.start_frame_count
        return AttemptState.SEARCHING if has_started else AttemptState.CANDIDATE

    def add_record(
        self, record: FrameRecords, frame_count: int, *, is_high_confidence: bool, is_repeat: bool
    ) -> bool:
        """Add a live frame's `record` `frame_count` times, and return whether it is the new best.

        A frame that `is_repeat` is never the best, because it may be the start of a freeze.
        """
        self.state = self.get_next_state(frame_count, is_high_confidence=is_high_confidence)
        if self.state is AttemptState.IDLE:
            self.reset()
            return False
        is_eligible = frame_count and record["positive"][0] and not is_repeat
        is_best = bool(is_eligible and self._replaces_best(record[0]))
        if is_best:
            record["best_so_far"], self._best_record, self._other_size_count = True, record[0], 0
        if record["in_view"][0]:
            self._last_in_view_time_s = float(record["time_s"][0])
        start_index, self._record_count = self._record_count, self._record_count + frame_count
        if self._record_count > len(self._records):
            self._records = np.concatenate(
                [self._records, np.empty(self._record_count, FRAME_RECORD_DTYPE)]
            )
        self._records[start_index : self._record_count] = record
        if self.state is AttemptState.CANDIDATE and self._has_measurement():
            self.state = AttemptState.SEARCHING
        return is_best

    def freeze(self, last_live_time_s: float) -> None:
        """Stop the attempt, and drop the repeated frames after `last_live_time_s`."""
        times_s = self._records["time_s"]
        while self._record_count and times_s[self._record_count - 1] > last_live_time_s:
            self._record_count -= 1
        min_count = 1 if self.is_whole_video else ATTEMPT_CONFIG.start_frame_count
        if self._record_count >= min_count or self._has_measurement():
            self.state = AttemptState.FROZEN
        else:
            self.reset()

    def has_timed_out(self, time_s: float) -> bool:
        """Return whether, at `time_s`, the anatomy is lost or the attempt has lasted too long."""
        if self.is_whole_video or self.state is AttemptState.FROZEN or not self._record_count:
            return False
        return (
            time_s - self._last_in_view_time_s > ATTEMPT_CONFIG.anatomy_lost_timeout_s
            or time_s - float(self._records["time_s"][0]) > ATTEMPT_CONFIG.max_duration_s
        )

    def reset(self) -> None:
        """Drop the frame records, and return to IDLE."""
        self.state, self._best_record = AttemptState.IDLE, None
        self._records, self._record_count = np.empty(0, FRAME_RECORD_DTYPE), 0

    def _has_measurement(self) -> bool:
        """Return whether the fit frames so far give a size, as a fast sweep's may."""
        records = self._records[: self._record_count]
        sizes_px = records["size_px"][records["positive"] & np.isfinite(records["size_px"])]
        return len(sizes_px) > 0 and has_agreeing_sizes(sizes_px)

    def _replaces_best(self, record: np.void) -> bool:
        """Return whether `record` replaces the best frame.

        It does if its probability is higher, or if `zoom_run_length` consecutive frames differ from
        the best in size by more than `same_zoom_tolerance`. The measurement then uses the new zoom.
        """
        if self._best_record is None:
            return True
        is_other_size = (
            abs(compute_relative_sizes(record, self._best_record) - 1)
            > MEASUREMENT_CONFIG.same_zoom_tolerance
        )
        self._other_size_count = self._other_size_count + 1 if is_other_size else 0
        is_more_probable = record["probability"] > self._best_record["probability"]
        return bool(
            is_more_probable or self._other_size_count >= MEASUREMENT_CONFIG.zoom_run_length
        )
