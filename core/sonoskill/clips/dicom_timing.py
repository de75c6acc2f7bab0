"""The frame times of a DICOM cine."""

from contextlib import suppress

import numpy as np
import pydicom
from pydicom.tag import Tag

from sonoskill.arrays import FloatArray

_TIMING_KEYWORDS = ("FrameTimeVector", "FrameTime", "CineRate", "RecommendedDisplayFrameRate")


def has_timing_tags(tags: pydicom.Dataset) -> bool:
    """Return whether `tags` has a value for any frame timing attribute."""
    return any(name in tags and not tags[name].is_empty for name in _TIMING_KEYWORDS)


def read_frame_times_s(tags: pydicom.Dataset, frame_count: int) -> list[float] | None:
    """Read the times from the first usable tag, starting with the Frame Increment Pointer's."""
    increment_tags = np.ravel(tags.get("FrameIncrementPointer") or []).tolist()
    for name in sorted(_TIMING_KEYWORDS, key=lambda name: Tag(name) not in increment_tags):
        with suppress(ValueError, TypeError):
            intervals_s = _parse_intervals_s(name, tags.get(name), frame_count)
            if (
                len(intervals_s) == frame_count - 1
                and (intervals_s >= 0).all()
                and 0 < intervals_s.sum() < np.inf
            ):
                return [0.0, *intervals_s.cumsum().tolist()]
    return None


def _parse_intervals_s(name: str, value: object, frame_count: int) -> FloatArray:
    """Parse the (frame_count - 1,) intervals between frames from the `value` of tag `name`."""
    if isinstance(value, bytes):  # A vector of over 64 KB is stored with the VR UN.
        value = value.split(b"\\")
    numbers: FloatArray = np.array(value, float, ndmin=1)
    if name == "FrameTimeVector":  # It starts with 0, for the first frame. Some omit it.
        return (numbers[1:] if len(numbers) == frame_count or not numbers[0] else numbers) / 1000
    with np.errstate(divide="ignore"):
        return np.full(
            frame_count - 1, numbers[0] / 1000 if name == "FrameTime" else 1 / numbers[0]
        )
