"""The interface of an output writer, and the grouping of clips into exams."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TextIO

from sonoskill.clips import Clip, find_structured_reports
from sonoskill.dicom_sr.reader import StructuredReport, read_structured_report
from sonoskill.errors import InputError
from sonoskill.messages import Attempt, Score
from sonoskill.pseudonyms import find_pseudonym_key
from sonoskill.record import ScanRecord
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.exams import Exam, attach_structured_reports, group_exams
from sonoskill_models.batch import ProgressCallback, create_record_builder, generate_clip_results
from sonoskill_models.inference.models import Models


@dataclass
class OutputWriter(ABC):
    """For each PATH argument, call `add_clip` or `add_failure` for its clips, then `end_path`."""

    file: TextIO
    models: Models
    thread_count: int | None
    on_frame: ProgressCallback
    is_streaming: ClassVar[bool] = False
    """Whether it prints while a clip is being scored."""

    @abstractmethod
    def add_clip(self, path: str, clip: Clip) -> None:
        """Score `clip`, which was opened from `path`."""

    def add_failure(self, path: str, message: str) -> None:
        """Note an unreadable clip. The caller has already printed `message` to standard error."""
        return

    def end_path(self, argument: str, *, is_one_exam: bool) -> None:
        """End the clips of the PATH `argument`. With `is_one_exam`, they are all one patient's."""
        return

    def finish(self) -> None:
        """Write whatever is still buffered."""
        self.file.flush()

    def _score_clip(self, clip: Clip) -> Iterator[Score | Attempt]:
        results = generate_clip_results(
            clip, self.models, threads=self.thread_count, progress=self.on_frame
        )
        return (item if isinstance(item, Attempt) else item.score for item in results)


@dataclass
class RecordWriter[Detail](OutputWriter):
    """Writes one entry for each exam of several clips, and one for each other clip.

    `Detail` is what the format needs of a clip besides its record.
    """

    def __post_init__(self) -> None:
        self._results: list[ClipResult] = []
        self._details: dict[str, Detail] = {}

    @abstractmethod
    def _record_clip(self, path: str, clip: Clip) -> tuple[ScanRecord, Detail]:
        """Score `clip`, and return its record and its detail."""

    @abstractmethod
    def _write_clip(self, result: ClipResult, detail: Detail) -> None:
        """Add the entry of a clip that is not part of an exam."""

    @abstractmethod
    def _write_exam(self, argument: str, exam: Exam, details: Sequence[Detail]) -> None:
        """Add the entry of `exam`, found under the PATH `argument`, with its clips' `details`."""

    def _write_failure(self, result: ClipResult) -> None:
        """Add the entry of an unreadable clip, if the format has one."""

    def add_clip(self, path: str, clip: Clip) -> None:
        record, self._details[path] = self._record_clip(path, clip)
        self._append_result(path, ClipResult(**dict(record), study=clip.study))

    def add_failure(self, path: str, message: str) -> None:
        self._append_result(path, ClipResult(error=message))

    def _append_result(self, path: str, result: ClipResult) -> None:
        result.set_path(Path(path), path)
        self._results.append(result)

    def end_path(self, argument: str, *, is_one_exam: bool) -> None:
        exams = self._group_results(Path(argument), is_one_exam=is_one_exam)
        exams_by_path = {clip.path: exam for exam in exams for clip in exam.clips}
        for result in self._results:
            if result.error:
                self._write_failure(result)
            elif not (exam := exams_by_path.get(result.path)):
                self._write_clip(result, self._details[result.path])
            elif result is exam.clips[0]:
                self._write_exam(argument, exam, [self._details[c.path] for c in exam.clips])
        self._results, self._details = [], {}

    def _group_results(self, argument: Path, *, is_one_exam: bool) -> list[Exam]:
        """Return the exams of several clips. A guess at one would pool two fetuses' sizes."""
        key = find_pseudonym_key(argument)
        results = [result for result in self._results if not result.error]
        is_container = any(Path(result.path) != argument for result in results)
        if is_container and any(result.study for result in results):
            root = argument if argument.is_dir() else argument.parent
            attach_structured_reports(results, _read_structured_reports(root), key)
        if is_one_exam and results:
            if len({result.subject for result in results} - {None}) > 1:
                raise InputError(f"--exam: {argument} holds clips of more than one subject")
            exams = [Exam.from_clips(group_exams(results, key)[0].code, results)]
        else:
            exams = group_exams([result for result in results if result.study], key)
        return [exam for exam in exams if len(exam.clips) > 1]

    def _build_record(self, clip: Clip, on_score: Callable[[Score], object]) -> ScanRecord:
        """Score `clip`, calling `on_score` for each frame, and return its record."""
        builder = create_record_builder(clip, self.models)
        for message in self._score_clip(clip):
            builder.add_message(message)
            if isinstance(message, Score):
                on_score(message)
        return builder.record


def _read_structured_reports(root: Path) -> Iterator[StructuredReport]:
    """Yield the readable reports below `root`. Only their gestational age is used here."""
    for path in find_structured_reports(root):
        with suppress(InputError):
            yield read_structured_report(path)
