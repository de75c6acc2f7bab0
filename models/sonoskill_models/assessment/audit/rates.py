"""Pass rates with their intervals, and the exact test between two of them."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

from sonoskill.criteria import Criterion
from sonoskill.planes import PlaneStatus
from sonoskill_models.assessment.audit.rows import PlaneRow

MIN_SUBJECT_COUNT = 5
"""A group with fewer subjects is not compared with anything."""
_Z_95 = 1.96


class Rate(NamedTuple):
    passed_count: int
    total_count: int
    subject_count: int
    """The sample size for intervals and tests, since one subject's exams are not independent."""

    @classmethod
    def from_rows(cls, rows: Iterable[PlaneRow], criterion: Criterion | None = None) -> Self:
        """Return how often the stored planes of `rows` meet `criterion`, or pass if it is None.

        Missing planes are not counted, and nor is an image on which `criterion` is unsure.
        """
        verdicts = [
            (
                row.subject,
                row.criteria.get(criterion) if criterion else row.status is PlaneStatus.PASS,
            )
            for row in rows
            if row.status is not PlaneStatus.MISSING
        ]
        judged = [(subject, verdict) for subject, verdict in verdicts if verdict is not None]
        subjects = {subject for subject, _ in judged}
        return cls(sum(verdict for _, verdict in judged), len(judged), len(subjects))

    @property
    def value(self) -> float:
        return self.passed_count / self.total_count

    @property
    def interval(self) -> tuple[float, float]:
        return compute_wilson_interval(self.value, self.subject_count)

    @property
    def is_comparable(self) -> bool:
        return self.subject_count >= MIN_SUBJECT_COUNT


def compute_wilson_interval(fraction: float, count: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for `fraction` of `count` trials."""
    weight = _Z_95**2 / count
    margin = math.sqrt(weight * fraction * (1 - fraction) + weight**2 / 4)
    low, high = ((fraction + weight / 2 + sign * margin) / (1 + weight) for sign in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def compute_fisher_p_value(
    first_fraction: float, first_count: int, second_fraction: float, second_count: int
) -> float:
    """Return the two-sided p-value of Fisher's exact test between two fractions of trials."""
    observed = round(first_fraction * first_count)
    success_count = observed + round(second_fraction * second_count)
    log_weights = {
        first: _compute_log_binomial(first_count, first)
        + _compute_log_binomial(second_count, second)
        for first in range(first_count + 1)
        if 0 <= (second := success_count - first) <= second_count
    }
    log_total = _compute_log_binomial(first_count + second_count, success_count)
    tail = (weight for weight in log_weights.values() if weight <= log_weights[observed] + 1e-7)
    return min(sum(math.exp(weight - log_total) for weight in tail), 1.0)


def _compute_log_binomial(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
