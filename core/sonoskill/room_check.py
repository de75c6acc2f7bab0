"""A room's check of its millimetres against a measurement that the scanner displays.

One typed number never changes the stretch or the ruler's unit, so a typing error cannot either.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sonoskill.calibration import Calibration, CheckMethod, CheckResult
from sonoskill.errors import InputError
from sonoskill.framing import LetteringReading, RulerReading
from sonoskill.pixel_aspect import (
    ScreenSize,
    compute_log_distance,
    contradicts_stretch,
    list_known_stretches,
    proves_stretch,
)
from sonoskill.shapes import compute_delta

_CANDIDATE_UNITS_MM = (1.0, 2.0, 5.0, 10.0)


@dataclass(frozen=True)
class RoomCheckConfig:
    hc_tolerance: float = 0.03
    """The relative difference of two HCs that a sonographer can repeat."""
    caliper_tolerance: float = 0.02
    min_caliper_width_px: float = 150
    """At this width, an end that is marked 2 pixels off stays within `caliper_tolerance`."""
    max_caliper_angle_deg: float = 15
    min_length_difference: float = 0.2
    """Between two calipers that confirm each other, so that a repeated error does not."""
    max_stretch: float = 1.5
    max_stretch_with_unknown_unit: float = 1.36
    """Below the square root of 2, because a larger stretch would also fit twice the unit."""


_CONFIG = RoomCheckConfig()


class Caliper(BaseModel):
    """The ends of a level caliper in the frame's pixels, and the scanner's distance for it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    x1: float = Field(ge=-1, le=2**14)
    y1: float = Field(ge=-1, le=2**14)
    x2: float = Field(ge=-1, le=2**14)
    y2: float = Field(ge=-1, le=2**14)
    distance_mm: float = Field(ge=5, le=400)


class CheckRequest(BaseModel):
    """Exactly one of the scanner's HC for the frozen head, and a caliper."""

    hc_mm: float | None = Field(default=None, ge=30, le=450)
    caliper: Caliper | None = None

    @model_validator(mode="after")
    def _require_one_field(self) -> Self:
        if (self.hc_mm is None) == (self.caliper is None):
            raise ValueError("give exactly one of hc_mm and caliper")
        return self


class FrozenView(NamedTuple):
    """The evidence on the frozen frame that a check refers to."""

    screen: ScreenSize
    stretch: float
    """The stretch that was corrected in this frame, and so in its coordinates."""
    ruler: RulerReading
    lettering: LetteringReading | None = None
    head_size_px: float | None = None
    """The circumference of a head that is fit to measure."""


class _CaliperSolution(NamedTuple):
    screen: ScreenSize
    stretch: float
    unit_mm: float
    distance_mm: float

    def is_confirmed_by(self, other: _CaliperSolution) -> bool:
        return (
            (self.screen, self.unit_mm) == (other.screen, other.unit_mm)
            and compute_log_distance(self.stretch, other.stretch) <= _CONFIG.caliper_tolerance
            and compute_delta(self.distance_mm, other.distance_mm) >= _CONFIG.min_length_difference
        )


class RoomChecker:
    """Evaluates one room's checks, and retains a caliper that awaits confirmation."""

    def __init__(self) -> None:
        self._pending: _CaliperSolution | None = None

    def evaluate_check(
        self, request: CheckRequest, view: FrozenView, calibration: Calibration
    ) -> CheckResult:
        """Return what `request` on `view` makes of the room's `calibration`.

        Raises `InputError`, with both values, if the typed one does not fit.
        """
        if request.caliper:
            return self._evaluate_caliper(request.caliper, view, calibration)
        assert request.hc_mm is not None
        return _evaluate_hc(request.hc_mm, view, calibration)

    def _evaluate_caliper(
        self, caliper: Caliper, view: FrozenView, calibration: Calibration
    ) -> CheckResult:
        unit_mm = calibration.get_unit_mm(view.ruler, view.screen)
        length_px = math.hypot(caliper.x2 - caliper.x1, caliper.y2 - caliper.y1)
        measured_mm = length_px * unit_mm / view.ruler.pitch_px if unit_mm else None
        comparison = _format_comparison("distance", caliper.distance_mm, measured_mm)
        solution = _solve_caliper(caliper, view, comparison)
        pending, stretch = self._pending, solution.stretch
        is_unit_known = solution.unit_mm == unit_mm
        if is_unit_known and _is_same_stretch(stretch, view.stretch):
            stretch = view.stretch
        elif pending and pending.is_confirmed_by(solution):
            stretch = _snap_stretch(math.sqrt(stretch * pending.stretch), view.screen)
        elif is_unit_known and proves_stretch(view.lettering, stretch):
            stretch = _snap_stretch(stretch, view.screen)
        else:
            self._pending = solution
            return CheckResult(
                **dict(calibration),
                accepted=False,
                typed_mm=caliper.distance_mm,
                measured_mm=measured_mm and round(measured_mm, 1),
                message=f"{comparison}. Nothing has changed yet. To confirm it, check a second"
                f" caliper that is at least {_CONFIG.min_length_difference:.0%} longer or shorter.",
            )
        _require_consistent_lettering(view, stretch, comparison)
        self._pending = None
        ruler = view.ruler.model_copy(update={"unit_mm": solution.unit_mm})
        is_changed = stretch != view.stretch
        return CheckResult(
            screen=view.screen,
            stretch=stretch,
            checked=True,
            ruler=None if view.ruler.unit_mm else ruler,
            method=CheckMethod.CALIPER,
            accepted=True,
            typed_mm=caliper.distance_mm,
            measured_mm=measured_mm and round(measured_mm, 1),
            message=f"{comparison}. "
            + (f"A stretch of {stretch:.2f} is now corrected." if is_changed else "Checked."),
        )


