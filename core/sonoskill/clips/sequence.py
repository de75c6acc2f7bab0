"""The reader for tracked sequences, as the PLUS toolkit and 3D Slicer write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.clips.frame_source import FrameSource, TimedImage, TimestampStatus, is_non_square
from sonoskill.clips.sequence_file import read_sequence_file
from sonoskill.clips.tracked_pose import compute_motion
from sonoskill.errors import InputError
from sonoskill.images import convert_to_uint8
from sonoskill.motion import Motion

_POSE_NAMES = ("probetotracker", "probetoreference", "imagetotracker", "imagetoreference")
"""In order of preference: like an IMU's, the first one's frame of reference is stationary."""
_SLICER_TIMES_FIELD = re.compile(r"axis\dindexvalues")


def open_sequence(path: Path) -> FrameSource:
    """Open the MetaImage or NRRD sequence at `path`, without the frames that it marks invalid.

    Raises `InputError` if it is damaged, or holds radio-frequency data.
    """
    sequence = read_sequence_file(path)
    samples, fields = sequence.samples, sequence.fields
    if fields.get("ultrasoundimagetype", "").upper().startswith("RF"):
        raise InputError("UltrasoundImageType is RF: convert the sequence to B-mode images")
    indices = [i for i in range(len(samples)) if _is_valid(fields, i, "image")]
    times_s, status = _read_times_s(fields, indices)
    if status is TimestampStatus.MISSING and not sequence.has_time_axis:
        status = TimestampStatus.VOLUME
    # The second letter is the direction of the y axis: Far from the probe, or Near.
    is_upside_down = fields.get("ultrasoundimageorientation", "")[1:2].upper() == "N"
    max_sample = int(samples.max())

    def read_frames() -> Iterator[TimedImage]:
        for position, index in enumerate(indices):
            pixels = convert_to_uint8(samples[index], max_sample)[:: -1 if is_upside_down else 1]
            pixels = np.array(pixels[..., ::-1] if pixels.ndim == 3 else pixels, order="C")
            time_s = None if times_s is None else float(times_s[position])
            yield TimedImage(time_s, pixels, sequence.pixel_aspect)

    metadata = {"aspect_declared": True} if is_non_square(sequence.pixel_aspect) else {}
    motion = Motion() if times_s is None else _read_motion(fields, indices, times_s)
    return FrameSource(read_frames, len(indices), metadata, status, motion)


def _get_frame_field(fields: dict[str, str], index: int, name: str) -> str | None:
    return fields.get(f"seq_frame{index:04d}_{name}")


def _is_valid(fields: dict[str, str], index: int, name: str) -> bool:
    """Return whether the status of field `name` in frame `index` is OK or absent."""
    return (_get_frame_field(fields, index, f"{name}status") or "OK").upper() == "OK"


def _read_times_s(
    fields: dict[str, str], indices: list[int]
) -> tuple[FloatArray | None, TimestampStatus]:
    """Read the seconds from the first of the frames `indices`, or None and the reason."""
    values = [_get_frame_field(fields, index, "timestamp") for index in indices]
    for name in filter(_SLICER_TIMES_FIELD.fullmatch, fields):
        slicer_values = dict(enumerate(fields[name].split()))
        values = [slicer_values.get(index) for index in indices]
    if not any(values):
        return None, TimestampStatus.MISSING
    with suppress(ValueError):
        times_s = np.array([float(value or "") for value in values])
        if np.isfinite(times_s).all() and (np.diff(times_s) >= 0).all() and np.ptp(times_s) > 0:
            return times_s - times_s[0], TimestampStatus.NOT_IN_FORMAT
    return None, TimestampStatus.UNUSABLE


def _read_motion(fields: dict[str, str], indices: list[int], times_s: FloatArray) -> Motion:
    """Compute the probe's motion from the first of `_POSE_NAMES` that gives any."""
    for name in _POSE_NAMES:
        poses = np.array([_read_pose(fields, index, f"{name}transform") for index in indices])
        if len((motion := compute_motion(times_s, poses)).time_s):
            return motion
    return Motion()


def _read_pose(fields: dict[str, str], index: int, name: str) -> FloatArray:
    """Read the (4, 4) transform `name` of frame `index`. It is NaN if missing or invalid."""
    with suppress(ValueError):
        if _is_valid(fields, index, name):
            return np.array((_get_frame_field(fields, index, name) or "").split(), float).reshape(
                4, 4
            )
    return np.full((4, 4), np.nan)
