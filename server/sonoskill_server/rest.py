"""The HTTP routes of rooms, their scans and their operators. No GET creates a room."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Body, HTTPException, Response
from fastapi.responses import HTMLResponse

from sonoskill.calibration import CheckResult
from sonoskill.clips.metadata import Identifier
from sonoskill.messages import RoomStatus
from sonoskill.record import ScanRecord
from sonoskill.room_check import CheckRequest
from sonoskill_models.assessment.history import HistoryStore
from sonoskill_models.assessment.reports.operator_report import render_operator_report
from sonoskill_models.assessment.reports.scan_report import ScanReport, render_scan_reports
from sonoskill_server.scan import Scan, ScanRequest, encode_snapshots
from sonoskill_server.service import Service


def create_room_router(service: Service) -> APIRouter:
    """Return the routes for the rooms of `service`."""
    router = APIRouter(prefix="/v1/rooms")

    @router.get("")
    async def list_rooms() -> list[RoomStatus]:
        """List the status of each room that is in the settings or has been used."""
        return [room.get_status() for room in service.rooms.values()]

    @router.get("/{room}")
    async def get_room_status(room: str) -> RoomStatus:
        """Get the status of the room's source, IMU and scan."""
        return service.get_room(room).get_status()

    @router.post("/{room}/calibration")
    async def check_millimetres(room: str, request: CheckRequest) -> CheckResult:
        """Check the room's millimetres against the scanner's HC or caliper on the frozen frame."""
        return service.get_room(room).check_millimetres(request)

    return router


def create_scan_router(service: Service) -> APIRouter:
    """Return the routes for the current scan of each room of `service`."""
    router = APIRouter(prefix="/v1/rooms/{room}/scan")

    def get_scan_with_attempt(room: str, attempt_index: int) -> Scan:
        scan = service.get_room(room).scan
        if not 0 <= attempt_index < (attempt_count := len(scan.record.attempts)):
            raise HTTPException(
                404, f"attempt_index is {attempt_index}, and the scan has {attempt_count} attempts"
            )
        return scan

    @router.get("")
    async def get_scan_record(room: str) -> ScanRecord:
        """Get the current scan's record so far."""
        return service.get_room(room).scan.record

    @router.post("")
    async def start_scan(room: str, request: ScanRequest | None = None) -> RoomStatus:
        """Start the next patient's scan, and clear the previous one."""
        scan_room = service.ensure_room(room)
        await scan_room.start_scan(request or ScanRequest())
        return scan_room.get_status()

    @router.post("/end")
    async def end_scan(room: str) -> RoomStatus:
        """End the scan's attempts and its recording. Nothing more is added to its record."""
        scan_room = service.get_room(room)
        await scan_room.end_scan()
        return scan_room.get_status()

    @router.get("/summary", response_class=HTMLResponse)
    async def get_summary(room: str) -> str:
        """Get the record as one page to print or save."""
        scan = service.get_room(room).scan
        record, snapshots = scan.record.model_copy(deep=True), scan.list_snapshots()

        def render_summary() -> str:
            report = ScanReport(record, list(map(encode_snapshots, snapshots)))
            return render_scan_reports([report], service.models.bundle)

        return await asyncio.to_thread(render_summary)

    @router.patch("/attempts/{attempt_index}")
    async def set_discarded(
        room: str, attempt_index: int, discarded: Annotated[bool, Body(embed=True)]
    ) -> None:
        """Exclude an attempt's measurement, or include it again. `attempt_index` counts from 0."""
        get_scan_with_attempt(room, attempt_index).set_discarded(attempt_index, discarded=discarded)

    @router.get("/attempts/{attempt_index}/{kind}.jpg", response_class=Response)
    async def get_snapshot(
        room: str, attempt_index: int, kind: Literal["best", "chosen"]
    ) -> Response:
        """Get that frame of the attempt, redacted and outlined."""
        snapshots = get_scan_with_attempt(room, attempt_index).list_snapshots()[attempt_index]
        if (snapshot := snapshots.get(kind)) is None:
            raise HTTPException(404, f"the attempt has no {kind} frame")
        return Response(await asyncio.to_thread(lambda: snapshot.jpeg), media_type="image/jpeg")

    return router


def create_history_router(service: Service) -> APIRouter:
    """Return the routes for the history of `service`."""
    router = APIRouter(prefix="/v1/history")

    @router.get("/report", response_class=HTMLResponse)
    async def get_operator_report(operator: Identifier, simulated: bool = False) -> str:
        """Get one operator's learning curve, from their real scans or their simulated ones."""

        def render_report(store: HistoryStore) -> str:
            attempts = store.load_attempts(operator, simulated=simulated)
            titles = service.models.manifest.titles
            return render_operator_report(attempts, titles, service.settings.pass_mark)

        return await service.history_writer.run_query(render_report)

    return router
