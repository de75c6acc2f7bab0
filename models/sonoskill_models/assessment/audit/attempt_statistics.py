"""Each operator's timing, steadiness and attempt score at each task."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.messages import Attempt
from sonoskill_models.assessment.audit.rates import MIN_SUBJECT_COUNT, compute_wilson_interval
from sonoskill_models.assessment.audit.rows import AttemptKind, AttemptRow
from sonoskill_models.assessment.statistics import bootstrap_metric

_VIDEO_METRICS: dict[str, Callable[[Attempt], float | None]] = {
    "reached": lambda attempt: attempt.reached,
    "time_to_plane_s": lambda attempt: attempt.time_to_plane_s,
    "pos": lambda attempt: attempt.skill.pos,
    "score": lambda attempt: attempt.score,
    "acc": lambda attempt: attempt.skill.acc,
    "finding": lambda attempt: attempt.parts.finding,
    "steadiness": lambda attempt: attempt.parts.steadiness,
}
METRICS = (*_VIDEO_METRICS, "chosen_fit")
BINARY_METRICS = ("reached", "chosen_fit")
_NOTHING_FOUND_METRICS = {"reached": False, "score": 0.0, "finding": 0.0}
_DAYS_PER_MONTH = 30.44


class MetricEstimate(NamedTuple):
    """A mean over subjects. With fewer than `MIN_SUBJECT_COUNT`, it has no 95% interval."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class AttemptStatistics:
    """One operator's attempts at one task."""

    operator: str
    task: str
    rows: list[AttemptRow]
    metrics: dict[str, MetricEstimate | None]
    trend: MetricEstimate | None
    """The change in attempt score per month."""

    @property
    def subject_count(self) -> int:
        return len({row.subject for row in self.rows})

    @property
    def is_comparable(self) -> bool:
        return self.subject_count >= MIN_SUBJECT_COUNT

    @property
    def years_of_experience(self) -> float | None:
        years = (row.clip.years_of_experience for row in self.rows)
        return max((value for value in years if value is not None), default=None)


def get_metric(row: AttemptRow, metric: str) -> float | None:
    """Return `metric` of `row`. A still has only `chosen_fit`."""
    if metric == "chosen_fit":
        return row.is_fit
    if row.kind is AttemptKind.NOTHING_FOUND:
        return _NOTHING_FOUND_METRICS.get(metric)
    return _VIDEO_METRICS[metric](row.attempt) if row.attempt else None


def compute_attempt_statistics(rows: Iterable[AttemptRow]) -> list[AttemptStatistics]:
    """Return the statistics of `rows`, ordered by task and operator, and never by rank."""
    groups = defaultdict(list)
    for row in rows:
        if row.operator:
            groups[row.task, row.operator].append(row)
    return [
        AttemptStatistics(
            operator,
            task,
            group,
            {metric: _estimate_metric(group, metric) for metric in METRICS},
            _estimate_trend(group),
        )
        for (task, operator), group in sorted(groups.items())
    ]


def compute_subject_means(rows: Iterable[AttemptRow], metric: str) -> dict[str, float]:
    """Return each subject's mean of `metric`, so that every subject has the same weight."""
    values = defaultdict(list)
    for row in rows:
        if (value := get_metric(row, metric)) is not None:
            values[row.subject].append(value)
    return {subject: fmean(own_values) for subject, own_values in values.items()}


def compute_slope(x: FloatArray, y: FloatArray) -> float:
    """Return the least-squares slope of `y` on `x`, or NaN if `x` is constant."""
    return float(np.mean((x - x.mean()) * y) / x.var()) if np.ptp(x) else float("nan")


def _estimate_metric(rows: Sequence[AttemptRow], metric: str) -> MetricEstimate | None:
    if not (means := compute_subject_means(rows, metric)):
        return None
    mean = fmean(means.values())
    if len(means) < MIN_SUBJECT_COUNT:
        return MetricEstimate(mean)
    if metric in BINARY_METRICS:  # A bootstrap of five successes would have zero width.
        return MetricEstimate(mean, *compute_wilson_interval(mean, len(means)))
    return MetricEstimate(*bootstrap_metric(np.mean, list(means), np.array(list(means.values()))))


def _estimate_trend(rows: Sequence[AttemptRow]) -> MetricEstimate | None:
    """Return the slope of score on time, if `rows` span two months and enough subjects."""
    samples = [
        (row.clip.date, row.subject, score)
        for row in rows
        if row.clip.date and (score := get_metric(row, "score")) is not None
    ]
    if len({(date.year, date.month) for date, _, _ in samples}) < 2:
        return None
    dates, subjects, scores = zip(*samples, strict=True)
    if len(set(subjects)) < MIN_SUBJECT_COUNT:
        return None
    first_date: datetime.date = min(dates)
    months = np.array([(date - first_date).days / _DAYS_PER_MONTH for date in dates])
    return MetricEstimate(*bootstrap_metric(compute_slope, subjects, months, np.array(scores)))
