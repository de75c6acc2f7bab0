"""The rows that every audit report counts: one for each plane of an exam, and for each attempt."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from sonoskill.biometry import Biometry
from sonoskill.criteria import Criteria, Criterion
from sonoskill.messages import Attempt, Hint
from sonoskill.planes import PlaneResult, PlaneStatus
from sonoskill_models.assessment.audit.identities import find_constant_subjects
from sonoskill_models.assessment.audit.overrides import Overrides
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.exams import Exam


@dataclass(frozen=True, slots=True)
class PlaneRow:
    """One task of one exam."""

    exam: Exam
    subject: str
    """Rows with the same value are not independent samples."""
    task: str
    plane: PlaneResult
    """The model's verdict."""
    status: PlaneStatus
    """The reviewer's verdict if there is one, or else the model's."""
    clip: ClipResult | None
    """The clip with the best image."""

    @property
    def is_overruled(self) -> bool:
        return self.status is not self.plane.status

    @property
    def operator(self) -> str | None:
        """The operator of the best image or, for a missing plane, of most of the exam's clips."""
        return (self.clip and self.clip.operator) or self.exam.record.operator

    @property
    def scanner(self) -> str | None:
        return (self.clip or self.exam.clips[0]).scanner

    @property
    def criteria(self) -> Criteria:
        """The best image's criteria. An overruled verdict has none."""
        image = self.plane.best_image
        return image.criteria if image and not self.is_overruled else {}

    @property
    def failure_reasons(self) -> list[Criterion | Hint]:
        image = self.plane.best_image
        return image.failure_reasons if image and not self.is_overruled else []

    @property
    def is_rejected(self) -> bool:
        """Whether the reviewer has ruled the plane's image, and so its size, out."""
        return self.is_overruled and self.status is not PlaneStatus.PASS

    @property
    def size_mm(self) -> float | None:
        return None if self.status is PlaneStatus.MISSING else self.plane.size_mm

    @property
    def reported_mm(self) -> float | None:
        return self.exam.reported_mm.get(self.task)


class AttemptKind(StrEnum):
    VIDEO = "attempt"
    STILL = "still"
    NOTHING_FOUND = "nothing found"


class AttemptRow(NamedTuple):
    """An attempt in a video, a video that found nothing, or the still that represents a plane."""

    clip: ClipResult
    exam_code: str
    subject: str
    task: str
    kind: AttemptKind
    attempt: Attempt | None = None
    is_fit: bool | None = None
    """The verdict on the still, or on the attempt's frozen frame."""

    @property
    def operator(self) -> str | None:
        return self.clip.operator


class ExamRows(NamedTuple):
    exam: Exam
    planes: dict[str, PlaneRow]
    """By task."""
    attempts: list[AttemptRow]
    biometry: Biometry
    """Without the planes that the reviewer has ruled out."""

    @property
    def date(self) -> datetime.date | None:
        return self.exam.record.date

    @property
    def operators(self) -> list[str]:
        return sorted({clip.operator for clip in self.exam.clips if clip.operator})


def build_rows(exams: Sequence[Exam], tasks: Sequence[str], overrides: Overrides) -> list[ExamRows]:
    """Return the rows of each of `exams` for `tasks`, oldest first, with `overrides` applied."""
    clips = [clip for exam in exams for clip in exam.clips]
    constant_subjects, search_tasks = (
        find_constant_subjects(clips),
        _infer_search_tasks(clips, tasks),
    )
    exam_rows = []
    for exam in sorted(exams, key=lambda exam: exam.record.date or datetime.date.min):
        record = exam.record
        subject = exam.code if record.subject in constant_subjects else record.subject
        subject = subject or exam.clips[0].study or f"on {record.date}"
        planes = {
            task: PlaneRow(
                exam,
                subject,
                task,
                plane,
                overrides.get((exam.code, task), plane.status),
                exam.find_clip(plane.best_image) if plane.best_image else None,
            )
            for task, plane in record.planes.items()
        }
        biometry = record.compute_biometry(
            [task for task, row in planes.items() if row.is_rejected]
        )
        attempts = _build_attempt_rows(exam, subject, planes, search_tasks)
        exam_rows.append(ExamRows(exam, planes, attempts, biometry))
    return exam_rows


def _infer_search_tasks(clips: Sequence[ClipResult], tasks: Sequence[str]) -> dict[str | None, str]:
    """Return each operator's most attempted task in video, or else the department's."""
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for clip in clips:
        counts[clip.operator].update(attempt.task for attempt in clip.attempts)
    department_counts = sum(counts.values(), Counter({tasks[0]: 1}))
    return {name: (own or department_counts).most_common(1)[0][0] for name, own in counts.items()}


def _build_attempt_rows(
    exam: Exam,
    subject: str,
    planes: Mapping[str, PlaneRow],
    search_tasks: Mapping[str | None, str],
) -> list[AttemptRow]:
    """Return the attempts of `exam`. If it holds every plane, no further video is a failure."""
    rows = [
        AttemptRow(
            row.clip,
            exam.code,
            subject,
            task,
            AttemptKind.STILL,
            is_fit=row.status is PlaneStatus.PASS,
        )
        for task, row in planes.items()
        if row.clip and row.clip.is_still and row.status is not PlaneStatus.MISSING
    ]
    is_complete = all(row.status is not PlaneStatus.MISSING for row in planes.values())
    for clip in exam.clips:
        for attempt in clip.attempts:
            is_fit = attempt.chosen.positive if attempt.chosen else None
            rows.append(
                AttemptRow(
                    clip, exam.code, subject, attempt.task, AttemptKind.VIDEO, attempt, is_fit
                )
            )
        if clip.is_failed_search and not is_complete:
            task = search_tasks[clip.operator]
            rows.append(AttemptRow(clip, exam.code, subject, task, AttemptKind.NOTHING_FOUND))
    return rows
