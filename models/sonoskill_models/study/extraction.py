"""Extraction of the paper's clips from whole scans: the seconds before each freeze on a plane."""

import bisect
import logging
import shutil
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.clips import Clip, ClipMetadata, compute_fingerprint, open_clip
from sonoskill.clips.cutter import ClipCutter
from sonoskill.crop import Crop
from sonoskill.errors import InputError
from sonoskill.frames import Frame
from sonoskill.framing import Framing
from sonoskill.images import resample_to_square_pixels
from sonoskill.messages import Attempt, FrameState
from sonoskill.motion import MAX_AGE_S, MIN_MOTION_COVERAGE, Motion
from sonoskill.pseudonyms import clip_code, find_pseudonym_key
from sonoskill_models.batch import ProgressCallback, generate_clip_results
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import FrameResult
from sonoskill_models.screen.preprocessing import CachedNetwork
from sonoskill_models.screen.redaction import Redactor
from sonoskill_models.study.motion_sync import FrameChangeSeries, MotionOffset

_MAX_CLIP_DURATION_S = 12.0
_SCAN_FIELD_NAMES = {"operator", "years_of_experience", "subject", "date", "gestational_age_weeks"}

log = logging.getLogger(__name__)


class ExtractionResult(NamedTuple):
    clips: list[Path]
    offset: MotionOffset | None = None
    """The motion's offset, if it was estimated."""


class _ClipRange(NamedTuple):
    attempt: Attempt
    frame_numbers: range
    framing: Framing
    stretch: float
    """The stretch that the scorer corrected before `framing` applies."""


def extract(
    scan: Path | str,
    out: Path | str,
    models: Models | None = None,
    *,
    progress: ProgressCallback = lambda: None,
) -> ExtractionResult:
    """Write a redacted clip into `out` for each attempt that ended in a freeze on its anatomy.

    >>> extract("exam.mp4", "clips").clips

    A scan that was already extracted there is not read again. Clips are named by a code, since
    the scan's own name may be a patient's. Raise `InputError` if `scan` is unreadable.
    """
    scan, out, models = Path(scan), Path(out), models or Models()
    code = clip_code(str(scan.resolve()), find_pseudonym_key(scan))
    with open_clip(scan) as clip:
        marker_path, fingerprint = out / f".{code}.extracted", compute_fingerprint(scan)
        if marker_path.is_file():
            if marker_path.read_text() != fingerprint:
                raise InputError(
                    f"it has changed since it was extracted as {code}: use a new directory"
                )
            return ExtractionResult(sorted(out.glob(f"{code}-*")))
        frames = clip.frames()
        clip_ranges, changes, times_s = _find_clip_ranges(clip, models, progress)
        motion, offset = _align_motion(clip, changes, np.array(times_s))
        staging_directory = out / f".{code}.partial"
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(parents=True)
        # With no subject named, the scan stands for one, so that its clips are never split up.
        fields: dict[str, object] = {"subject": code} | clip.info.model_dump(
            include=_SCAN_FIELD_NAMES, exclude_none=True
        )
        metadata = ClipMetadata.model_validate(fields | {"simulated": clip.info.simulated})
        directories = [
            staging_directory / f"{code}-{number:02d}-{clip_range.attempt.task}"
            for number, clip_range in enumerate(clip_ranges, 1)
        ]
        _write_clips(
            frames, dict(zip(directories, clip_ranges, strict=True)), metadata, motion, models
        )
    for directory in directories:
        if not (out / directory.name).exists():
            directory.rename(out / directory.name)
    marker_path.write_text(fingerprint)
    shutil.rmtree(staging_directory)
    return ExtractionResult([out / directory.name for directory in directories], offset)


def _find_clip_ranges(
    clip: Clip, models: Models, progress: ProgressCallback
) -> tuple[list[_ClipRange], FrameChangeSeries, array[float]]:
    """Score `clip`. Return the ranges to cut, its changes between frames, and its frame times."""
    clip_ranges, changes, times_s = [], FrameChangeSeries(), array("d")
    framings: dict[int, Framing] = {}
    last_framing, stretches = None, array("d")
    video = replace(clip, info=clip.info.model_copy(update={"task": None}), motion=Motion())
    for item in generate_clip_results(video, models, progress=progress):
        if isinstance(item, FrameResult):
            changes.add_result(item)
            times_s.append(item.score.time)
            stretches.append(item.preprocessed.evidence.aspect.stretch)
            framing = item.score.to_framing()
            if item.score.state is FrameState.LIVE and framing != last_framing:
                framings[item.score.frame] = last_framing = framing
        elif clip_range := _select_range(item, times_s, stretches, framings):
            clip_ranges.append(clip_range)
    return clip_ranges, changes, times_s


