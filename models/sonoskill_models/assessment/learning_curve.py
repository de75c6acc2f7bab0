"""One operator's learning curve: scores by scan, the LC-CUSUM, and the most frequent faults."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from sonoskill.arrays import BoolArray, FloatArray
from sonoskill.record import ScanRecord
from sonoskill_models.scoring.feedback_text import FAULT_FEEDBACK, FaultFeedback, get_feedback_key

Row = tuple[int, str, float | None, str | None]
"""An attempt: its scan's number, its task, its score unless it is a still, and its feedback key."""

_RECENT_ATTEMPT_COUNT, _MAX_FAULT_COUNT = 60, 3
_FEEDBACK_BY_KEY = {key.value: feedback for key, feedback in FAULT_FEEDBACK.items()}


class CompetenceCriteria(BaseModel):
    """What a site counts as competent."""

    model_config = ConfigDict(extra="forbid")

    score: float = Field(default=0.5, gt=0, lt=1)
    """An attempt passes with at least this."""
    acceptable_failures: float = Field(default=0.1, gt=0, lt=1)
    unacceptable_failures: float = Field(default=0.3, gt=0, lt=1)
    limit: float = Field(default=2.5, gt=0)
    """The CUSUM's decision limit h."""

    @model_validator(mode="after")
    def _require_order(self) -> Self:
        if self.acceptable_failures >= self.unacceptable_failures:
            raise ValueError("acceptable_failures must be below unacceptable_failures")
        return self


class OperatorAttempts(NamedTuple):
    operator: str
    simulated: bool
    scans: int
    dates: tuple[str | None, str | None]
    rows: Sequence[Row]
    """Oldest first."""
    bundles: Mapping[int, str] | None = None
    """The models of each scan number, if they can differ."""


class BundleChange(NamedTuple):
    """The first scan and the first attempt, each counted from 1, that another `bundle` scored."""

    scan: int
    attempt: int
    bundle: str


@dataclass(frozen=True)
class LearningCurve:
    """One operator's progress at one task."""

    scans: FloatArray
    """The operator's first scan with an attempt is 1."""
    scores: FloatArray
    """The mean of each of those scans' attempts."""
    cusum: FloatArray
    """After each attempt."""
    competent_after: int | None
    """How many attempts it took to reach the limit."""
    bundle_changes: list[BundleChange]


def build_rows(record: ScanRecord, scan_number: int) -> list[Row]:
    """Return a row for each attempt. A discard excludes a measurement, and not its attempt."""
    return [
        (scan_number, a.task, a.score, get_feedback_key(a.fault, a.chosen)) for a in record.attempts
    ]


def compute_cusum(has_passed: BoolArray, criteria: CompetenceCriteria) -> FloatArray:
    """Return S = max(0, S + W) after each attempt, where W is a log likelihood ratio.

    A pass adds ln((1 − acceptable) / (1 − unacceptable)), and a failure ln(acceptable /
    unacceptable). The floor at 0 stops early failures from counting against a trainee for ever.
    """
    acceptable, unacceptable = criteria.acceptable_failures, criteria.unacceptable_failures
    pass_weight = math.log((1 - acceptable) / (1 - unacceptable))
    sums = np.cumsum(np.where(has_passed, pass_weight, math.log(acceptable / unacceptable)))
    cusum: FloatArray = sums - np.minimum.accumulate(np.minimum(sums, 0))
    return cusum


def compute_curves(
    rows: Sequence[Row], criteria: CompetenceCriteria, bundles: Mapping[int, str] | None = None
) -> dict[str, LearningCurve]:
    """Return each task's curve from the `rows` that have a score.

    `bundles` names the models of each scan number. Each bundle has a separate CUSUM, because
    scores from different models are not comparable.
    """
    if not (scored_rows := [row for row in rows if row[2] is not None]):
        return {}
    scan_numbers, tasks, scores, _ = map(np.array, zip(*scored_rows, strict=True))
    scans = np.unique(scan_numbers, return_inverse=True)[1] + 1
    row_bundles = np.array([(bundles or {}).get(row[0], "") for row in scored_rows])
    return {
        task: _compute_curve(scans[mask], scores[mask], row_bundles[mask], criteria)
        for task in dict.fromkeys(tasks.tolist())
        for mask in [tasks == task]
    }


def count_frequent_faults(rows: Sequence[Row]) -> tuple[int, list[tuple[FaultFeedback, int]]]:
    """Return the number of recent `rows` that were counted, and each frequent fault's count."""
    recent_keys = [key for *_, key in rows[-_RECENT_ATTEMPT_COUNT:]]
    counts = Counter(filter(None, recent_keys)).most_common(_MAX_FAULT_COUNT)
    return len(recent_keys), [(_FEEDBACK_BY_KEY[key], count) for key, count in counts]


def _compute_curve(
    scans: FloatArray, scores: FloatArray, bundles: NDArray[np.str_], criteria: CompetenceCriteria
) -> LearningCurve:
    unique_scans, scan_indices = np.unique(scans, return_inverse=True)
    mean_scores = np.bincount(scan_indices, scores) / np.bincount(scan_indices)
    cusum = np.empty(len(scores))
    for bundle in np.unique(bundles):
        cusum[bundles == bundle] = compute_cusum(
            scores[bundles == bundle] >= criteria.score, criteria
        )
    reached_indices = np.flatnonzero(cusum >= criteria.limit)
    changes = [
        BundleChange(int(scans[index]), index + 1, str(bundles[index]))
        for index in (np.flatnonzero(bundles[1:] != bundles[:-1]) + 1).tolist()
    ]
    competent_after = int(reached_indices[0]) + 1 if reached_indices.size else None
    return LearningCurve(unique_scans, mean_scores, cusum, competent_after, changes)
