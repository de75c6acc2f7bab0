"""A frame's image area and scale, and the evidence for the scale."""

from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, Field

from sonoskill.crop import Crop

MmPerPx = Annotated[float, Field(gt=0, le=10, allow_inf_nan=False)]


class ScaleSource(StrEnum):
    RULER = "ruler"
    DICOM = "dicom"
    GIVEN = "given"


class ScaleProblem(StrEnum):
    """Why a frame has no scale."""

    NO_RULER = "no_ruler"
    UNKNOWN_UNIT = "unknown_unit"
    """The ruler's pattern does not prove how many millimetres its pitch is."""
    UNKNOWN_ASPECT = "unknown_aspect"
    """The ruler gives the vertical scale, and nothing gives the horizontal one."""
    ZOOM_CHANGED = "zoom_changed"
    """A fixed scale expired, and no ruler replaced it."""
    CONFLICT = "conflict"
    """Two sources of evidence disagree, or the screen has two panes."""


class Scale(BaseModel):
    mm_per_px: MmPerPx
    source: ScaleSource


class RulerReading(BaseModel):
    """A depth ruler, as it was read from a screen."""

    pitch_px: float = Field(ge=1, le=4096)
    """The distance between adjacent ticks."""
    period: int = Field(default=1, ge=1)
    """The number of ticks from one long tick to the next."""
    unit_mm: float | None = Field(default=None, gt=0, le=10)
    """The pitch in millimetres, if the pattern of the ticks proves it."""


class LetteringReading(BaseModel):
    """The distortion of the scanner's parameter block, as it was measured on a screen."""

    stretch: float = Field(ge=0.25, le=4)
    """How many times too wide the glyphs are."""
    slope: float = Field(default=0, ge=-1, le=1)
    """Rise over run of the text lines. A camera beside the screen makes it non-zero."""


class Framing(BaseModel):
    """A frame's metadata. Without a `crop`, the image area is detected.

    >>> Frame(0, 0.0, pixels, Framing(mm_per_px=0.21))
    """

    crop: Crop | None = None
    mm_per_px: MmPerPx | None = None
    scale_source: ScaleSource = ScaleSource.GIVEN
    ruling: RulerReading | None = None
    """From a sender that read the ruler before it redacted the screen."""
    lettering: LetteringReading | None = None
    """From a sender that measured the lettering before it redacted the screen."""
    scale_problem: ScaleProblem | None = None
    """A recording's verdict from its room. The ruler then gives no scale."""

    @property
    def scale(self) -> Scale | None:
        return Scale(mm_per_px=self.mm_per_px, source=self.scale_source) if self.mm_per_px else None
