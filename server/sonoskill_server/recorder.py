"""Recording of a scan in the background, whatever the state of the disk."""

import logging
import math
import secrets
import shutil
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from sonoskill.clips import ClipMetadata
from sonoskill.errors import InputError
from sonoskill.messages import Attempt
from sonoskill.pseudonyms import ensure_pseudonym_key
from sonoskill.record import ScanRecord
from sonoskill_server.clip_segmenter import ClipSegmenter, ScoredFrame

_MAX_QUEUED_FRAME_COUNT = 60
_MAX_QUEUED_PIXEL_COUNT = _MAX_QUEUED_FRAME_COUNT * 1920 * 1200
_MIN_FREE_BYTES = 200 * 2**20
"""Enough to finish the clip, and for the rest of the machine."""

log = logging.getLogger(__name__)


class Recorder:
    """Write the clips of the scan with `record` under `recordings_directory`.

    No method but `join` blocks or raises: a failure sets `problem`. The constructor raises
    `InputError` if the directory is not writable.
    """

    def __init__(self, recordings_directory: Path, record: ScanRecord) -> None:
        try:
            ensure_pseudonym_key(recordings_directory)
        except OSError as error:
            message = f"cannot write to the recordings directory: {error.strerror}"
            raise InputError(message) from error
        shared_names = {"operator", "subject", "date", "gestational_age_weeks"}
        self._segmenter = ClipSegmenter(
            recordings_directory / f"{record.date}-{secrets.token_hex(4)}",
            ClipMetadata(**record.model_dump(include=shared_names)),
        )
        self._recordings_directory = recordings_directory
        self._executor = ThreadPoolExecutor(1, "recorder")
        self._last_job: Future[None] | None = None
        self._queued_count = self._written_count = 0
        self.is_running = True
        """False once the last frame is on disk, or after a failure."""
        self.problem: str | None = None

    @property
    def is_busy(self) -> bool:
        """Whether anything waits to be written."""
        return self._last_job is not None and not self._last_job.done()

    def add_frame(self, scored: ScoredFrame) -> None:
        """Queue a frame, or drop it if the queue is full. A queued frame retains all its pixels."""
        if not self.is_running:
            return
        pixel_count = math.prod(scored.result.frame_size)
        max_count = min(_MAX_QUEUED_FRAME_COUNT, _MAX_QUEUED_PIXEL_COUNT // pixel_count)
        if self._queued_count - self._written_count >= max_count:
            self.problem = "the disk is too slow: some frames were not recorded"
            return
        self._queued_count += 1
        self._submit_job(partial(self._write_frame, scored))

    def update_attempts(self, attempts: dict[int, Attempt]) -> None:
        """Record which `attempts`, by id, are discarded. This works after `stop`."""
        self._submit_job(partial(self._segmenter.update_attempts, attempts))

    def stop(self) -> None:
        """Close the last clip after the queued frames."""
        self._submit_job(self._close_clip)

    def join(self) -> None:
        """Block until all that was queued is written."""
        self._executor.shutdown()

    def _submit_job(self, job: Callable[[], None]) -> None:
        self._last_job = self._executor.submit(self._run_job, job)

    def _run_job(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:  # Whatever the cause, the operator must see that it stopped.
            self.problem = f"recording stopped: {getattr(error, 'strerror', type(error).__name__)}"
            log.warning("%s", self.problem)
            with suppress(Exception):
                self._close_clip()

    def _write_frame(self, scored: ScoredFrame) -> None:
        if self.is_running:
            if shutil.disk_usage(self._recordings_directory).free < _MIN_FREE_BYTES:
                raise OSError(0, "the disk is full")
            self._segmenter.add_frame(scored)
        self._written_count += 1

    def _close_clip(self) -> None:
        try:
            self._segmenter.close()
        finally:
            self.is_running = False
