"""`sensors.csv`, as the NGIMU software exports it and as spreadsheets save it again.

Errors reach shared reports, so they name the line and column and never quote the file.
"""

import csv
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.csv_io import CsvHeader, find_header, normalise_column_name, read_lines
from sonoskill.errors import InputError
from sonoskill.motion import Motion

FILE_NAME = "sensors.csv"
COLUMNS = ("Time (s)", "Gyroscope X (deg/s)", "Gyroscope Y (deg/s)", "Gyroscope Z (deg/s)")
HEADER = ",".join(COLUMNS) + "\n"

_MAX_BACKWARD_STEP_S = 0.5


def format_rows(rows: FloatArray) -> str:
    """Format (n, 4) `rows` of time in s and angular velocity in deg/s as CSV lines."""
    return "".join(f"{time_s:.6f},{x:.4f},{y:.4f},{z:.4f}\n" for time_s, x, y, z in rows.tolist())


def read_sensors(path: Path) -> Motion:
    """Read the `sensors.csv` at `path`. Raises `InputError` if it is malformed or ambiguous."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = np.frombuffer(array("d", _parse_values(file))).reshape(-1, 5)
    except (InputError, csv.Error) as error:
        raise InputError(f"{FILE_NAME}: {error}") from error
    rows = rows[np.isfinite(rows[:, 0])]
    if (backward_steps := np.flatnonzero(np.diff(rows[:, 0]) < -_MAX_BACKWARD_STEP_S)).size:
        raise InputError(
            f"{FILE_NAME}: line {rows[backward_steps[0] + 1, 4]:.0f}: time goes back by over"
            f" {_MAX_BACKWARD_STEP_S} s; the file must hold one recording, in time order"
        )
    return Motion.from_rows(rows[:, :4])


def _parse_values(file: TextIO) -> Iterator[float]:
    """Yield the time, x, y, z and line number of each row of `file`, as one flat sequence."""
    (header_line, delimiter, names), columns = _find_columns(file)
    # An interrupted recorder's last line lacks columns and the line terminator.
    complete_lines = (
        text
        for text in read_lines(file)
        if text[-1] in "\r\n" or text.count(delimiter) >= max(columns)
    )
    reader = csv.reader(complete_lines, delimiter=delimiter, skipinitialspace=True)
    has_point = has_comma = False
    for row in reader:
        line = header_line + reader.line_num
        cells = [row[column].strip() if column < len(row) else "" for column in columns]
        if not any(cells) or cells[0] == COLUMNS[0]:
            continue
        if any(row[len(names) :]):
            raise InputError(f"line {line} has more cells than the header; are commas decimal?")
        for name, column, cell in zip(COLUMNS, columns, cells, strict=True):
            has_point, has_comma = has_point or "." in cell, has_comma or "," in cell
            if has_point and has_comma:
                raise InputError(
                    f"line {line}, column {column + 1}: numbers mix points and commas;"
                    " save them without thousands separators"
                )
            try:
                yield float(cell.replace(",", ".").replace("−", "-"))
            except ValueError:
                raise InputError(
                    f"line {line}, column {column + 1}: {name} is not a number"
                ) from None
        yield line


def _find_columns(file: TextIO) -> tuple[CsvHeader, list[int]]:
    """Find the header of `file`, and the index of each of `COLUMNS` in it."""
    header = find_header(file, "Gyroscope X")
    if header is None:
        raise InputError(f"found no column '{COLUMNS[1]}'; save the NGIMU's export as UTF-8 CSV")
    for column in COLUMNS:
        if (count := header.names.count(normalise_column_name(column))) != 1:
            raise InputError(f"line {header.line} must have one column '{column}': it has {count}")
    return header, [header.names.index(normalise_column_name(name)) for name in COLUMNS]
