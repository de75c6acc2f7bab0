"""The steps of an audit, from an archive's directory to its reports."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sonoskill.clips import find_clips, find_structured_reports, list_skipped_files
from sonoskill.dicom_sr.reader import StructuredReport, read_structured_report
from sonoskill.errors import InputError
from sonoskill.pseudonyms import clip_code, find_pseudonym_key
from sonoskill_models.assessment.audit.identities import unify_operator_names
from sonoskill_models.assessment.audit.jobs import AuditJob
from sonoskill_models.assessment.audit.overrides import read_overrides
from sonoskill_models.assessment.audit.periods import Period
from sonoskill_models.assessment.audit.report import write_reports
from sonoskill_models.assessment.audit.result_cache import ResultCache
from sonoskill_models.assessment.audit.review_page import write_review_page
from sonoskill_models.assessment.audit.roster import Roster
from sonoskill_models.assessment.audit.rows import build_rows
from sonoskill_models.assessment.audit.summary import AuditSummary
from sonoskill_models.assessment.audit.workers import JobResults
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.assessment.exams import Exam, attach_structured_reports, group_exams
from sonoskill_models.assessment.learning_curve import CompetenceCriteria
from sonoskill_models.assessment.reports.table import Cell, Table
from sonoskill_models.inference.bundle import Bundle

_MAX_ROSTER_WARNINGS = 5

log = logging.getLogger(__name__)


class ArchiveAudit:
    """Call `score_clips`, and then `write_outputs`."""

    def __init__(
        self, archive: Path, roster_file: Path | None, bundle: Bundle, output_directory: Path
    ) -> None:
        """Check every input before any scoring. An invalid one is an `InputError`."""
        self._root, self._bundle = archive.resolve(), bundle
        self._output_directory = output = output_directory.resolve()
        self.private_directory = output.with_name(f"{output.name}-private")
        self._roster = Roster(roster_file, bundle.manifest.tasks)
        self._clip_paths = [path for path in find_clips(self._root) if not self._is_output(path)]
        if not self._clip_paths:
            raise InputError(f"{archive} holds no clips")
        self.pseudonym_key = find_pseudonym_key(self._root)
        self._cache = ResultCache(self.private_directory, bundle.identity, self.pseudonym_key)
        self._overrides = read_overrides(self.private_directory)
        self._results: dict[Path, ClipResult] = {}
        self.skipped_files: dict[Path, str] = {}
        """The reason why each file that is not a clip was left out."""

    def score_clips(self, run_jobs: Callable[[Sequence[AuditJob]], JobResults]) -> None:
        """Load the cached results, and pass the remaining jobs to `run_jobs`."""
        pending_jobs = []
        for path in self._clip_paths:
            job = AuditJob(path, self._roster.get_task(self._get_relative_path(path)))
            if result := self._cache.load_result(job):
                self._results[path] = result
            else:
                pending_jobs.append(job)
        if self._results:
            counts = len(self._results), len(self._clip_paths)
            log.info("resuming: %d of %d clips are already scored", *counts)
        for job, result in run_jobs(pending_jobs):
            self._cache.store_result(job, result)
            self._results[job.path] = result
            if result.error:
                log.warning("cannot read %s: %s", job.path, result.error)
        self._cache.remove_stale_entries()

    def write_outputs(self, period: Period, pass_mark: CompetenceCriteria) -> AuditSummary:
        """Write the shareable and the private reports on the exams in `period`."""
        skipped_files = list_skipped_files(self._root, self._clip_paths)
        self.skipped_files = {path: why for path, why in skipped_files if not self._is_output(path)}
        clips, tasks = self._resolve_clips(), list(self._bundle.manifest.tasks)
        exams = group_exams(clips, self.pseudonym_key)
        verdict_keys = {(exam.code, task) for exam in exams for task in tasks}
        if unused_count := len(self._overrides.keys() - verdict_keys):
            log.warning("%d of the overrides match no exam and task of this archive", unused_count)
        summary = AuditSummary(clips, build_rows(exams, tasks, self._overrides), tasks, period)
        skipped_counts = Counter(self.skipped_files.values())
        write_reports(summary, skipped_counts, self._bundle, pass_mark, self._output_directory)
        titles = self._bundle.manifest.titles
        write_review_page(summary.exams, self._overrides, titles, self.private_directory)
        self._build_path_table(clips, exams).write_csv(self.private_directory)
        return summary

    def _resolve_clips(self) -> list[ClipResult]:
        """Return the results in path order, with the structured reports and the roster applied."""
        results = [self._results.pop(path) for path in self._clip_paths]
        for path, result in zip(self._clip_paths, results, strict=True):
            result.set_path(path, self._get_relative_path(path))
        attach_structured_reports(results, self._read_structured_reports(), self.pseudonym_key)
        for index, result in enumerate(results):
            results[index] = self._roster.apply_fields(result.path, result)
        unused_lines = self._roster.list_unused_lines()
        for line in unused_lines[:_MAX_ROSTER_WARNINGS]:
            message = "the roster's line %d matches no clip: paths start inside %s"
            log.warning(message, line, self._root)
        if len(unused_lines) > _MAX_ROSTER_WARNINGS:
            log.warning("in all, %d of the roster's lines match no clip", len(unused_lines))
        unify_operator_names(results)
        return results

    def _read_structured_reports(self) -> Iterator[StructuredReport]:
        for path in find_structured_reports(self._root):
            try:
                yield read_structured_report(path)
                self.skipped_files.pop(path, None)
            except InputError as error:
                log.warning("cannot read %s: %s", path, error)
                self.skipped_files[path] = str(error)

    def _build_path_table(self, clips: Sequence[ClipResult], exams: Sequence[Exam]) -> Table:
        """Return `clips.csv`. Its `previous_clip` is the code that earlier releases gave."""
        exam_codes = {clip.path: exam.code for exam in exams for clip in exam.clips}
        rows: list[list[Cell]] = [
            [
                *(clip.code, clip.path, clip.error, exam_codes.get(clip.path)),
                clip_code(clip.path, self.pseudonym_key),
            ]
            for clip in clips
        ]
        for path, reason in self.skipped_files.items():
            rows.append([None, self._get_relative_path(path), reason, None, None])
        columns = ["clip", "path", "left_out_because", "exam", "previous_clip"]
        return Table("clips", "Clips", columns, rows)

    def _get_relative_path(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _is_output(self, path: Path) -> bool:
        """Return whether `path` is in this audit's own directories, if they are in the archive."""
        directories = (self._output_directory, self.private_directory)
        return any(path.is_relative_to(d) and not self._root.is_relative_to(d) for d in directories)
