"""A table of results, for an HTML page and for a CSV file."""

import math
from dataclasses import dataclass
from pathlib import Path

from sonoskill.csv_io import write_rows

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: list[str]
    rows: list[list[Cell]]

    def to_records(self) -> list[dict[str, Cell]]:
        """Return a dictionary for each row, as `pandas.DataFrame` accepts them."""
        return [dict(zip(self.columns, map(_round_cell, row), strict=True)) for row in self.rows]

    def write_csv(self, output_directory: Path) -> None:
        """Write `<name>.csv` in `output_directory`, with the byte order mark that Excel needs."""
        path = output_directory / f"{self.name}.csv"
        with path.open("w", encoding="utf-8-sig", errors="backslashreplace") as file:
            write_rows(file, [self.columns, *([*map(_round_cell, row)] for row in self.rows)])


def format_cell(cell: Cell) -> str:
    """Return `cell` as text: a float with three decimals, and None or NaN as a dash."""
    cell = _round_cell(cell)
    return "–" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell)


def _round_cell(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return None if math.isnan(cell) else float(f"{cell:.6g}")
    return cell
