"""Grouping scored clips into exams."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from sonoskill.dicom_sr.reader import StructuredReport
from sonoskill.planes import PlaneImage
from sonoskill.pseudonyms import pseudonym
from sonoskill.record import ScanRecord, merge_records
from sonoskill_models.assessment.clip_result import ClipResult

_CODE_DIGIT_COUNT = 12


class Exam(NamedTuple):
    """One patient's visit."""

    code: str
    """Stands for the exam in every report. It does not change when the archive moves."""
    clips: list[ClipResult]
    record: ScanRecord

    @classmethod
    def from_clips(cls, code: str, clips: Sequence[ClipResult]) -> Self:
        """Return the exam `code`, whose record is merged from those of `clips`."""
        return cls(code, list(clips), merge_records([(clip.code, clip) for clip in clips]))

    @property
    def is_grouped(self) -> bool:
        """Whether a study or a subject identifies the exam. If not, it is a single clip."""
        return bool(self.clips[0].study or self.clips[0].subject)

    @property
    def reported_mm(self) -> dict[str, float]:
        """The operator's own measurements, by task."""
        return {task: mm for clip in self.clips for task, mm in clip.reported_mm.items()}

    def find_clip(self, image: PlaneImage) -> ClipResult:
        """Return the clip that holds `image`, which must be one of the record's images."""
        if image.clip:
            return next(clip for clip in self.clips if clip.code == image.clip)
        return next(clip for clip in self.clips if image in clip.list_images())


def group_exams(clips: Iterable[ClipResult], pseudonym_key: bytes) -> list[Exam]:
    """Return the exams of the readable `clips`, in order of first appearance."""
    clips_by_identity = defaultdict(list)
    for clip in clips:
        if not clip.error:
            clips_by_identity[ascii((clip.simulated, _identify_exam(clip)))].append(clip)
    return [
        Exam.from_clips(f"e{pseudonym(identity, pseudonym_key)[:_CODE_DIGIT_COUNT]}", group)
        for identity, group in clips_by_identity.items()
    ]


def attach_structured_reports(
    clips: Sequence[ClipResult], reports: Iterable[StructuredReport], pseudonym_key: bytes
) -> None:
    """Give `clips` the sizes and the menstrual age that they lack, from their study's `reports`.

    The latest report wins. A report that sonoskill wrote is ignored, and so is one whose study has
    images of several patients.
    """
    clips_by_study = defaultdict(list)
    for clip in clips:
        clips_by_study[clip.study].append(clip)
    for report in sorted(reports, key=lambda report: report.timestamp, reverse=True):
        study_clips = clips_by_study[pseudonym(report.study_uid, pseudonym_key)]
        if report.is_from_sonoskill or len({clip.subject for clip in study_clips}) > 1:
            continue
        for clip in study_clips:
            clip.reported_mm = report.sizes_mm | clip.reported_mm
            clip.gestational_age_weeks = clip.gestational_age_weeks or report.gestational_age_weeks


def _identify_exam(clip: ClipResult) -> tuple[str | None, ...]:
    """Return the DICOM study of `clip`, or else its subject and date, or else its path.

    A subject and date from the roster take precedence over the study.
    """
    if clip.study and not (clip.has_roster_subject and clip.date):
        return "study", clip.study, clip.subject
    return ("visit", clip.subject, str(clip.date)) if clip.subject else ("clip", clip.path)
