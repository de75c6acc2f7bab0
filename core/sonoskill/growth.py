"""Published growth formulas. Sizes are in millimetres, and ages in weeks since the last period."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

from sonoskill.tasks import AC, FL, HC

AGE_FORMULA, WEIGHT_FORMULA, CENTILE_FORMULA = "Hadlock 1984", "Hadlock 1985", "INTERGROWTH-21st"
WEIGHT_SPREAD = 0.15
"""Two standard deviations of birth weight about Hadlock's estimate, as a fraction of it."""

_FIRST_WEEK, _LAST_WEEK, _BAND_WEEKS = 12, 42, 6
_FIRST_CENTILE_WEEK, _LAST_CENTILE_WEEK = 14, 40


class _GrowthChart(NamedTuple):
    age_weeks: Callable[[float], float]
    """The age as a function of the size in centimetres."""
    spreads_weeks: tuple[float, ...]
    """Two standard deviations of the true age, in each six weeks from the twelfth."""
    mean_mm: Callable[[float, float], float]
    sd_mm: Callable[[float, float], float]
    """Like `mean_mm`, a function of the age g in weeks and of ln g."""
    size_range_mm: tuple[float, float] = (0, math.inf)


_CHARTS = {
    HC.name: _GrowthChart(
        lambda cm: 8.96 + 0.540 * cm + 0.0003 * cm**3,
        (1.19, 1.48, 2.06, 2.98, 2.70),
        lambda g, ln: -28.2849 + 1.69267 * g**2 - 0.397485 * g**2 * ln,
        lambda g, ln: 1.98735 + g**3 * (0.0136772 - 0.00726264 * ln + 0.000976253 * ln**2),
        (68, 360),
    ),
    AC.name: _GrowthChart(
        lambda cm: 8.14 + 0.753 * cm + 0.0036 * cm**2,
        (1.66, 2.06, 2.18, 2.96, 3.04),
        lambda g, _: -81.3243 + 11.6772 * g - 0.000561865 * g**3,
        lambda g, ln: -4.36302 + 0.121445 * g**2 - 0.0130256 * g**3 + 0.00282143 * g**3 * ln,
    ),
    FL.name: _GrowthChart(
        lambda cm: 10.35 + 2.460 * cm + 0.170 * cm**2,
        (1.38, 1.80, 2.08, 2.96, 3.12),
        lambda g, _: -39.9616 + 4.32298 * g - 0.0380156 * g**2,
        lambda g, _: math.exp(0.605843 - 42.0014 / g**2 + 0.00000917972 * g**3),
    ),
}
CHARTED_TASKS = tuple(_CHARTS)


def is_in_range(task: str, size_mm: float) -> bool:
    """Return whether Hadlock's formulas for `task` cover `size_mm`."""
    min_mm, max_mm = _CHARTS[task].size_range_mm
    age_weeks = estimate_age_weeks(task, size_mm)
    return min_mm <= size_mm <= max_mm and _FIRST_WEEK <= age_weeks <= _LAST_WEEK


def estimate_age_weeks(task: str, size_mm: float) -> float:
    """Return the Hadlock 1984 gestational age for a measurement of `task` of `size_mm`."""
    return _CHARTS[task].age_weeks(size_mm / 10)


def get_age_spread_weeks(task: str, weeks: float) -> float:
    """Return two standard deviations of the true age about an estimate of `weeks`."""
    spreads = _CHARTS[task].spreads_weeks
    return spreads[min(int((weeks - _FIRST_WEEK) // _BAND_WEEKS), len(spreads) - 1)]


def estimate_weight_g(hc_mm: float, ac_mm: float, fl_mm: float) -> float:
    """Return the Hadlock 1985 fetal weight from the three measurements."""
    hc, ac, fl = hc_mm / 10, ac_mm / 10, fl_mm / 10
    return float(10 ** (1.326 - 0.00326 * ac * fl + 0.0107 * hc + 0.0438 * ac + 0.158 * fl))


def get_size_distribution(task: str, weeks: float) -> NormalDist | None:
    """Return the distribution of the size of `task` in mm at `weeks`, or None off the chart."""
    if task not in _CHARTS or not _FIRST_CENTILE_WEEK <= weeks <= _LAST_CENTILE_WEEK:
        return None
    chart, ln = _CHARTS[task], math.log(weeks)
    return NormalDist(chart.mean_mm(weeks, ln), chart.sd_mm(weeks, ln))
