"""The formats that write one document at the end: JSON, HTML and a DICOM structured report."""

import datetime
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydicom import Dataset

from sonoskill.clips import Clip
from sonoskill.dicom_sr.writer import encode_structured_report, read_source_header
from sonoskill.errors import InputError
from sonoskill.record import ScanRecord
from sonoskill_clients.cli.formats.base import RecordWriter
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.exams import Exam
from sonoskill_models.assessment.reports.scan_report import (
    ScanReport,
    build_scan_report,
    merge_scan_reports,
    render_scan_reports,
)

type _JsonObject = dict[str, Any]

_CLIP_ONLY_FIELDS = ClipResult.model_fields.keys() - ScanRecord.model_fields.keys()


@dataclass
class JsonWriter(RecordWriter[list[_JsonObject]]):
    _entries: list[_JsonObject] = field(default_factory=list)

    def _record_clip(self, path: str, clip: Clip) -> tuple[ScanRecord, list[_JsonObject]]:
        frames: list[_JsonObject] = []
        record = self._build_record(clip, lambda s: frames.append(s.model_dump(mode="json")))
        return record, frames

    def _write_clip(self, result: ClipResult, detail: list[_JsonObject]) -> None:
        record = result.model_dump(mode="json", exclude=_CLIP_ONLY_FIELDS)
        self._entries.append({"clip": result.path, **record, "frames": detail})

    def _write_exam(self, argument: str, exam: Exam, details: Sequence[list[_JsonObject]]) -> None:
        frames = [
            frame | {"clip": clip.path}
            for clip, clip_frames in zip(exam.clips, details, strict=True)
            for frame in clip_frames
        ]
        paths = {clip.code: clip.path for clip in exam.clips}
        record = exam.record.model_dump(mode="json")
        self._entries.append(
            {"clip": argument, "exam": exam.code, "clips": paths, **record, "frames": frames}
        )

    def _write_failure(self, result: ClipResult) -> None:
        self._entries.append({"clip": result.path, "error": result.error})

    def finish(self) -> None:
        print(json.dumps(self._entries), file=self.file)


@dataclass
class HtmlWriter(RecordWriter[ScanReport]):
    """A path may hold a patient's name, so the page has codes, and standard error their paths."""

    _reports: list[ScanReport] = field(default_factory=list)
    _legend: list[str] = field(default_factory=list)

    def _record_clip(self, path: str, clip: Clip) -> tuple[ScanRecord, ScanReport]:
        report = build_scan_report(
            clip, self.models, thread_count=self.thread_count, on_frame=self.on_frame
        )
        return report.record, report

    def _write_clip(self, result: ClipResult, detail: ScanReport) -> None:
        self._append_report(replace(detail, record=result), "Clip", result.code, result.path)

    def _write_exam(self, argument: str, exam: Exam, details: Sequence[ScanReport]) -> None:
        self._append_report(merge_scan_reports(exam.record, details), "Exam", exam.code, argument)
        self._legend += [f"  {clip.code} is {clip.path}" for clip in exam.clips]

    def _write_failure(self, result: ClipResult) -> None:
        self._write_clip(result, ScanReport(result, [], error=result.error))

    def _append_report(self, report: ScanReport, kind: str, code: str, path: str) -> None:
        report.label = f"{kind} {len(self._reports) + 1} · {code}"
        self._reports.append(report)
        self._legend.append(f"{report.label} is {path}")

    def finish(self) -> None:
        print(render_scan_reports(self._reports, self.models.bundle), file=self.file)
        print(*self._legend, sep="\n", file=sys.stderr)


@dataclass
class StructuredReportWriter(RecordWriter[Dataset]):
    """Writes one report for all clips, which must be of one study and must all be readable."""

    _clips: list[ClipResult] = field(default_factory=list)
    _headers: list[Dataset] = field(default_factory=list)

    def _record_clip(self, path: str, clip: Clip) -> tuple[ScanRecord, Dataset]:
        header = read_source_header(Path(path))
        return self._build_record(clip, lambda _: None), header

    def _write_clip(self, result: ClipResult, detail: Dataset) -> None:
        self._clips.append(result)
        self._headers.append(detail)

    def _write_exam(self, argument: str, exam: Exam, details: Sequence[Dataset]) -> None:
        self._clips += exam.clips
        self._headers += details

    def _write_failure(self, result: ClipResult) -> None:
        raise InputError("no structured report was written, because a clip could not be used")

    def finish(self) -> None:
        record = Exam.from_clips("", self._clips).record
        report = encode_structured_report(record, self._headers, datetime.datetime.now())
        self.file.buffer.write(report)
