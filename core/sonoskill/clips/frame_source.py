"""The interface that every file reader implements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from sonoskill.arrays import ImageArray
from sonoskill.motion import Motion

_SQUARE_TOLERANCE = 0.005


def is_non_square(pixel_aspect: float) -> bool:
    """Return whether `pixel_aspect` differs from 1 by more than an encoder's rounding."""
    return abs(pixel_aspect - 1) > _SQUARE_TOLERANCE


class TimedImage(NamedTuple):
    """One decoded frame: upright, and not yet resampled to square pixels."""

    time_s: float | None
    """Seconds from the first frame, or None if the file stores no timestamp."""
    pixels: ImageArray
    pixel_aspect: float = 1.0
    """A pixel's width over its height, as the file declares it."""


class TimestampStatus(Enum):
    """Why a file's frames have no timestamps, if they have none."""

    NOT_IN_FORMAT = auto()
    MISSING = auto()
    UNUSABLE = auto()
    STILLS = auto()
    """The file names are those of separate stills."""
    VOLUME = auto()
    """The header describes slices in space."""


@dataclass(frozen=True)
class FrameSource:
    """An opened file or image series."""

    read_frames: Callable[[], Iterator[TimedImage]]
    """Stream the frames from the start, on each call."""
    frame_count: int | None
    """As the file declares it, which may be wrong. No score depends on it."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The fields of `ClipMetadata` that the file itself stores."""
    timestamp_status: TimestampStatus = TimestampStatus.NOT_IN_FORMAT
    motion: Motion = field(default_factory=Motion)
    """Probe motion that the file itself stores, on the clock of its timestamps."""
    scanner_model: str | None = None
    patient_id: str | None = field(default=None, repr=False)
    """`open_clip` converts it to a pseudonym, and clears it."""
    study_id: str | None = field(default=None, repr=False)
    """The DICOM Study Instance UID."""
