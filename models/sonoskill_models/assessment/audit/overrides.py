"""`overrides.csv`: the reviewer's verdicts, which replace the model's."""

import csv
from pathlib import Path

from sonoskill.csv_io import find_header, read_lines
from sonoskill.errors import InputError
from sonoskill.planes import PlaneStatus

FILE_NAME = "overrides.csv"
COLUMNS = ("exam", "task", "status")

type Overrides = dict[tuple[str, str], PlaneStatus]
"""By exam code and task."""


def read_overrides(private_directory: Path) -> Overrides:
    """Read the overrides in `private_directory`, creating an empty file if there is none.

    A row with no status is skipped. Any other invalid row is an `InputError` with its line.
    """
    path = private_directory / FILE_NAME
    if not path.exists():
        path.write_text(",".join(COLUMNS) + "\n", encoding="utf-8")
    try:
        return _parse_file(path)
    except (InputError, UnicodeError, csv.Error) as error:
        message = "save it as UTF-8 CSV" if isinstance(error, UnicodeError) else error
        raise InputError(f"{path}: {message}") from error


def _parse_file(path: Path) -> Overrides:
    overrides: Overrides = {}
    with path.open(encoding="utf-8-sig", newline="") as text:
        header = find_header(text, "status")
        if header is None or any(header.names.count(column) != 1 for column in COLUMNS):
            raise InputError(f"found no header with the columns {', '.join(COLUMNS)}")
        reader = csv.reader(read_lines(text), delimiter=header.delimiter, skipinitialspace=True)
        for row in reader:
            cells, line = dict(zip(header.names, row, strict=False)), header.line + reader.line_num
            exam, task, status = (cells.get(column, "").strip().lower() for column in COLUMNS)
            if not status:
                continue
            if status not in PlaneStatus:
                raise InputError(f"line {line}: status must be one of {', '.join(PlaneStatus)}")
            if overrides.setdefault((exam, task), PlaneStatus(status)) != status:
                raise InputError(f"line {line} disagrees with an earlier line about its exam")
    return overrides
