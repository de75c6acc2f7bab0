"""Division of a scan into clips that score as the scan did: one for each run of live video."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.clips import ClipMetadata
from sonoskill.clips.cutter import ClipCutter
from sonoskill.clips.recorded_scan import format_clip_name
from sonoskill.framing import Framing
from sonoskill.messages import Attempt, FrameState
from sonoskill_models.scorer import FrameResult
from sonoskill_models.scoring.attempt_state import ATTEMPT_CONFIG

_SOURCE_FIELD_NAMES = ("task", "simulated", "skips_repeats")


class ScoredFrame(NamedTuple):
    result: FrameResult
    motion_rows: FloatArray
    """(n, 4): the samples since the previous frame, on the frames' clock."""
    source: ClipMetadata
    """What the frame's source declared about its video."""


class ClipSegmenter:
    """Write numbered clips into `scan_directory`, each with `metadata`.

    A clip ends where no attempt can continue: at a freeze, a long gap or a new video. Its last
    frames are the first frozen one and each one that was scrolled to, so scoring it finds the same
    freeze and the same chosen frame.
    """

    def __init__(self, scan_directory: Path, metadata: ClipMetadata) -> None:
        self._scan_directory, self._metadata = scan_directory, metadata
        self._clip_count = 0
        self._open_clip: ClipCutter | None = None
        self._last_clip: ClipCutter | None = None
        self._attempt_clips: dict[int, ClipCutter] = {}
        self._held_time_s: float | None = None
        """None unless the open clip has ended in a freeze."""

    def add_frame(self, scored: ScoredFrame) -> None:
        """Write `scored` into the current clip, starting or ending a clip as its state requires."""
        result, score = scored.result, scored.result.score
        if result.starts_video:
            self.close()
        if self._open_clip and result.held_time_s is not None:
            is_new_frame = result.held_time_s != self._held_time_s
            if score.state is FrameState.FROZEN and is_new_frame:
                self._write_frame(scored)
            self._open_clip.set_diagnostic_frame(result.held_time_s)
            self._held_time_s = result.held_time_s
        if score.state is not FrameState.LIVE:
            return
        has_gap = (
            self._open_clip
            and score.time - self._open_clip.last_time_s > ATTEMPT_CONFIG.anatomy_lost_timeout_s
        )
        # A source that names its task makes one attempt of its whole video.
        if (self._held_time_s is not None or has_gap) and scored.source.task is None:
            self.close()
        self._write_frame(scored)
        self._held_time_s = None

    def update_attempts(self, attempts: dict[int, Attempt]) -> None:
        """Store which `attempts`, by id, are discarded. A new id belongs to the latest clip."""
        if self._last_clip:
            self._attempt_clips = dict.fromkeys(attempts, self._last_clip) | self._attempt_clips
        clip_attempts: dict[ClipCutter, list[Attempt]] = {}
        for attempt_id in attempts.keys() & self._attempt_clips.keys():
            clip_attempts.setdefault(self._attempt_clips[attempt_id], []).append(
                attempts[attempt_id]
            )
        for clip, attempts_in_clip in clip_attempts.items():
            clip.set_discarded_attempts(attempts_in_clip)

    def close(self) -> None:
        """Close the open clip, if there is one."""
        clip, self._open_clip = self._open_clip, None
        if clip:
            clip.close()

    def _write_frame(self, scored: ScoredFrame) -> None:
        score, image = scored.result.score, scored.result.picture
        assert image is not None
        framing = score.to_framing()
        if self._open_clip and not self._open_clip.can_hold(score.crop):
            self.close()
        clip = self._last_clip = self._open_clip = self._open_clip or self._start_clip(
            scored, framing
        )
        clip.add_frame(score.time, image, framing)
        clip.add_motion(scored.motion_rows)

    def _start_clip(self, scored: ScoredFrame, framing: Framing) -> ClipCutter:
        self._clip_count += 1
        source_fields = {name: getattr(scored.source, name) for name in _SOURCE_FIELD_NAMES}
        # A source that crops its frames may later send any size up to its screen's.
        width, height = np.maximum(scored.result.frame_size, scored.source.screen or 0).tolist()
        return ClipCutter(
            self._scan_directory / format_clip_name(self._clip_count),
            self._metadata.model_copy(update=source_fields),
            framing,
            (width, height),
            scored.result.score.time,
        )
