"""The roster: a CSV file with the operator, subject, date and measurements of each clip."""

import csv
import logging
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from sonoskill.clips import ClipMetadata
from sonoskill.clips.metadata import normalise_text
from sonoskill.csv_io import find_header, read_lines
from sonoskill.errors import InputError
from sonoskill_models.assessment.audit.roster_cells import DateParser, parse_size_mm, parse_task
from sonoskill_models.assessment.clip_result import ClipResult
from sonoskill_models.inference.manifest import TaskSpec

_COLUMN_ALIASES = {
    "path": ("path", "clip", "file", "filename", "folder", "directory"),
    "operator": ("operator", "operatorname", "operatorid"),
    "years_of_experience": ("yearsofexperience", "years", "experience"),
    "subject": ("subject", "subjectid", "patient", "patientid"),
    "date": ("date", "scandate", "studydate", "examdate"),
    "task": ("task", "plane"),
    "scanner": ("scanner", "machine"),
    "gestational_age_weeks": ("gestationalageweeks", "gestationalage", "gaweeks", "ga"),
    "reported_mm": ("reportedmm",),
}
_COLUMNS = {alias: column for column, aliases in _COLUMN_ALIASES.items() for alias in aliases}
_DECIMAL_COLUMNS = ("years_of_experience", "gestational_age_weeks")
_METADATA_COLUMNS = ("operator", "subject", *_DECIMAL_COLUMNS)

log = logging.getLogger(__name__)


class Roster:
    """A row's `path` is a clip or a directory. A row without one gives an operator's years."""

    def __init__(self, file: Path | None, tasks: Mapping[str, TaskSpec]) -> None:
        """Read `file` for a bundle with `tasks`. An `InputError` names the line at fault."""
        self._tasks = tasks
        self._fields_by_path: dict[PurePosixPath, dict[str, Any]] = {}
        self._years_by_operator: dict[str, float] = {}
        self._unused_lines: dict[PurePosixPath, int] = {}
        try:
            if file:
                self._load_rows(self._read_rows(file))
        except (InputError, UnicodeError, csv.Error) as error:
            message = "save it as UTF-8 CSV" if isinstance(error, UnicodeError) else error
            raise InputError(f"{file}: {message}") from error

    def apply_fields(self, relative_path: str, result: ClipResult) -> ClipResult:
        """Return `result` with the roster's fields for `relative_path` in place of its own."""
        for fields in self._find_rows(relative_path):
            updates = {name: value for name, value in fields.items() if name != "task"}
            if fields.get("operator", result.operator) != result.operator:
                updates.setdefault("years_of_experience", None)
            updates["reported_mm"] = result.reported_mm | fields["reported_mm"]
            updates["has_roster_subject"] = result.has_roster_subject or "subject" in fields
            result = result.model_copy(update=updates)
        years = self._years_by_operator.get((result.operator or "").casefold())
        return result if years is None else result.model_copy(update={"years_of_experience": years})

    def get_task(self, relative_path: str) -> str | None:
        """Return the task of the most specific row that covers `relative_path` and names one."""
        tasks = [fields["task"] for fields in self._find_rows(relative_path) if "task" in fields]
        return tasks[-1] if tasks else None

    def list_unused_lines(self) -> list[int]:
        """Return the line numbers of the rows whose path has matched no clip so far."""
        return list(self._unused_lines.values())

    def _find_rows(self, relative_path: str) -> list[dict[str, Any]]:
        """Return the rows that cover `relative_path`, from the outermost directory inwards."""
        path = _normalise_path(relative_path)
        prefixes = [p for p in (*reversed(path.parents), path) if p in self._fields_by_path]
        for prefix in prefixes:
            self._unused_lines.pop(prefix, None)
        return [self._fields_by_path[prefix] for prefix in prefixes]

    def _read_rows(self, file: Path) -> dict[int, dict[str, str]]:
        """Return each row's non-empty cells by column, by line number."""
        with file.open(encoding="utf-8-sig", newline="") as text:
            header = find_header(text, "operator")
            columns = [self._resolve_column(name) for name in header.names] if header else []
            if header is None or "operator" not in columns:
                raise InputError("found no header with the columns 'path' and 'operator'")
            stems = [re.sub("_[mc]m$", "", column) for column in columns if column]
            if duplicates := [stem for stem in stems if stems.count(stem) > 1]:
                raise InputError(f"two columns give the {duplicates[0]}")
            for number, (name, column) in enumerate(zip(header.names, columns, strict=True), 1):
                if name and not column:
                    log.warning("the roster's column %d is not one that is read", number)
            reader = csv.reader(read_lines(text), delimiter=header.delimiter, skipinitialspace=True)
            rows = {}
            for row in reader:
                line = header.line + reader.line_num
                if any(cell.strip() for cell in row[len(columns) :]):
                    raise InputError(f"line {line} has more than {len(columns)} cells")
                rows[line] = {
                    column: cell.strip() if column == "path" else str(normalise_text(cell))
                    for column, cell in zip(columns, row, strict=False)
                    if column and normalise_text(cell)
                }
            return rows

    def _resolve_column(self, heading: str) -> str | None:
        """Return the column for `heading`. A size's column is its task and unit, like `hc_mm`."""
        match = re.fullmatch("(?:reported)?(.+?)(?:reported)?([mc]m)?", heading)
        if match and match[1] in self._tasks:
            return f"{match[1]}_{match[2] or 'mm'}"
        return _COLUMNS.get(heading)

    def _load_rows(self, rows: Mapping[int, dict[str, str]]) -> None:
        dates = DateParser(cells.get("date", "") for cells in rows.values())
        for line, cells in rows.items():
            try:
                fields = self._parse_cells(cells, dates)
            except InputError as error:
                raise InputError(f"line {line}: {error}") from error
            if "path" in cells:
                path = _normalise_path(cells["path"])
                if self._fields_by_path.setdefault(path, fields) != fields:
                    raise InputError(f"line {line} disagrees with an earlier line about its path")
                self._unused_lines[path] = line
            elif fields.keys() >= {"operator", "years_of_experience"}:
                years = fields["years_of_experience"]
                self._years_by_operator[fields["operator"].casefold()] = years

    def _parse_cells(self, cells: Mapping[str, str], dates: DateParser) -> dict[str, Any]:
        metadata = {
            column: cell.replace(",", ".") if column in _DECIMAL_COLUMNS else cell
            for column, cell in cells.items()
            if column in _METADATA_COLUMNS
        }
        fields = ClipMetadata.parse(metadata).model_dump(exclude_unset=True)
        if "scanner" in cells:
            fields["scanner"] = cells["scanner"]
        if "date" in cells:
            fields["date"] = dates.parse_date(cells["date"])
        if "task" in cells:
            fields["task"] = parse_task(cells["task"], self._tasks)
        fields["reported_mm"] = {
            task: parse_size_mm(cells[f"{task}_{unit}"], task, unit)
            for task in self._tasks
            for unit in ("mm", "cm")
            if f"{task}_{unit}" in cells
        }
        if "reported_mm" in cells:
            if not (task := fields.get("task")):
                raise InputError("reported_mm needs a task in the same row")
            fields["reported_mm"][task] = parse_size_mm(cells["reported_mm"], task, "mm")
        return fields


def _normalise_path(path: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/"))