def _select_range(
    attempt: Attempt, times_s: array[float], stretches: array[float], framings: dict[int, Framing]
) -> _ClipRange | None:
    """Return up to 12 s around the chosen frame of `attempt`, at that frame's zoom, or None."""
    chosen = attempt.chosen
    if not chosen or not (chosen.positive or chosen.hint) or chosen.time > attempt.end:
        return None
    end_s = min(attempt.end, chosen.time + _MAX_CLIP_DURATION_S / 2)
    first = bisect.bisect_left(times_s, max(attempt.start, end_s - _MAX_CLIP_DURATION_S))
    end = bisect.bisect_right(times_s, end_s)
    framing = framings[max(number for number in framings if number <= chosen.frame)]
    starts = sorted(framings)
    for start, stop in zip(starts, [*starts[1:], end], strict=True):
        # A ruler that is briefly lost is not a zoom.
        if framings[start].mm_per_px not in (None, framing.mm_per_px):
            first, end = (
                (max(first, stop), end) if start < chosen.frame else (first, min(end, start))
            )
    return _ClipRange(attempt, range(first, end), framing, stretches[chosen.frame])


def _align_motion(
    clip: Clip, changes: FrameChangeSeries, times_s: FloatArray
) -> tuple[Motion, MotionOffset | None]:
    """Return the motion on the frames' clock, and any offset that was estimated for it.

    An offset from `clip.json` is retained if the motion then covers `times_s`.
    """
    motion = clip.motion
    is_covered = motion.compute_coverage(times_s) >= MIN_MOTION_COVERAGE
    if not len(motion.time_s) or (is_covered and "motion_offset_s" in clip.info.model_fields_set):
        return motion, None
    offset = changes.estimate_offset(motion)
    if offset and offset.is_confident:
        return Motion(motion.time_s - offset.seconds, motion.gyro_dps), offset
    if not is_covered:
        log.warning("a scan's motion log could not be aligned to its video, so its clips have none")
    return motion if is_covered else Motion(), offset


def _write_clips(
    frames: Iterator[Frame],
    clip_ranges: dict[Path, _ClipRange],
    metadata: ClipMetadata,
    motion: Motion,
    models: Models,
) -> None:
    """Write each of `clip_ranges` into its directory. They are in order, and do not overlap."""
    redactor, read_count = Redactor(*map(CachedNetwork, models.screen)), 0
    for directory, (attempt, numbers, framing, stretch) in clip_ranges.items():
        assert attempt.chosen is not None
        assert framing.crop is not None
        crop = framing.crop
        images = _prefetch_items(
            (
                frame.time_s,
                redactor.redact_frame(resample_to_square_pixels(frame.pixels, 1 / stretch), crop),
            )
            for frame in islice(frames, numbers.start - read_count, numbers.stop - read_count)
        )
        start_time_s, first_image = next(images)
        framing = framing.model_copy(update={"crop": Crop.from_image(first_image)})
        clip_metadata = _slice_metadata(metadata, attempt.task, numbers)
        with closing(
            ClipCutter(directory, clip_metadata, framing, crop[2:], start_time_s)
        ) as cutter:
            for time_s, image in chain([(start_time_s, first_image)], images):
                cutter.add_frame(time_s, image, framing)
            is_in_clip = (motion.time_s >= start_time_s - MAX_AGE_S) & (motion.time_s <= time_s)
            cutter.add_motion(motion.rows[is_in_clip])
            cutter.set_diagnostic_frame(attempt.chosen.time)
            cutter.set_discarded_attempts([attempt])
        read_count = numbers.stop


def _prefetch_items[Item](items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, computing each on another thread while the previous one is in use."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item


def _slice_metadata(metadata: ClipMetadata, task: str, numbers: range) -> ClipMetadata:
    """Return the metadata of a clip of `task`, with any ground truth cut to the frame `numbers`."""
    ground_truth = metadata.simulated and metadata.simulated.model_copy(
        update={
            name: getattr(metadata.simulated, name)[numbers.start : numbers.stop]
            for name in ("delta", "acceptable")
        }
    )
    return metadata.model_copy(update={"task": task, "simulated": ground_truth})
