"""`POST /v1/score`."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, aclosing, suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response, UploadFile
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from sonoskill.biometry import Weeks
from sonoskill.clips import ClipMetadata, metadata, sensors
from sonoskill.clips.metadata import PixelAspect, TaskName
from sonoskill.errors import DiskFullError, InputError, is_disk_full
from sonoskill.framing import MmPerPx
from sonoskill.messages import ErrorMessage, Score
from sonoskill.record import ScanRecord
from sonoskill_server.access import create_error_response
from sonoskill_server.service import Service
from sonoskill_server.uploads.limits import UPLOAD_PATH
from sonoskill_server.uploads.scratch import create_scratch_directory
from sonoskill_server.uploads.worker import ERROR_PREFIX, ClipOpenedMessage, Job

NDJSON = "application/x-ndjson"
MAX_BUFFERED_FRAME_COUNT = 300_000
"""A response that is not streamed is held in memory, at about 700 bytes a frame."""

_SCORE_PREFIX = b'{"type":"score"'


class ScoredClip(ScanRecord):
    frames: list[Score]


def create_upload_router(service: Service) -> APIRouter:
    """Return the route that scores an uploaded clip in the worker of `service`."""
    router = APIRouter(route_class=_UploadRoute)
    responses: dict[int | str, dict[str, Any]] = {
        200: {"model": ScoredClip, "content": {NDJSON: {}}},
        408: {"model": ErrorMessage, "description": "The upload stalled"},
        413: {
            "model": ErrorMessage,
            "description": "Too large an upload, or too long not to stream",
        },
        429: {"model": ErrorMessage, "description": "Too many clips are queued"},
        507: {"model": ErrorMessage, "description": "The temporary directory is full"},
    }

    @router.post(UPLOAD_PATH, responses=responses)
    async def score_upload(
        video: list[UploadFile],
        motion: UploadFile | None = None,
        clip_json: UploadFile | None = None,
        stream: Annotated[bool, Query(description="Respond in NDJSON, as it is scored.")] = False,
        previews: Annotated[bool, Query(description="With `stream`, add small JPEGs.")] = False,
        task: Annotated[TaskName | None, Query(description="Take the clip as one attempt.")] = None,
        mm_per_px: Annotated[MmPerPx | None, Query(description="The scale, if known.")] = None,
        pixel_aspect: Annotated[PixelAspect | None, Query(description="Width over height.")] = None,
        gestational_age_weeks: Annotated[Weeks | None, Query(description="For centiles.")] = None,
        accept: Annotated[str, Header(include_in_schema=False)] = "",
    ) -> Response:
        """Score a video, DICOM file, zipped clip directory, or image. Several images are frames."""
        setup = ClipMetadata(
            task=task,
            mm_per_px=mm_per_px,
            pixel_aspect=pixel_aspect,
            gestational_age_weeks=gestational_age_weeks,
        )
        files = {str(number): file for number, file in enumerate(video)}
        files |= {sensors.FILE_NAME: motion} if motion else {}
        files |= {metadata.FILE_NAME: clip_json} if clip_json else {}
        is_streamed = stream or NDJSON in accept
        return _ScoringResponse(
            service, files, setup, stream=is_streamed, previews=previews and is_streamed
        )

    return router


class _UploadRoute(APIRoute):
    """Respond 507 if the upload cannot be stored. FastAPI reports that as a malformed body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                return await handler(request)
            except HTTPException as error:
                if is_disk_full(error.__cause__):
                    raise HTTPException(507, DiskFullError.MESSAGE) from error
                raise

        return handle_request


class _ScoringResponse(Response):
    """Score while the response is being sent, so that scoring stops if the client disconnects."""

    def __init__(
        self,
        service: Service,
        files: dict[str, UploadFile],
        setup: ClipMetadata,
        *,
        stream: bool,
        previews: bool,
    ) -> None:
        super().__init__()
        self._service, self._files = service, files
        self._setup, self._stream, self._previews = setup, stream, previews

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # If this process is killed, the worker removes the directory.
        await self._service.uploads.ensure_worker()
        with ExitStack() as stack:
            try:
                directory = stack.enter_context(create_scratch_directory())
                job = await asyncio.to_thread(self._create_job, directory)
            except OSError as error:
                if is_disk_full(error):
                    raise HTTPException(507, DiskFullError.MESSAGE) from error
                raise
            async with asyncio.TaskGroup() as group:
                response_task = group.create_task(self._send_response(job, scope, receive, send))
                disconnect_task = group.create_task(_wait_for_disconnect(receive))
                response_task.add_done_callback(lambda _: disconnect_task.cancel())
                disconnect_task.add_done_callback(lambda _: response_task.cancel())

    def _create_job(self, scratch_directory: Path) -> Job:
        settings = self._service.settings
        (clip_directory := scratch_directory / "clip").mkdir()
        paths = {
            name: _save_upload(file, clip_directory / name) for name, file in self._files.items()
        }
        is_one_file = paths.keys() <= {"0", sensors.FILE_NAME}
        pseudonym_key = None
        with suppress(InputError):  # Most clips name no patient, and need no key.
            pseudonym_key = settings.load_pseudonym_key()
        return Job(
            video=paths["0"] if is_one_file else clip_directory,
            motion=paths.get(sensors.FILE_NAME),
            overrides=self._setup.model_dump(exclude_unset=True, exclude_none=True),
            pseudonym_key=pseudonym_key,
            has_previews=self._previews,
            has_record=self._previews or not self._stream,
            models=settings.models,
            device=self._service.models.device,
            threads=settings.threads,
        )

    async def _send_response(self, job: Job, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._service.uploads.run_job(job)) as lines:
            first_line = await anext(lines)
            if first_line.startswith(ERROR_PREFIX):
                response = _create_rejection(first_line)
            elif self._stream:
                frame_count = ClipOpenedMessage.model_validate_json(first_line).frame_count
                headers = {"X-Frame-Count": str(frame_count)} if frame_count else None
                await StreamingResponse(lines, 200, headers, NDJSON).stream_response(send)
                return
            else:
                response = await _buffer_response(
                    ClipOpenedMessage.model_validate_json(first_line), lines
                )
        await response(scope, receive, send)


async def _buffer_response(opened: ClipOpenedMessage, lines: AsyncIterator[bytes]) -> Response:
    """Join the JSON `lines` into one object, without parsing them, which would block the rooms."""
    body, record, frame_count = bytearray(b'{"frames":['), b"", 0
    async for line in lines:
        if line.startswith(ERROR_PREFIX):
            return _create_rejection(line)
        if not line.startswith(_SCORE_PREFIX):
            record = line  # The last such line, which holds the attempts that came before it.
            continue
        body += b"," * bool(frame_count) + line.rstrip()
        frame_count += 1
        if max(frame_count, opened.frame_count or 0) > MAX_BUFFERED_FRAME_COUNT:
            message = (
                f"one response holds at most {MAX_BUFFERED_FRAME_COUNT} frames: add ?stream=true"
            )
            return create_error_response(413, message)
    body += b"]," + record.strip().removeprefix(b"{")
    return Response(memoryview(body), media_type="application/json")


def _create_rejection(line: bytes) -> Response:
    is_full = ErrorMessage.model_validate_json(line).error == DiskFullError.MESSAGE
    return Response(line, 507 if is_full else 422, media_type="application/json")


async def _wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _save_upload(upload: UploadFile, path: Path) -> Path:
    with upload.file, path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path
