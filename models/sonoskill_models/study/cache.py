"""Labelled clips, decoded once into arrays on disk, so that no data set has to fit in memory."""

import hashlib
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sonoskill.arrays import FloatArray, IndexArray, NumericArray
from sonoskill.clips import ClipMetadata, compute_fingerprint, find_clips, open_clip
from sonoskill.errors import InputError
from sonoskill.images import downsample_image
from sonoskill.messages import FrameState
from sonoskill.motion import warn_low_coverage
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import Scorer
from sonoskill_models.scoring.ring_buffer import FrameRateResampler
from sonoskill_models.scoring.skill import encode_motion
from sonoskill_models.study.labelling import labels

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CachedClip:
    """One row for each live frame of 30 Hz."""

    name: str
    info: ClipMetadata
    task: str
    directory: Path
    numbers: IndexArray
    delta: FloatArray
    estimate: FloatArray
    method: labels.LabellingMethod

    @property
    def motion_coverage(self) -> float:
        return float(self.load_column("motion")[:, 3].mean())

    @property
    def operator(self) -> str:
        return self.info.operator or ""

    @property
    def subject(self) -> str:
        return self.info.subject or self.name

    def load_column(self, name: str) -> FloatArray:
        """Memory-map the array `name`: `features`, `entries`, `motion` or `frames`."""
        rows: FloatArray = np.load(self.directory / f"{name}.npy", mmap_mode="r")
        return rows


def cache_clips(
    root: Path, work_directory: Path, models: Models, downscale: int | None
) -> list[CachedClip]:
    """Cache in `work_directory` the outputs of `models` for the labelled clips under `root`.

    Frames are cached only if `downscale`, their downsampling factor, is given. Raise `InputError`
    if no clip has labels, or if a clip is unreadable or has no operator.
    """
    paths = find_clips(root)
    labelled_paths = [path for path in paths if (path / labels.FILE_NAME).is_file()]
    if not labelled_paths:
        raise InputError(f"{root} holds no labelled clips: run `sonoskill label` on it first")
    for path in sorted({*paths} - {*labelled_paths}):
        log.warning("leaving out %s: it has no labels, and `sonoskill label` says why", path)
    clips = []
    for number, path in enumerate(labelled_paths, 1):
        log.info("reading clip %d of %d", number, len(labelled_paths))
        try:
            clips.append(_cache_clip(path, root, work_directory, models, downscale))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return clips


def _cache_clip(
    path: Path, root: Path, work_directory: Path, models: Models, downscale: int | None
) -> CachedClip:
    clip_labels = labels.read_labels(path)
    cache_key = (
        f"{path.absolute()} {compute_fingerprint(path)} {downscale} {models.bundle.identity}"
    )
    directory = work_directory / "clips" / hashlib.sha256(cache_key.encode()).hexdigest()[:16]
    with open_clip(path) as clip:
        if clip.info.operator is None:
            raise InputError("set operator in its clip.json, since splits must not share one")
        if not directory.exists():
            scorer, resampler = (
                Scorer(models, clip.info.model_copy(update={"task": None})),
                FrameRateResampler(),
            )
            with _ArrayWriter(directory) as writer:
                for frame in clip.frames():
                    result = scorer.score(frame)
                    is_live = (
                        result.score.state is FrameState.LIVE and frame.number in clip_labels.frames
                    )
                    if (
                        result.prediction is None
                        or result.preprocessed.canvas is None
                        or not is_live
                    ):
                        continue
                    row: dict[str, NumericArray] = {
                        "numbers": np.array(frame.number),
                        "features": result.prediction.features,
                        "entries": np.array(
                            result.prediction.encode_task_findings(clip_labels.task), np.float32
                        ),
                        "motion": encode_motion(clip.motion.get_angular_velocity(frame.time_s)),
                    }
                    if downscale:
                        row["frames"] = downsample_image(result.preprocessed.canvas, downscale)
                    for _ in range(resampler.count_resampled_frames(frame.time_s)):
                        writer.append_row(row)
    numbers = np.load(directory / "numbers.npy")
    rows = [clip_labels.frames[number] for number in numbers.tolist()]
    delta, estimate = np.array([(row.delta, row.estimate) for row in rows]).T
    name = path.relative_to(root).as_posix()
    cached = CachedClip(
        name, clip.info, clip_labels.task, directory, numbers, delta, estimate, clip_labels.method
    )
    warn_low_coverage(clip.motion, cached.motion_coverage)
    return cached


class _ArrayWriter:
    """Writes arrays row by row. Their directory is renamed into position when complete."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._partial = directory, directory.with_suffix(".partial")
        shutil.rmtree(self._partial, ignore_errors=True)
        self._partial.mkdir(parents=True)
        self._last_row: dict[str, NumericArray] = {}
        self._row_count = 0

    def __enter__(self) -> Self:
        return self

    def append_row(self, row: dict[str, NumericArray]) -> None:
        """Append each value of `row` to the array of that name."""
        self._last_row, self._row_count = row, self._row_count + 1
        for name, value in row.items():
            with (self._partial / name).open("ab") as file:
                file.write(value.tobytes())

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type:
            return
        if not self._row_count:
            raise InputError("it has no live frames with labels; run `sonoskill label` again")
        for name, last_value in self._last_row.items():
            raw_path = self._partial / name
            np.save(
                raw_path,
                np.memmap(
                    raw_path, last_value.dtype, "r", shape=(self._row_count, *last_value.shape)
                ),
            )
            raw_path.unlink()
        self._partial.rename(self._directory)
