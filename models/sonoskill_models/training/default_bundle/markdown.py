"""Metrics and tables as the model card prints them."""

import math
from collections.abc import Callable, Iterable, Sequence

from sonoskill.arrays import NumericArray
from sonoskill_models.assessment.statistics import bootstrap_metric

type Row = list[str]


def format_estimate(
    metric: Callable[..., float], groups: Iterable[str], *columns: NumericArray, digits: int = 3
) -> str:
    """Return `metric(*columns)` with its 95% interval from resampling `groups`."""
    if not len(columns[0]) or math.isnan(metric(*columns)):
        return "no data"
    estimate = bootstrap_metric(metric, list(groups), *columns)
    value, low, high = (f"{number:.{digits}f}" for number in estimate)
    return f"{value} ({low} to {high})"


def format_count(flags: Iterable[object]) -> str:
    """Return how many of `flags` are true, as in "3 of 40 (7.5%)"."""
    outcomes = [bool(flag) for flag in flags]
    fraction = f" ({sum(outcomes) / len(outcomes):.1%})" if outcomes else ""
    return f"{sum(outcomes)} of {len(outcomes)}{fraction}"


def format_table(title: str, header: Sequence[str], rows: Iterable[Row]) -> str:
    """Return a Markdown heading and table."""
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"### {title}", "", *lines, ""])
