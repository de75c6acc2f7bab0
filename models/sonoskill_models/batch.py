"""Scoring of a whole clip, with the task model running on several frames at once."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from sonoskill.clips import Clip
from sonoskill.clips.clip import RecordedScan
from sonoskill.frames import Frame
from sonoskill.messages import Attempt, Score
from sonoskill.motion import Motion, warn_low_coverage
from sonoskill.record import ScanRecord, ScanRecordBuilder
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import FrameResult, PreprocessedFrame, Scorer
from sonoskill_models.scoring.clip_record import ClipRecordBuilder
from sonoskill_models.scoring.task_model import FramePrediction

_CLIP_GAP_S = 1.0

ProgressCallback = Callable[[], object]
"""Called after each frame."""


def score_clip(
    clip: Clip, models: Models, *, threads: int | None = None
) -> Iterator[Score | Attempt]:
    """Yield every frame's `Score`, and each `Attempt` as it ends, in constant memory.

    >>> with open_clip("scan.mp4") as clip:
    ...     for message in score_clip(clip, Models()):
    ...         print(message.model_dump_json())

    `threads` changes only the speed. A damaged clip raises `InputError` when the damage is
    reached, and the earlier messages remain valid.
    """
    for item in generate_clip_results(clip, models, threads=threads):
        yield item.score if isinstance(item, FrameResult) else item


def record_clip(clip: Clip, models: Models, *, threads: int | None = None) -> ScanRecord:
    """Score `clip` as `score_clip` does, and return only its scan record."""
    builder = create_record_builder(clip, models)
    for message in score_clip(clip, models, threads=threads):
        builder.add_message(message)
    return builder.record


def create_record_builder(clip: Clip, models: Models) -> ScanRecordBuilder:
    """Return a builder for the record of `clip`, to be given the messages of `score_clip`."""
    record = ScanRecord.from_metadata(clip.info, models.bundle.identity)
    return ClipRecordBuilder(record, models.manifest, clip.info.task)


def generate_clip_results(
    clip: Clip,
    models: Models,
    *,
    threads: int | None = None,
    progress: ProgressCallback = lambda: None,
) -> Iterator[FrameResult | Attempt]:
    """Yield what `score_clip` does, with each frame's whole `FrameResult` in place of its score."""
    first_number, start_time_s = 0, 0.0
    for part in clip.clips if isinstance(clip, RecordedScan) else [clip]:
        offsets = first_number, start_time_s
        for item in _score_video(part, models, threads or models.threads, *offsets):
            if isinstance(item, FrameResult):
                # A recorded scan's next clip continues these numbers and this clock.
                first_number, start_time_s = item.score.frame + 1, item.score.time + _CLIP_GAP_S
                progress()
            yield item


def _score_video(
    clip: Clip, models: Models, thread_count: int, first_number: int, start_time_s: float
) -> Iterator[FrameResult | Attempt]:
    """Score `clip`, adding `first_number` to its frame numbers and `start_time_s` to its times."""
    is_still = clip.frame_count == 1
    scorer = Scorer(models, clip.info, is_still=is_still)
    frames = (
        replace(frame, number=frame.number + first_number, time_s=frame.time_s + start_time_s)
        for frame in clip.frames()
    )
    motion = Motion(clip.motion.time_s + start_time_s, clip.motion.gyro_dps)

    def mark_discarded(attempts: list[Attempt]) -> list[Attempt]:
        for attempt in attempts:
            attempt.discarded = any(
                interval.task == attempt.task
                and interval.start_s + start_time_s <= attempt.end
                and attempt.start <= interval.end_s + start_time_s
                for interval in clip.info.discarded_attempts
            )
        return attempts

    frame_count = motion_frame_count = 0
    thread_count = 1 if is_still else thread_count
    for preprocessed, prediction in _predict_frames(frames, scorer, thread_count):
        result = scorer.update_scan_state(preprocessed, prediction, motion)
        frame_count += 1
        motion_frame_count += result.score.motion
        yield result
        yield from mark_discarded(result.attempts)
    yield from mark_discarded(scorer.finish())
    warn_low_coverage(motion, motion_frame_count / frame_count)


def _predict_frames(
    frames: Iterator[Frame], scorer: Scorer, thread_count: int
) -> Iterator[tuple[PreprocessedFrame, FramePrediction | None]]:
    preprocessed_frames = map(scorer.preprocess_frame, frames)
    if thread_count == 1:
        yield from ((frame, scorer.run_task_model(frame)) for frame in preprocessed_frames)
        return
    pending: deque[tuple[PreprocessedFrame, Future[FramePrediction | None]]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        for frame in preprocessed_frames:
            pending.append((frame, pool.submit(scorer.run_task_model, frame)))
            if len(pending) > 2 * thread_count:
                oldest_frame, future = pending.popleft()
                yield oldest_frame, future.result()
        yield from ((frame, future.result()) for frame, future in pending)
