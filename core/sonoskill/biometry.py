"""Fetal sizes, ages, weight and centiles from a scan's measurements."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from sonoskill import growth
from sonoskill.messages import Measurement
from sonoskill.shapes import compute_delta
from sonoskill.tasks import AC, FL, HC

_DEFAULT_RELATIVE_ERROR = 0.05
"""The tolerance between repeated measurements if their bundle states no validated error."""


def _parse_weeks(value: object) -> object:
    """Convert a `value` like 20w3d or 20+3 to weeks. Return any other value unchanged."""
    match = re.fullmatch(r"\s*(\d+)\s*(?:w|\+)\s*([0-6])?\s*d?\s*", str(value), re.IGNORECASE)
    return int(match[1]) + int(match[2] or 0) / 7 if match else value


Weeks = Annotated[float, Field(ge=4, le=45), BeforeValidator(_parse_weeks)]


class Estimate(BaseModel):
    value: float
    interval: tuple[float, float] | None
    """The 95% interval. None unless the bundle states its validated error."""
    formula: str


class Biometry(BaseModel):
    """Each entry is present only if its measurements are, and lie within its formula's range."""

    sizes_mm: dict[str, Estimate] = {}
    """By task, and the head's `bpd` and `ofd`."""
    disagreeing: list[str] = []
    """Tasks whose repeats differ as twins might. They get no size, and the scan no weight."""
    ages_weeks: dict[str, Estimate] = {}
    weight_g: Estimate | None = None
    centiles: dict[str, Estimate] = {}


class _SizeWithError(NamedTuple):
    mm: float
    relative_error: float | None
    """The half-width of the 95% interval, as a fraction of `mm`."""

    def shift_by_error(self, sign: int) -> float:
        """Return the interval's lower end, the size or the upper end, for `sign` −1, 0 or 1."""
        return self.mm * (1 + sign * (self.relative_error or 0))


def compute_biometry(
    measurements_by_task: Mapping[str, Sequence[Measurement]], known_age_weeks: float | None
) -> Biometry:
    """Return the biometry from each task's measurements, which are ordered best first.

    Centiles need `known_age_weeks`, an age that is independent of these measurements.
    """
    biometry, sizes = Biometry(), {}
    for task, measurements in measurements_by_task.items():
        scaled = [(item, item.size_mm) for item in measurements if item.size_mm]
        if not scaled:
            continue
        best, best_mm = scaled[0]
        tolerance = best.relative_error or _DEFAULT_RELATIVE_ERROR
        if any(compute_delta(size_mm, best_mm) > tolerance for _, size_mm in scaled):
            biometry.disagreeing.append(task)
            continue
        sizes[task] = size = _SizeWithError(best_mm, best.relative_error)
        biometry.sizes_mm[task] = _build_estimate(*size, "median of the fit frames", 1)
        if task == HC.name and best.diameters_mm:
            for name, diameter_mm in zip(("bpd", "ofd"), best.diameters_mm, strict=True):
                biometry.sizes_mm[name] = _build_estimate(
                    diameter_mm, size.relative_error, "outer edge to outer edge", 1
                )
    charted = {task: size for task, size in sizes.items() if task in growth.CHARTED_TASKS}
    in_range = {task: size for task, size in charted.items() if growth.is_in_range(task, size.mm)}
    biometry.ages_weeks = {task: _estimate_age(task, size) for task, size in in_range.items()}
    if in_range.keys() == {*growth.CHARTED_TASKS}:
        biometry.weight_g = _estimate_weight([in_range[task.name] for task in (HC, AC, FL)])
    for task, size in charted.items():
        if known_age_weeks and (centile := _estimate_centile(task, size, known_age_weeks)):
            biometry.centiles[task] = centile
    return biometry


def _estimate_age(task: str, size: _SizeWithError) -> Estimate:
    """Estimate the age. The interval combines the error of `size` with the population's spread."""
    weeks = growth.estimate_age_weeks(task, size.mm)
    error_weeks = growth.estimate_age_weeks(task, size.shift_by_error(1)) - weeks
    total_weeks = math.hypot(error_weeks, growth.get_age_spread_weeks(task, weeks))
    relative_error = size.relative_error and total_weeks / weeks
    return _build_estimate(weeks, relative_error, growth.AGE_FORMULA, 2)


def _estimate_weight(sizes: Sequence[_SizeWithError]) -> Estimate:
    """Estimate the weight from HC, AC and FL in `sizes`, taking their errors as independent."""
    grams = growth.estimate_weight_g(*(size.mm for size in sizes))
    relative_changes = [
        growth.estimate_weight_g(*(s.shift_by_error(s is shifted) for s in sizes)) / grams - 1
        for shifted in sizes
    ]
    has_errors = all(size.relative_error for size in sizes)
    relative_error = math.hypot(growth.WEIGHT_SPREAD, *relative_changes) if has_errors else None
    return _build_estimate(grams, relative_error, growth.WEIGHT_FORMULA, 0)


def _estimate_centile(task: str, size: _SizeWithError, weeks: float) -> Estimate | None:
    if (distribution := growth.get_size_distribution(task, weeks)) is None:
        return None
    value, low, high = (
        round(100 * distribution.cdf(size.shift_by_error(sign)), 1) for sign in (0, -1, 1)
    )
    interval = (low, high) if size.relative_error else None
    return Estimate(value=value, interval=interval, formula=growth.CENTILE_FORMULA)


def _build_estimate(
    value: float, relative_error: float | None, formula: str, digits: int
) -> Estimate:
    low, high = (round(value * (1 + sign * (relative_error or 0)), digits) for sign in (-1, 1))
    interval = (low, high) if relative_error else None
    return Estimate(value=round(value, digits), interval=interval, formula=formula)