def _evaluate_hc(hc_mm: float, view: FrozenView, calibration: Calibration) -> CheckResult:
    """Confirm the stretch and the unit that are in use, or raise `InputError`."""
    if view.head_size_px is None:
        raise InputError("freeze the scanner on a head that is fit to measure, or use a caliper")
    if (unit_mm := calibration.get_unit_mm(view.ruler, view.screen)) is None:
        raise InputError("the ruler's unit is unknown, and hc_mm cannot set it. Use a caliper")
    measured_mm = view.head_size_px * unit_mm / view.ruler.pitch_px
    comparison = _format_comparison("HC", hc_mm, measured_mm)
    if (difference := compute_delta(measured_mm, hc_mm)) > _CONFIG.hc_tolerance:
        raise InputError(
            f"hc_mm={hc_mm:g} differs from the measured {measured_mm:.1f} mm by {difference:.1%};"
            f" the tolerance is {_CONFIG.hc_tolerance:.0%}. Check the value, freeze on another"
            " frame, or use a caliper if the image is stretched"
        )
    _require_consistent_lettering(view, view.stretch, comparison)
    if calibration.get_stretch(view.screen) != view.stretch:
        calibration = Calibration(
            screen=view.screen, stretch=view.stretch, checked=True, method=CheckMethod.HC
        )
    return CheckResult(
        **dict(calibration),
        accepted=True,
        typed_mm=hc_mm,
        measured_mm=round(measured_mm, 1),
        message=f"{comparison}. Checked.",
    )


def _solve_caliper(caliper: Caliper, view: FrozenView, comparison: str) -> _CaliperSolution:
    """Solve d² = (w s / stretch)² + (h s)² for the stretch, where s is the ruler's mm per pixel.

    w and h are the caliper's extents in the grabber's pixels. Raises `InputError` if the caliper
    is too short or too steep, or if no plausible stretch and unit fit its distance d.
    """
    width_px, height_px = abs(caliper.x2 - caliper.x1), abs(caliper.y2 - caliper.y1)
    angle_deg = math.degrees(math.atan2(height_px, width_px))
    if width_px < _CONFIG.min_caliper_width_px or angle_deg > _CONFIG.max_caliper_angle_deg:
        raise InputError(
            f"the caliper is {width_px:.0f} pixels wide and {angle_deg:.0f}° from level; it must be"
            f" at least {_CONFIG.min_caliper_width_px:.0f} wide and at most"
            f" {_CONFIG.max_caliper_angle_deg:.0f}° from level"
        )
    proven_unit_mm = view.ruler.unit_mm
    max_stretch = _CONFIG.max_stretch if proven_unit_mm else _CONFIG.max_stretch_with_unknown_unit
    for unit_mm in [proven_unit_mm] if proven_unit_mm else _CANDIDATE_UNITS_MM:
        distance_px = caliper.distance_mm * view.ruler.pitch_px / unit_mm
        if distance_px > height_px:
            stretch = width_px * view.stretch / math.sqrt(distance_px**2 - height_px**2)
            if 1 / max_stretch <= stretch <= max_stretch:
                return _CaliperSolution(view.screen, stretch, unit_mm, caliper.distance_mm)
    raise InputError(
        f"{comparison}. No stretch up to {max_stretch} explains distance_mm. Check the value"
    )


def _is_same_stretch(first: float, second: float) -> bool:
    return compute_log_distance(first, second) <= _CONFIG.caliper_tolerance


def _snap_stretch(stretch: float, screen: ScreenSize) -> float:
    """Return the known stretch of `screen` that `stretch` matches, or else `stretch` itself."""
    matches = (known for known in list_known_stretches(screen) if _is_same_stretch(known, stretch))
    return next(matches, round(stretch, 3))


def _require_consistent_lettering(view: FrozenView, stretch: float, comparison: str) -> None:
    if view.lettering and contradicts_stretch(view.lettering, stretch):
        raise InputError(
            f"{comparison}. That means a stretch of {stretch:.2f}, but the scanner's lettering has"
            f" a stretch of {view.lettering.stretch:.2f} and a slope of {view.lettering.slope:.1%}."
            " Check the value with a caliper"
        )


def _format_comparison(quantity: str, typed_mm: float, measured_mm: float | None) -> str:
    measured = f"{measured_mm:.1f} mm" if measured_mm else "unknown without the ruler's unit"
    return f"The scanner's {quantity} is {typed_mm:g} mm, and ours is {measured}"
