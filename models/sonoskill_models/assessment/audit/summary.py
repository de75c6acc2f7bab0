"""An audit's figures. The department's report and each operator's read the same object."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sonoskill.criteria import TASK_CRITERIA, Criterion
from sonoskill.messages import Hint
from sonoskill.planes import PlaneStatus
from sonoskill_models.assessment.audit.agreement import Agreement, compute_agreement
from sonoskill_models.assessment.audit.comparisons import PASS_RATE, Comparison, compare_operators
from sonoskill_models.assessment.audit.periods import Period
from sonoskill_models.assessment.audit.rates import Rate
from sonoskill_models.assessment.audit.rows import AttemptKind, AttemptRow, ExamRows, PlaneRow
from sonoskill_models.assessment.clip_result import ClipResult

OPERATOR_FILE_PATTERN = re.compile(r"operator-.*-[0-9a-f]{8}\.html")


class RateLine(NamedTuple):
    """One operator's rate for a plane or one of its criteria, with its references."""

    metric: str
    rate: Rate
    department: Rate
    previous: Rate
    comparison: Comparison | None


class PlaneSummary(NamedTuple):
    """One operator's results for one task."""

    lines: dict[str, RateLine]
    """By metric: `PASS_RATE` first, and then each criterion."""
    missing_count: int
    reason_counts: list[tuple[Criterion | Hint, int]]
    """The reasons for failure, most frequent first."""
    agreement: Agreement | None


@dataclass(frozen=True)
class OperatorSummary:
    name: str
    clips: list[ClipResult]
    """Including those that could not be read."""
    exams: list[ExamRows]
    plane_rows: list[PlaneRow]
    video_rows: list[AttemptRow]
    planes: dict[str, PlaneSummary]
    """By task."""

    @property
    def is_simulated(self) -> bool:
        return any(clip.simulated for clip in self.clips)

    @property
    def file_name(self) -> str:
        digest = hashlib.sha256(self.name.encode()).hexdigest()[:8]
        return f"operator-{re.sub('[^A-Za-z0-9]+', '-', self.name)[:40].strip('-')}-{digest}.html"


class AuditSummary:
    def __init__(
        self,
        clips: Sequence[ClipResult],
        exams: Sequence[ExamRows],
        tasks: Sequence[str],
        period: Period,
    ) -> None:
        """Summarise the `exams` in `period`. `clips` also has those that could not be read."""
        self.tasks, self.period = tasks, period
        self.exams = period.select_exams(exams)
        self.excluded_exam_count = len(exams) - len(self.exams)
        self.undated_exam_count = sum(exam.date is None for exam in exams)
        self.previous_period = previous = period.compute_previous(exams)
        self._previous_rows = _list_plane_rows(previous.select_exams(exams) if previous else [])
        self.unreadable_clips = [clip for clip in clips if clip.error]
        self.clips = [clip for rows in self.exams for clip in rows.exam.clips]
        self.plane_rows = _list_plane_rows(self.exams)
        self.attempt_rows = [row for exam in self.exams for row in exam.attempts]
        self.video_rows = [row for row in self.attempt_rows if row.kind is not AttemptKind.STILL]
        self.comparisons = compare_operators(self.plane_rows, self.video_rows)

    @cached_property
    def operators(self) -> list[OperatorSummary]:
        """Ordered by name."""
        names = {clip.operator for clip in (*self.clips, *self.unreadable_clips) if clip.operator}
        return [self._summarise_operator(name) for name in sorted(names)]

    @cached_property
    def department_rows(self) -> list[PlaneRow]:
        """The real exams' rows, or the simulated ones' if there is no real exam."""
        return [row for row in self.plane_rows if not row.exam.record.simulated] or self.plane_rows

    def list_judged_criteria(self, task: str) -> list[Criterion]:
        """Return the criteria of `task` that have a verdict on at least one image."""
        rows = [row for row in self.plane_rows if row.task == task]
        return [c for c in TASK_CRITERIA.get(task, ()) if Rate.from_rows(rows, c).total_count]

    def _summarise_operator(self, name: str) -> OperatorSummary:
        clips = [clip for clip in (*self.clips, *self.unreadable_clips) if clip.operator == name]
        is_simulated = any(clip.simulated for clip in clips)
        peer_rows = [row for row in self.plane_rows if row.exam.record.simulated is is_simulated]
        return OperatorSummary(
            name,
            clips,
            [exam for exam in self.exams if name in exam.operators],
            [row for row in self.plane_rows if row.operator == name],
            [row for row in self.video_rows if row.operator == name],
            {task: self._summarise_plane(name, task, peer_rows) for task in self.tasks},
        )

    def _summarise_plane(self, name: str, task: str, peer_rows: list[PlaneRow]) -> PlaneSummary:
        task_rows = [row for row in peer_rows if row.task == task]
        own_rows = [row for row in task_rows if row.operator == name]
        previous_rows = [r for r in self._previous_rows if (r.operator, r.task) == (name, task)]
        comparisons = {
            c.metric: c for c in self.comparisons if (c.operator, c.task) == (name, task)
        }
        lines = {}
        for criterion in (None, *TASK_CRITERIA.get(task, ())):
            metric = criterion or PASS_RATE
            own, department, previous = (
                Rate.from_rows(rows, criterion) for rows in (own_rows, task_rows, previous_rows)
            )
            lines[metric] = RateLine(metric, own, department, previous, comparisons.get(metric))
        return PlaneSummary(
            lines,
            sum(row.status is PlaneStatus.MISSING for row in own_rows),
            Counter(reason for row in own_rows for reason in row.failure_reasons).most_common(),
            compute_agreement(own_rows),
        )


def compute_scanner_rates(rows: Iterable[PlaneRow]) -> dict[str, dict[str, Rate]]:
    """Return the pass rates of `rows` by scanner and task. Empty if no row names its scanner."""
    groups: dict[str, dict[str, list[PlaneRow]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row.scanner or ""][row.task].append(row)
    return {
        scanner or "Not named": {task: Rate.from_rows(own) for task, own in groups[scanner].items()}
        for scanner in sorted(groups)
        if any(groups)
    }


def _list_plane_rows(exams: Iterable[ExamRows]) -> list[PlaneRow]:
    return [row for exam in exams for row in exam.planes.values()]
