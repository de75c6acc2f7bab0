"""The default format: a summary in plain text."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sonoskill.biometry import Biometry, Estimate
from sonoskill.clips import Clip
from sonoskill.criteria import Criterion
from sonoskill.messages import Attempt, FrameState, Hint, Score
from sonoskill.record import ScanRecord
from sonoskill_clients.cli.formats.base import RecordWriter
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.exams import Exam
from sonoskill_models.assessment.image_feedback import IMAGE_FEEDBACK, describe_view


@dataclass
class TableWriter(RecordWriter[Score]):
    """Its detail is the score of the clip's last frame."""

    _lines: list[str] = field(default_factory=list)

    def _record_clip(self, path: str, clip: Clip) -> tuple[ScanRecord, Score]:
        last_scores: deque[Score] = deque(maxlen=1)
        return self._build_record(clip, last_scores.append), last_scores[0]

    def _write_clip(self, result: ClipResult, detail: Score) -> None:
        body = [*self._describe_clip(result, detail), *_describe_biometry(result.biometry)]
        self._append_section(_format_clip_heading(result), body)

    def _write_exam(self, argument: str, exam: Exam, details: Sequence[Score]) -> None:
        for clip, last_score in zip(exam.clips, details, strict=True):
            self._append_section(_format_clip_heading(clip), self._describe_clip(clip, last_score))
        record, body = exam.record, []
        for task, plane in record.planes.items():
            image = plane.best_image
            parts = [plane.status, *([f"{plane.size_mm:.1f} mm"] if plane.size_mm else [])]
            reasons = _list_faults(image.failure_reasons) if image else []
            body.append(self._format_row(task, ", ".join([*parts, *reasons])))
        body += _describe_biometry(record.biometry)
        if record.other_views:
            body.append(f"Other views: {', '.join(map(describe_view, record.other_views))}")
        self._append_section(f"{argument} (exam {exam.code}, {len(exam.clips)} clips)", body)

    def finish(self) -> None:
        self.file.writelines(f"{line}\n" for line in self._lines)

    def _append_section(self, heading: str, body: Sequence[str]) -> None:
        self._lines += [heading, *(f"  {line}".rstrip() for line in body)]

    def _format_row(self, task: str, text: str) -> str:
        return f"{task.upper():<{max(map(len, self.models.manifest.tasks)) + 2}}{text}"

    def _describe_clip(self, record: ScanRecord, last_score: Score) -> list[str]:
        lines = []
        for attempt in record.attempts:
            lines.append(self._format_row(attempt.task, _describe_attempt(attempt)))
            lines.append(self._format_row("", attempt.debrief))
        for still in record.stills:
            parts = [str(last_score.tasks[still.task]), *_list_faults(still.failed_criteria)]
            lines.append(self._format_row(still.task, "; ".join(parts)))
        if lines or not record.is_still:
            return lines or ["no attempt at a plane"]
        if last_score.state is FrameState.NO_SIGNAL:
            return ["no ultrasound picture"]
        tasks = self.models.manifest.tasks
        anatomy = " or ".join((spec.title or task).lower() for task, spec in tasks.items())
        views = (f"other view: {describe_view(view)}" for view in record.other_views)
        return ["; ".join([f"no {anatomy} in view", *views])]


def _format_clip_heading(result: ClipResult) -> str:
    count = result.frame_count
    return f"{result.path} ({count} frame{'s' * (count > 1)}{', simulated' * result.simulated})"


def _list_faults(reasons: Iterable[Criterion | Hint]) -> list[str]:
    return [IMAGE_FEEDBACK[reason].fault.lower() for reason in reasons]


def _describe_attempt(attempt: Attempt) -> str:
    skill = attempt.skill
    pos, acc = ("–" if value is None else f"{value:.2f}" for value in (skill.pos, skill.acc))
    arrival = f"after {attempt.time_to_plane_s:.1f} s" if attempt.reached else "not reached"
    return (
        f"{attempt.start:6.1f} to {attempt.end:5.1f} s  plane {arrival:<13}"
        f" score {attempt.score:.2f}  pos {pos}  acc {acc:<4}  {attempt.measurement or ''}"
    )


def _describe_biometry(biometry: Biometry) -> Iterator[str]:
    for name in ("bpd", "ofd"):
        if size := biometry.sizes_mm.get(name):
            yield f"{name.upper()} {_format_estimate(size, ' mm', 1)}"
    for task in biometry.disagreeing:
        yield f"{task.upper()} repeats disagree, as twins might"
    for task, age in biometry.ages_weeks.items():
        yield f"Age by {task.upper()} {_format_estimate(age, ' weeks', 1)}, {age.formula}"
    for task, centile in biometry.centiles.items():
        yield f"{task.upper()} centile {_format_estimate(centile, '', 0)}, {centile.formula}"
    if weight := biometry.weight_g:
        yield f"Weight {_format_estimate(weight, ' g', 0)}, {weight.formula}"


def _format_estimate(estimate: Estimate, unit: str, digits: int) -> str:
    interval = " to ".join(f"{end:.{digits}f}" for end in estimate.interval or ())
    return f"{estimate.value:.{digits}f}{unit}" + f" ({interval})" * bool(interval)
