"""One patient's scan in a room."""

import asyncio
import datetime
import secrets
import time
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

from sonoskill.biometry import Weeks
from sonoskill.clips.metadata import Identifier, is_blank
from sonoskill.errors import InputError
from sonoskill.messages import FrameState, ScanStatus
from sonoskill.pseudonyms import pseudonym
from sonoskill.record import AttemptEvent, ScanRecord, ScanRecordBuilder
from sonoskill_models.assessment.attempt_snapshots import SnapshotCollector, Snapshots
from sonoskill_server.clip_segmenter import ScoredFrame
from sonoskill_server.recorder import Recorder
from sonoskill_server.settings import Settings

ScanStartReason = Literal["start", "request", "idle"]
_MAX_ATTEMPTS_WITH_SNAPSHOTS = 200
"""Above this count, which no exam reaches, the oldest attempts lose their snapshots."""


class ScanRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    operator: Identifier | None = None
    subject: Identifier | None = None
    """Never stored or shown: the scan holds a pseudonym made from it."""
    gestational_age_weeks: Weeks | None = None
    """Like 20.4 or "20w3d"."""
    record: bool = False

    @field_validator("operator", "subject", "gestational_age_weeks", mode="before")
    @classmethod
    def _replace_blank(cls, value: object) -> object:
        return None if is_blank(value) else value


class Scan:
    """The record, the snapshots and the recording of one scan by the models `bundle`.

    Raise `InputError` if `request` asks for a recording or a pseudonym that cannot be made.
    """

    def __init__(
        self, request: ScanRequest, settings: Settings, bundle: str, start_reason: ScanStartReason
    ) -> None:
        if request.record and settings.recordings is None:
            raise InputError("to record, start the server with --recordings DIRECTORY")
        subject = request.subject and pseudonym(request.subject, settings.load_pseudonym_key())
        record = ScanRecord(
            bundle=bundle,
            operator=request.operator,
            subject=subject or (secrets.token_hex(8) if request.record else None),
            date=datetime.date.today(),
            gestational_age_weeks=request.gestational_age_weeks,
        )
        self.id = secrets.token_hex(8)
        self.has_ended = False
        self.last_live_time_s = time.monotonic()
        """When the scan started or last had a live frame, on the monotonic clock."""
        self.recorder = (
            Recorder(settings.recordings, record)
            if request.record and settings.recordings
            else None
        )
        self._builder = ScanRecordBuilder(record)
        self._start_reason, self._can_record = start_reason, settings.recordings is not None
        self._is_requested, self._has_live_frame = request != ScanRequest(), False
        self._collector = SnapshotCollector()
        self._snapshots: dict[int, Snapshots] = {}
        self._revision = 0
        self._subscribers: list[Callable[[Scan], None]] = []

    @property
    def record(self) -> ScanRecord:
        return self._builder.record

    @property
    def is_blank(self) -> bool:
        """Whether a display has nothing of this scan to clear."""
        return not (self._is_requested or self._has_live_frame or self.has_ended)

    @property
    def is_open(self) -> bool:
        """Whether it has been requested or has attempts, and has not ended."""
        return not self.has_ended and bool(self._is_requested or self.record.attempts)

    def subscribe(self, callback: Callable[[Scan], None]) -> None:
        """Call `callback` with this scan whenever its attempts change, and when it ends."""
        self._subscribers.append(callback)

    def add_frame(self, scored: ScoredFrame) -> None:
        """Add a scored frame and its attempt events, unless the scan has ended."""
        if self.has_ended:
            return
        result = scored.result
        self._builder.add_message(result.score)
        if scored.source.simulated is not None:
            self._builder.mark_simulated()
        if result.score.state is FrameState.LIVE:
            self.last_live_time_s, self._has_live_frame = time.monotonic(), True
        # A final event concerns earlier frames. A provisional one may have this frame as chosen.
        latest_events = {event.attempt_id: event for event in result.events}.values()
        self.apply_events([event for event in latest_events if event.is_final])
        self._collector.add_result(result)
        self.apply_events([event for event in latest_events if not event.is_final])
        if self.recorder:
            self.recorder.add_frame(scored)

    def apply_events(self, events: list[AttemptEvent]) -> None:
        """Apply `events` to the record, unless the scan has ended."""
        known_ids = self._builder.attempt_ids
        if self.has_ended or not any(e.attempt or e.attempt_id in known_ids for e in events):
            return
        for event in events:
            self._builder.apply_event(event)
            if event.attempt:
                self._snapshots[event.attempt_id] = snapshots = self._collector.get_snapshots(
                    event.attempt
                )
                if event.is_final:
                    asyncio.get_running_loop().run_in_executor(None, encode_snapshots, snapshots)
        retained_ids = self._builder.attempt_ids[-_MAX_ATTEMPTS_WITH_SNAPSHOTS:]
        self._snapshots = {attempt_id: self._snapshots[attempt_id] for attempt_id in retained_ids}
        self._publish_change()

    def set_discarded(self, attempt_index: int, *, discarded: bool) -> None:
        """Exclude the measurement at `attempt_index` from the biometry, or include it again."""
        self._builder.set_discarded(self._builder.attempt_ids[attempt_index], discarded=discarded)
        self._publish_change()

    def list_snapshots(self) -> list[Snapshots]:
        """Return the snapshots of each of the record's attempts."""
        return [self._snapshots.get(attempt_id, {}) for attempt_id in self._builder.attempt_ids]

    def end(self) -> None:
        """Stop the recording, and accept no more frames. A second call does nothing."""
        if self.has_ended:
            return
        self.has_ended = True
        if self.recorder:
            self.recorder.stop()
        self._publish_change()

    def get_status(self, storage_problem: str | None) -> ScanStatus:
        """Return the status. `storage_problem` is reported unless the recorder has a problem."""
        return ScanStatus(
            id=self.id,
            revision=self._revision,
            began=self._start_reason,
            ended=self.has_ended,
            held=self._builder.provisional_indices,
            operator=self.record.operator,
            can_record=self._can_record,
            recording=bool(self.recorder and self.recorder.is_running),
            problem=(self.recorder and self.recorder.problem) or storage_problem,
        )

    def _publish_change(self) -> None:
        self._revision += 1
        if self.recorder:
            self.recorder.update_attempts(
                dict(zip(self._builder.attempt_ids, self.record.attempts, strict=True))
            )
        for callback in self._subscribers:
            callback(self)


def encode_snapshots(snapshots: Snapshots) -> dict[str, bytes]:
    """Return the JPEG of each of `snapshots`. Encoding one releases the frame that it retains."""
    return {kind: snapshot.jpeg for kind, snapshot in snapshots.items()}
