"""The operator's measurements against the model's (Bland and Altman) and the growth standard."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from sonoskill import growth
from sonoskill_models.assessment.audit.rates import MIN_SUBJECT_COUNT
from sonoskill_models.assessment.audit.rows import PlaneRow

_Z_95 = 1.96
_MAX_RELATIVE_DIFFERENCE = 0.5
"""A larger difference is an error of unit or of patient, and would dominate the statistics."""


class SampleSummary(NamedTuple):
    """The intervals are None with fewer than `MIN_SUBJECT_COUNT` values."""

    sample_size: int
    mean: float
    mean_interval: tuple[float, float] | None
    """The 95% confidence interval of the mean."""
    limits: tuple[float, float] | None
    """The mean ± 1.96 standard deviations: for differences, the limits of agreement."""


class Agreement(NamedTuple):
    """One operator's measurements of one task. A difference is the operator's minus the model's."""

    pairs_mm: list[tuple[float, float]]
    """The mean and the difference of each pair of measurements."""
    excluded_count: int
    """The pairs that differ by more than `_MAX_RELATIVE_DIFFERENCE` of their mean."""
    difference_mm: SampleSummary | None
    difference_percent: SampleSummary | None
    z_score: SampleSummary | None
    """Of the operator's sizes on INTERGROWTH-21st, in the exams with a known age."""


def compute_agreement(rows: Iterable[PlaneRow]) -> Agreement | None:
    """Return the agreement over `rows` of one task, or None if there is nothing to compare.

    The model's size is the exam's biometry, so an image that is not fit to measure, or that the
    reviewer has ruled out, gives no pair.
    """
    pairs_mm, z_scores = [], []
    for row in rows:
        if not (reported_mm := row.reported_mm):
            continue
        record = row.exam.record
        if (size := record.biometry.sizes_mm.get(row.task)) and not row.is_rejected:
            pairs_mm.append(((reported_mm + size.value) / 2, reported_mm - size.value))
        weeks = record.gestational_age_weeks
        if weeks and (distribution := growth.get_size_distribution(row.task, weeks)):
            z_scores.append(distribution.zscore(reported_mm))
    if not pairs_mm and not z_scores:
        return None
    included = [pair for pair in pairs_mm if abs(pair[1]) <= _MAX_RELATIVE_DIFFERENCE * pair[0]]
    return Agreement(
        included,
        len(pairs_mm) - len(included),
        summarise_sample([difference for _, difference in included]),
        summarise_sample([100 * difference / mean for mean, difference in included]),
        summarise_sample(z_scores),
    )


def summarise_sample(values: Sequence[float]) -> SampleSummary | None:
    """Return the mean and the intervals of `values`, or None if it is empty."""
    if not values:
        return None
    count, mean = len(values), fmean(values)
    if count < MIN_SUBJECT_COUNT:
        return SampleSummary(count, mean, None, None)
    deviation = stdev(values)
    margin = _compute_t_quantile(count - 1) * deviation / math.sqrt(count)
    limits = mean - _Z_95 * deviation, mean + _Z_95 * deviation
    return SampleSummary(count, mean, (mean - margin, mean + margin), limits)


def _compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return Student's 97.5% quantile, within 0.01 from 4 degrees of freedom (Fisher's series)."""
    return _Z_95 + sum(
        coefficient / degrees_of_freedom**power
        for power, coefficient in enumerate((2.3723, 2.8225, 2.5558), 1)
    )
