"""Operators' past scans, in SQLite. It holds numbers and pseudonyms, and no image or path."""

import sqlite3
from collections.abc import Container, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sonoskill.errors import InputError
from sonoskill.files import get_data_directory
from sonoskill.record import ScanRecord
from sonoskill_models.assessment.learning_curve import OperatorAttempts, Row, build_rows

FORMAT_VERSION = 1
_FILE_NAME = "history.sqlite3"
_BUSY_TIMEOUT_S = 5
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS scans (
        number INTEGER PRIMARY KEY, id TEXT UNIQUE, operator TEXT, simulated INTEGER, date TEXT
    );
    CREATE TABLE IF NOT EXISTS records (
        scan INTEGER PRIMARY KEY REFERENCES scans ON DELETE CASCADE, json TEXT
    );
    CREATE TABLE IF NOT EXISTS attempts (
        scan INTEGER REFERENCES scans ON DELETE CASCADE, place INTEGER,
        task TEXT, score REAL, lesson TEXT, PRIMARY KEY (scan, place)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_operator ON scans (operator, simulated);
    PRAGMA user_version = {FORMAT_VERSION};
"""


class OperatorSummary(NamedTuple):
    code: str
    simulated: bool
    scan_count: int
    last_date: str | None


class HistoryStore:
    """The history in `data_directory`, which defaults to the user's.

    Each method opens its own connection and holds no lock when it returns, so any thread or
    process may call it. Each raises `InputError` if the database is unusable.
    """

    def __init__(self, data_directory: Path | None = None) -> None:
        self.path = (data_directory or get_data_directory()) / _FILE_NAME

    def save_records(
        self, records: Mapping[str, ScanRecord], *, saved_ids: Container[str] = ()
    ) -> None:
        """Insert `records` by scan id, in one transaction, or update them in their position.

        A scan in `saved_ids` is only updated, so that it stays deleted if it has been deleted.
        """
        with self._open_database() as database:
            for scan_id, record in records.items():
                if scan_id not in saved_ids:
                    database.execute(
                        "INSERT OR IGNORE INTO scans (id, operator, date) VALUES (?, ?, ?)",
                        (scan_id, record.operator, record.date and str(record.date)),
                    )
                for (scan_number,) in database.execute(
                    "UPDATE scans SET simulated = ? WHERE id = ? RETURNING number",
                    (record.simulated, scan_id),
                ).fetchall():
                    _replace_record(database, scan_number, record)

    def list_operators(self) -> list[OperatorSummary]:
        """Return each operator's scan count and last date, for real and simulated scans."""
        with self._open_database() as database:
            rows = database.execute(
                "SELECT operator, simulated, count(*), max(date) FROM scans GROUP BY 1, 2"
            )
            return [
                OperatorSummary(code, bool(simulated), *rest) for code, simulated, *rest in rows
            ]

    def load_attempts(self, operator: str, *, simulated: bool) -> OperatorAttempts:
        """Return the attempts of `operator`, from either their real or their `simulated` scans."""
        condition, parameters = "WHERE operator = ? AND simulated = ?", (operator, simulated)
        with self._open_database() as database:
            scan_count, first_date, last_date = database.execute(
                f"SELECT count(*), min(date), max(date) FROM scans {condition}", parameters
            ).fetchone()
            rows: list[Row] = database.execute(
                "SELECT number, task, score, lesson FROM scans JOIN attempts ON scan = number"
                f" {condition} ORDER BY number, place",
                parameters,
            ).fetchall()
            bundles = database.execute(
                "SELECT number, ifnull(json_extract(json, '$.bundle'), '')"
                f" FROM scans JOIN records ON scan = number {condition}",
                parameters,
            ).fetchall()
        dates = first_date, last_date
        return OperatorAttempts(operator, simulated, scan_count, dates, rows, dict(bundles))

    def export_records(self, operator: str) -> list[str]:
        """Return each scan record of `operator` as one line of JSON, oldest first."""
        with self._open_database() as database:
            rows = database.execute(
                "SELECT json FROM scans JOIN records ON scan = number"
                " WHERE operator = ? ORDER BY number",
                (operator,),
            )
            return [record_json for (record_json,) in rows]

    def delete_operator(self, operator: str) -> int:
        """Delete all scans of `operator` from the file, and return their count."""
        with self._open_database() as database:
            cursor = database.execute("DELETE FROM scans WHERE operator = ?", (operator,))
            database.commit()
            database.execute("VACUUM")  # secure_delete misses copies that page splits left.
            return cursor.rowcount

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_S)) as database, database:
                ((version,),) = database.execute("PRAGMA user_version")
                if version > FORMAT_VERSION:
                    raise InputError(
                        f"the history has format version {version}, above {FORMAT_VERSION}:"
                        " it needs a newer sonoskill"
                    )
                if version == 0:
                    database.executescript(_SCHEMA)
                database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
                yield database
        except (OSError, sqlite3.Error) as error:
            detail = getattr(error, "strerror", error)
            raise InputError(f"the history cannot be used: {detail}") from error


def _replace_record(database: sqlite3.Connection, scan_number: int, record: ScanRecord) -> None:
    database.execute("REPLACE INTO records VALUES (?, ?)", (scan_number, record.model_dump_json()))
    database.execute("DELETE FROM attempts WHERE scan = ?", (scan_number,))
    database.executemany(
        "INSERT INTO attempts VALUES (?, ?, ?, ?, ?)",
        [
            (scan_number, index, *row[1:])
            for index, row in enumerate(build_rows(record, scan_number))
        ],
    )
