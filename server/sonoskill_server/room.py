"""A room: one scanner, with its IMU, its viewers and its current scan."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Protocol

from sonoskill.calibration import CheckResult
from sonoskill.clips import Setup
from sonoskill.errors import InputError
from sonoskill.messages import RoomStatus, VideoStatus
from sonoskill.room_check import CheckRequest
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import FrameResult, Scorer
from sonoskill_models.scoring.attempt_tracker import AttemptTracker
from sonoskill_models.screen.scanner_state import ScannerState
from sonoskill_server.calibration_store import CalibrationStore
from sonoskill_server.history_writer import HistoryWriter
from sonoskill_server.ngimu import NgimuListener
from sonoskill_server.recorder import Recorder
from sonoskill_server.room_calibration import RoomCalibration
from sonoskill_server.scan import Scan, ScanRequest, ScanStartReason
from sonoskill_server.send_queue import SendQueue
from sonoskill_server.settings import RoomSettings, Settings

log = logging.getLogger(__name__)


class SourceProtocol(Protocol):
    """What a room needs of a `SourceSession`."""

    simulated: bool
    latency_ms: float | None
    last_result: FrameResult | None

    @property
    def is_active(self) -> bool: ...

    def close(self, *, replaced: bool) -> None: ...

    def get_video_status(self) -> VideoStatus: ...

    async def submit_boundary(self, action: Callable[[], None]) -> None: ...


class Room:
    def __init__(
        self, name: str, settings: Settings, models: Models, history_writer: HistoryWriter
    ) -> None:
        self.name = name
        self.settings = settings.rooms.get(name, RoomSettings())
        self.imu = None if self.settings.osc_port is None else NgimuListener(self.settings)
        self.scale_check = RoomCalibration(
            CalibrationStore(settings.data, name, self.settings.calibration)
        )
        self.scanner = ScannerState(models)
        self.scanner_lock = asyncio.Lock()
        """Held by a source while it runs, so that its replacement waits for its last frame."""
        self.source: SourceProtocol | None = None
        self.viewers: set[SendQueue] = set()
        self._service_settings, self._models = settings, models
        self._history_writer = history_writer
        self._recorders: list[Recorder] = []
        self._open_scan(self._create_scan(ScanRequest(), "start"))

    @property
    def is_in_use(self) -> bool:
        """Whether removing the room would lose a connection, an open scan or a recording."""
        is_recording = any(recorder.is_running for recorder in self._recorders)
        return bool(self.source or self.viewers or self.scan.is_open or is_recording)

    def attach_source(self, source: SourceProtocol) -> None:
        """Replace any idle source with `source`. Raise `InputError` if there is an active one."""
        if self.source:
            if self.source.is_active:
                raise InputError(f"room '{self.name}' already has a source")
            self.source.close(replaced=True)
        self.source = source
        log.info("room %s: a source connected", self.name)
        self.broadcast_status()

    def detach_source(self, source: SourceProtocol) -> None:
        """Remove `source`, unless another has already replaced it."""
        if self.source is source:
            self.source = None
            log.info("room %s: the source disconnected", self.name)
            self.broadcast_status()

    def add_viewer(self, viewer: SendQueue) -> None:
        """Send `viewer` the status and all later messages. Raise `InputError` at `max_viewers`."""
        if len(self.viewers) >= (max_viewers := self._service_settings.max_viewers):
            raise InputError(f"the room already has {max_viewers} viewers (max_viewers)")
        viewer.put_message(self.get_status().model_dump_json())
        self.viewers.add(viewer)

    def remove_viewer(self, viewer: SendQueue) -> None:
        """Stop sending the room's messages to `viewer`."""
        self.viewers.remove(viewer)

    def create_scorer(self, setup: Setup) -> Scorer:
        """Return a scorer for the current scan and a source with `setup`."""
        return Scorer(
            self._models,
            setup,
            as_recorded=self.scan.recorder is not None,
            scanner=self.scanner,
            tracker=self._tracker,
        )

    async def start_scan(self, request: ScanRequest, reason: ScanStartReason = "request") -> None:
        """Start the next patient's scan. No viewer gets more of the previous one."""
        scan = self._create_scan(request, reason)

        def replace_scan() -> None:
            self._end_scan()
            self.scanner.start_scan()
            self._open_scan(scan)
            log.info(
                "room %s: scan %s started (reason: %s, recorded: %s)",
                *(self.name, scan.id, reason, request.record),
            )
            for viewer in self.viewers:
                viewer.clear()
            self.broadcast_status()

        await self._run_boundary(replace_scan)

    async def end_scan(self) -> None:
        """End the scan's attempts and its recording. It stays on display until the next scan."""
        await self._run_boundary(self._end_scan)
        await self._history_writer.flush()

    def check_millimetres(self, request: CheckRequest) -> CheckResult:
        """Compare `request` with the frozen frame. Raise `InputError` if they do not fit."""
        result = self.scale_check.run_check(
            request, self.source.last_result if self.source else None
        )
        self.broadcast_status()
        return result

    async def run_housekeeping(self) -> None:
        """Configure the IMU, clear an idle scan and send the status. Call it once a second."""
        if self.imu:
            self.imu.resend_configuration()
        idle_s = time.monotonic() - self.scan.last_live_time_s
        if not self.scan.is_blank and idle_s > 60 * self._service_settings.idle_minutes:
            await self.start_scan(ScanRequest(), "idle")
        else:
            self.broadcast_status()

    async def close(self) -> None:
        """End the scan, and return once the recordings of all scans are on disk."""
        if self.imu:
            self.imu.close()
        self._end_scan()
        for recorder in self._recorders:
            await asyncio.to_thread(recorder.join)

    def broadcast_status(self) -> None:
        """Send the room's status to every viewer."""
        if self.viewers:
            self.broadcast_message(self.get_status().model_dump_json())

    def broadcast_message(self, message_json: str) -> None:
        """Queue `message_json` for every viewer."""
        for viewer in self.viewers:
            viewer.put_message(message_json)

    def get_status(self) -> RoomStatus:
        """Return the room's current status."""
        return RoomStatus(
            room=self.name,
            tasks=list(self._models.manifest.tasks),
            titles=self._models.manifest.titles,
            source=self.source is not None,
            simulated=bool(self.source and self.source.simulated) or self.scan.record.simulated,
            latency_ms=self.source.latency_ms if self.source else None,
            osc_port=self.imu.port if self.imu else None,
            imu=self.imu.get_status() if self.imu else None,
            video=self.source.get_video_status() if self.source else None,
            calibration=self.scale_check.calibration,
            scale=self.scale_check.get_status(self.source.last_result if self.source else None),
            scan=self.scan.get_status(self._history_writer.problem),
        )

    async def _run_boundary(self, action: Callable[[], None]) -> None:
        if self.source:
            await self.source.submit_boundary(action)
        else:
            action()

    def _create_scan(self, request: ScanRequest, reason: ScanStartReason) -> Scan:
        return Scan(request, self._service_settings, self._models.bundle.identity, reason)

    def _open_scan(self, scan: Scan) -> None:
        self.scan, self._tracker = scan, AttemptTracker(self._models)
        scan.subscribe(lambda scan: self._history_writer.save_scan(scan.id, scan.record))
        scan.subscribe(lambda _: self.broadcast_status())
        if scan.recorder:
            self._recorders = [*(r for r in self._recorders if r.is_busy), scan.recorder]

    def _end_scan(self) -> None:
        scan = self.scan
        if not scan.has_ended and not scan.is_blank:
            log.info(
                "room %s: scan %s ended (frames: %d, attempts: %d)",
                *(self.name, scan.id, scan.record.frame_count, len(scan.record.attempts)),
            )
        scan.end()
