"""Significance tests of each operator against their colleagues."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist, fmean, pvariance
from typing import NamedTuple

from sonoskill.criteria import TASK_CRITERIA
from sonoskill_models.assessment.audit.attempt_statistics import (
    BINARY_METRICS,
    compute_subject_means,
)
from sonoskill_models.assessment.audit.rates import MIN_SUBJECT_COUNT, Rate, compute_fisher_p_value
from sonoskill_models.assessment.audit.rows import AttemptRow, PlaneRow

PASS_RATE = "pass_rate"
UNCORRECTED_ALPHA = 0.01
_FAMILYWISE_ALPHA = 0.05
_VIDEO_METRICS = ("reached", "finding", "steadiness", "chosen_fit")


class Comparison(NamedTuple):
    operator: str
    task: str
    metric: str
    """`PASS_RATE`, a criterion, or a metric of video attempts."""
    own_value: float
    colleagues_value: float
    p_value: float
    is_significant: bool = False
    """Whether `p_value` survives a Bonferroni correction for all of the audit's comparisons."""

    @property
    def is_notable(self) -> bool:
        return self.is_significant or self.p_value < UNCORRECTED_ALPHA


def compare_operators(
    plane_rows: Sequence[PlaneRow], video_rows: Sequence[AttemptRow]
) -> list[Comparison]:
    """Return every comparison that has `MIN_SUBJECT_COUNT` subjects on both sides, by p-value.

    Simulated data is compared only with simulated data.
    """
    comparisons = []
    for simulated in (False, True):
        planes = [r for r in plane_rows if r.operator and r.exam.record.simulated is simulated]
        videos = [r for r in video_rows if r.operator and r.clip.simulated is simulated]
        comparisons += [*_compare_rates(planes), *_compare_video_metrics(videos)]
    alpha = _FAMILYWISE_ALPHA / max(len(comparisons), 1)
    corrected = [item._replace(is_significant=item.p_value < alpha) for item in comparisons]
    return sorted(corrected, key=lambda item: item.p_value)


def compare_rates(first: Rate, second: Rate) -> float | None:
    """Return the p-value of `first` against `second`, or None if either has too few subjects."""
    if not (first.is_comparable and second.is_comparable):
        return None
    return compute_fisher_p_value(
        first.value, first.subject_count, second.value, second.subject_count
    )


def _split_rows[Row: (PlaneRow, AttemptRow)](
    rows: Sequence[Row],
) -> Iterator[tuple[str, str, list[Row], list[Row]]]:
    """Yield each operator and task with the operator's rows and the colleagues' rows."""
    for operator, task in sorted({(row.operator or "", row.task) for row in rows}):
        task_rows = [row for row in rows if row.task == task]
        own_rows = [row for row in task_rows if row.operator == operator]
        yield operator, task, own_rows, [row for row in task_rows if row.operator != operator]


def _compare_rates(rows: Sequence[PlaneRow]) -> Iterator[Comparison]:
    for operator, task, *groups in _split_rows(rows):
        for criterion in (None, *TASK_CRITERIA.get(task, ())):
            own, colleagues = (Rate.from_rows(group, criterion) for group in groups)
            if (p_value := compare_rates(own, colleagues)) is not None:
                metric = criterion or PASS_RATE
                yield Comparison(operator, task, metric, own.value, colleagues.value, p_value)


def _compare_video_metrics(rows: Sequence[AttemptRow]) -> Iterator[Comparison]:
    for operator, task, *groups in _split_rows(rows):
        for metric in _VIDEO_METRICS:
            own, colleagues = ([*compute_subject_means(g, metric).values()] for g in groups)
            if min(len(own), len(colleagues)) < MIN_SUBJECT_COUNT:
                continue
            p_value = (
                compute_fisher_p_value(fmean(own), len(own), fmean(colleagues), len(colleagues))
                if metric in BINARY_METRICS
                else _compute_permutation_p_value(own, colleagues)
            )
            yield Comparison(operator, task, metric, fmean(own), fmean(colleagues), p_value)


def _compute_permutation_p_value(own: list[float], colleagues: list[float]) -> float:
    """Return the normal approximation to a two-sided permutation test of the mean of `own`.

    The mean of n values drawn from N with variance σ² has the variance σ² (N − n) / (n (N − 1)).
    """
    pooled = own + colleagues
    variance = pvariance(pooled) * len(colleagues) / (len(own) * (len(pooled) - 1))
    if not variance:
        return 1.0
    return 2 * NormalDist().cdf(-abs(fmean(own) - fmean(pooled)) / math.sqrt(variance))
