"""Reading CSV as spreadsheets save it, and writing CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from sonoskill.errors import InputError

_MAX_TITLE_LINES = 50
_MAX_LINE_LENGTH = 2**17
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class CsvHeader(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    """Normalised by `normalise_column_name`."""


def normalise_column_name(name: str) -> str:
    """Convert `name` to lower case, and remove everything but its letters."""
    return re.sub("[^a-z]", "", name.lower())


def read_lines(file: TextIO) -> Iterator[str]:
    """Yield the remaining lines of `file`. Raises `InputError` at a line over the length limit."""
    while line := file.readline(_MAX_LINE_LENGTH):
        if len(line) == _MAX_LINE_LENGTH:
            raise InputError(f"a line is over {_MAX_LINE_LENGTH} characters: this is not a table")
        yield line


def find_header(file: TextIO, marker: str) -> CsvHeader | None:
    """Read `file` past any title, to the first line with a column that starts with `marker`."""
    for line, text in zip(range(1, _MAX_TITLE_LINES), read_lines(file), strict=False):
        if "\0" in text:  # UTF-16, or not text at all.
            return None
        delimiter = max(",;\t|", key=text.count)
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        names = [normalise_column_name(cell) for cell in cells]
        if sum(map(bool, names)) > 1 and any(
            name.startswith(normalise_column_name(marker)) for name in names
        ):
            return CsvHeader(line, delimiter, names)
    return None


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    csv.writer(file, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)


def _escape_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = " ".join(cell.splitlines())
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
