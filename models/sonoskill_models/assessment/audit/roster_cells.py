"""Parsers for a roster's dates, sizes and task names, as spreadsheets save them."""

import datetime
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from sonoskill.errors import InputError
from sonoskill_models.inference.manifest import TaskSpec

_NUMERIC_DATE = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4})")
_TIME_SUFFIX = re.compile(r"[ T]\d\d?:\d\d.*")
_UNAMBIGUOUS_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_MIN_YEAR = 1970
_MM_PER_UNIT = {"mm": 1, "cm": 10}
_SIZE_RANGES_MM = {"hc": (50, 420), "ac": (45, 450), "fl": (10, 100)}
"""Each range spans a factor of at most 10, so that a value in the other unit falls outside it."""


class DateParser:
    """Parses a column of dates. The whole column decides between day-first and month-first."""

    def __init__(self, cells: Iterable[str]) -> None:
        matches = [match for cell in cells if (match := _match_numeric_date(cell))]
        self._is_day_first = any(int(match[1]) > 12 for match in matches)
        self._is_month_first = any(int(match[3]) > 12 for match in matches)

    def parse_date(self, cell: str) -> datetime.date:
        """Return the date in `cell`. An invalid or ambiguous one is an `InputError`."""
        if match := _match_numeric_date(cell):
            first, second, year = int(match[1]), int(match[3]), int(match[4])
            if self._is_day_first != self._is_month_first:
                is_day_first = self._is_day_first
            elif first == second or (match[2] == "." and not self._is_month_first):
                is_day_first = True
            else:
                raise InputError(
                    "date: the column does not show whether the day or the month comes first;"
                    " write year-month-day, like 2026-03-31"
                )
            cell = f"{year}-{second}-{first}" if is_day_first else f"{year}-{first}-{second}"
        for date_format in _UNAMBIGUOUS_DATE_FORMATS:
            with suppress(ValueError):
                date = datetime.datetime.strptime(_TIME_SUFFIX.sub("", cell), date_format).date()
                if date.year >= _MIN_YEAR:
                    return date
        raise InputError("date: write a valid date as year-month-day, like 2026-03-31")


def _match_numeric_date(cell: str) -> re.Match[str] | None:
    return _NUMERIC_DATE.fullmatch(_TIME_SUFFIX.sub("", cell))


def parse_size_mm(cell: str, task: str, column_unit: str) -> float:
    """Return the measurement of `task` in `cell`, whose own unit wins over `column_unit`.

    Text that is no number, or a size outside the range of fetal sizes, is an `InputError`.
    """
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?) ?(mm|cm)?", cell.lower())
    if not match:
        raise InputError(f"{task}_{column_unit}: expected a number such as 175.2, or an empty cell")
    size_mm = round(float(match[1].replace(",", ".")) * _MM_PER_UNIT[match[2] or column_unit], 4)
    min_mm, max_mm = _SIZE_RANGES_MM.get(task, (1, 500))
    if not min_mm <= size_mm <= max_mm:
        raise InputError(
            f"{task}_{column_unit}: the size is outside {min_mm} to {max_mm} mm;"
            f" name the column {task}_mm or {task}_cm, by its unit"
        )
    return size_mm


def parse_task(cell: str, tasks: Mapping[str, TaskSpec]) -> str:
    """Return the task whose name or title is `cell`. Any other text is an `InputError`."""
    for name, spec in tasks.items():
        if cell.casefold() in (name, (spec.title or name).casefold()):
            return name
    raise InputError(f"task: expected one of {', '.join(tasks)}, or an empty cell")
