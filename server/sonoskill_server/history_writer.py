"""Saving of scans in the history, on a thread of its own so that no room waits."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from sonoskill.errors import InputError
from sonoskill.record import ScanRecord
from sonoskill_models.assessment.history import HistoryStore

_FLUSH_TIMEOUT_S = 1.0

log = logging.getLogger(__name__)


class HistoryWriter:
    """Save a scan at each change, so that a crash loses none of it. Retry a write that fails."""

    def __init__(self, store: HistoryStore) -> None:
        self.problem: str | None = None
        """Why the history is unusable, for as long as it is."""
        self._store = store
        self._executor = ThreadPoolExecutor(1, "history")
        self._last_write: Future[None] | None = None
        # Only the executor's thread uses these two.
        self._unsaved_records: dict[str, ScanRecord] = {}
        self._saved_ids: set[str] = set()

    def save_scan(self, scan_id: str, record: ScanRecord) -> None:
        """Queue the current state of `record`, if it has an operator and any frame."""
        if record.operator and record.frame_count:
            self._last_write = self._executor.submit(
                self._write_records, {scan_id: record.model_copy()}
            )

    def retry_writes(self) -> None:
        """Write the unsaved scans, or else only test the history, unless a write is under way."""
        if self._last_write is None or self._last_write.done():
            self._last_write = self._executor.submit(self._write_records, {})

    async def flush(self) -> None:
        """Wait for the queued writes, for at most a second."""
        if self._last_write:
            await asyncio.wait([asyncio.wrap_future(self._last_write)], timeout=_FLUSH_TIMEOUT_S)

    async def run_query[Result](self, query: Callable[[HistoryStore], Result]) -> Result:
        """Return the result of `query`, which runs after the queued writes."""
        return await asyncio.wrap_future(self._executor.submit(query, self._store))

    def close(self) -> None:
        """Try the unsaved scans once more, and stop the thread."""
        self._executor.shutdown()
        if self._unsaved_records:
            self._write_records({})
        for scan_id in self._unsaved_records:
            log.error("scan %s is lost: %s", scan_id, self.problem)

    def _write_records(self, records: dict[str, ScanRecord]) -> None:
        self._unsaved_records |= records
        try:
            self._store.save_records(self._unsaved_records, saved_ids=self._saved_ids)
        except InputError as error:
            if str(error) != self.problem:
                log.warning("%s; retrying every second", error)
            self.problem = str(error)
            return
        if self.problem:
            log.info("the history is usable again")
        self._saved_ids.update(self._unsaved_records)
        self._unsaved_records, self.problem = {}, None
