"""A room's two WebSocket routes."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import Field, TypeAdapter, ValidationError
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import Message

from sonoskill.clips import Setup
from sonoskill.errors import InputError, format_validation_error
from sonoskill.messages import EndOfVideoMessage, ErrorMessage, FramingMessage
from sonoskill_server.send_queue import SendQueue
from sonoskill_server.service import Service
from sonoskill_server.source_session import SOURCE_IDLE_TIMEOUT_S, SourceSession

_MAX_MESSAGE_RATE_HZ = 2000
_TEXT_MESSAGE_ADAPTER: TypeAdapter[EndOfVideoMessage | FramingMessage] = TypeAdapter(
    Annotated[EndOfVideoMessage | FramingMessage, Field(discriminator="type")]
)


def create_websocket_router(service: Service) -> APIRouter:
    """Return the WebSocket routes for the sources and viewers of `service`."""
    router = APIRouter(prefix="/v1/rooms")

    @router.websocket("/{room}/frames")
    async def serve_source(socket: WebSocket, room: str, simulated: bool = False) -> None:
        async with _accept_socket(socket):
            setup = _parse_setup(socket)
            session = SourceSession(service, service.ensure_room(room), setup, simulated=simulated)
            await session.run(
                partial(session.replies.send_messages, socket),
                partial(_receive_frames, socket, session),
            )
            if session.was_replaced:
                raise InputError(
                    f"room '{room}': this source sent no frame for {SOURCE_IDLE_TIMEOUT_S:g} s"
                    " and was replaced by a new connection"
                )

    @router.websocket("/{room}/scores")
    async def serve_viewer(socket: WebSocket, room: str, preview: bool = False) -> None:
        async with _accept_socket(socket):
            viewer = SendQueue(max_score_count=8 if preview else 256, has_previews=preview)
            viewed_room = service.ensure_room(room)
            viewed_room.add_viewer(viewer)
            try:
                async with asyncio.TaskGroup() as group:
                    sender = group.create_task(viewer.send_messages(socket))
                    async for _ in _receive_messages(socket):
                        error = ErrorMessage(error="a viewer must not send messages")
                        viewer.put_message(error.model_dump_json())
                    sender.cancel()
            finally:
                viewed_room.remove_viewer(viewer)

    return router


def _parse_setup(socket: WebSocket) -> Setup:
    fields: dict[str, Any] = dict(socket.query_params)
    fields |= {name: fields[name].split(",") for name in ("crop", "screen") if name in fields}
    return Setup.parse(fields)


async def _receive_frames(socket: WebSocket, session: SourceSession) -> None:
    async for message in _receive_messages(socket):
        if message.get("bytes") is not None:
            session.submit_message(message["bytes"])
            continue
        try:
            text_message = _TEXT_MESSAGE_ADAPTER.validate_json(message["text"])
        except ValidationError as error:
            detail = format_validation_error(error)
            session.send_error(
                f"a frame is a binary message, and text is 'end' or 'framing': {detail}"
            )
            continue
        if isinstance(text_message, FramingMessage):
            session.set_framing(text_message.framing)
        else:
            await session.end_video()
    session.close()


async def _receive_messages(socket: WebSocket) -> AsyncIterator[Message]:
    """Yield messages until `socket` closes, no faster than `_MAX_MESSAGE_RATE_HZ`."""
    message_count, start_time_s = 0, time.monotonic()
    with suppress(RuntimeError):  # Raised if a failed send has already closed the socket.
        while (message := await socket.receive())["type"] == "websocket.receive":
            yield message
            message_count += 1
            if message_count == _MAX_MESSAGE_RATE_HZ // 10:
                await asyncio.sleep(start_time_s + 0.1 - time.monotonic())
                message_count, start_time_s = 0, time.monotonic()


@asynccontextmanager
async def _accept_socket(socket: WebSocket) -> AsyncIterator[None]:
    """Accept `socket`, and turn an `InputError` into a JSON error, which a browser can read."""
    await socket.accept()
    try:
        yield
    except InputError as error:
        with suppress(WebSocketDisconnect, RuntimeError):
            await socket.send_text(ErrorMessage(error=str(error)).model_dump_json())
            await socket.close(WS_1008_POLICY_VIOLATION)
