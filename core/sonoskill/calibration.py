"""What a room's check established about the scale of its grabber's frames."""

import math
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from sonoskill.framing import RulerReading
from sonoskill.pixel_aspect import ScreenSize, compute_log_distance

_MAX_ZOOM_RATIO, _MAX_PLAIN_ZOOM_RATIO = 1.4, 1.01
"""How far from the checked zoom a unit holds, for a ruler with and without long ticks."""


class CheckMethod(StrEnum):
    HC = "hc"
    CALIPER = "caliper"


class Calibration(BaseModel):
    """A room's stretch, and the unit of a ruler whose pattern does not prove one."""

    model_config = ConfigDict(extra="forbid")

    screen: ScreenSize | None = None
    """The width and height of the grabber's frames. The other fields hold only for this size."""
    stretch: float = Field(default=1, ge=0.5, le=2)
    """How many times too wide the grabber draws the screen."""
    checked: bool = False
    ruler: RulerReading | None = None
    """A ruler whose pattern does not prove its unit, with the unit that the check found."""
    method: CheckMethod | None = None
    """None in a configuration file, and in a check that was stored before this field existed."""

    def get_stretch(self, screen: ScreenSize) -> float | None:
        """Return the checked stretch of frames of size `screen`, or None if they have no check."""
        return self.stretch if self.checked and screen == self.screen else None

    def get_unit_mm(self, ruler: RulerReading, screen: ScreenSize) -> float | None:
        """Return the pitch of `ruler` in millimetres, or None if nothing proves it.

        A scanner changes the unit with the depth, so a checked unit holds only near its zoom.
        """
        checked_ruler = self.ruler if self.get_stretch(screen) else None
        if ruler.unit_mm or checked_ruler is None or checked_ruler.period != ruler.period:
            return ruler.unit_mm
        max_ratio = _MAX_ZOOM_RATIO if ruler.period > 1 else _MAX_PLAIN_ZOOM_RATIO
        zoom_distance = compute_log_distance(ruler.pitch_px, checked_ruler.pitch_px)
        return checked_ruler.unit_mm if zoom_distance <= math.log(max_ratio) else None


class CheckResult(Calibration):
    """The room's calibration after a check, with the check's outcome."""

    accepted: bool
    """False if a second caliper must confirm this one. The calibration is then unchanged."""
    typed_mm: float
    measured_mm: float | None
    """Our value for the same head or caliper. None while the ruler's unit is unknown."""
    message: str
