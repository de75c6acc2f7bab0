"""Limits on requests: their size, their number, and how long a client may stall."""

import asyncio
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sonoskill_server.access import create_error_response

UPLOAD_PATH = "/v1/score"
MAX_UPLOAD_COUNT = 4
"""One is being scored, and the rest are arriving or queued."""
CLIENT_TIMEOUT_S = 120
"""Frees the slot of a client that disappears without closing its socket."""

_MAX_REQUEST_BYTES = 2**16


class UploadLimitMiddleware:
    """Limit an upload to `max_upload_mb` MiB, and any other request to 64 KiB."""

    def __init__(self, app: ASGIApp, max_upload_mb: int) -> None:
        self._app = app
        self._max_upload_bytes = max_upload_mb * 2**20
        self._upload_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_upload = scope["path"] == UPLOAD_PATH
        if is_upload and self._upload_count == MAX_UPLOAD_COUNT:
            message = f"{MAX_UPLOAD_COUNT} clips are already being scored or queued: retry later"
            await create_error_response(429, message, {"Retry-After": "5"})(scope, receive, send)
            return
        max_bytes = self._max_upload_bytes if is_upload else _MAX_REQUEST_BYTES
        app = RequestBodyLimitMiddleware(self._app, max_bytes)
        self._upload_count += is_upload
        try:
            await _run_with_timeout(app, scope, receive, _convert_size_error(send, max_bytes))
        finally:
            self._upload_count -= is_upload


def _convert_size_error(send: Send, max_bytes: int) -> Send:
    """Return `send`, with Starlette's plain-text 413 replaced by the protocol's JSON error."""
    response = create_error_response(
        413, f"the request is larger than the limit of {max_bytes / 2**20:g} MiB"
    )
    is_size_error = False

    async def send_converted(message: Message) -> None:
        nonlocal is_size_error
        if message["type"] == "http.response.start":
            is_json = (b"content-type", b"application/json") in message.get("headers", ())
            is_size_error = message["status"] == 413 and not is_json
        replacement = {"headers": response.raw_headers, "body": response.body}
        await send({**message, **replacement} if is_size_error else message)

    return send_converted


async def _run_with_timeout(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Abort the request if its client stops sending the body, or stops reading the response."""
    has_more_body = True

    async def receive_with_timeout() -> Message:
        nonlocal has_more_body
        try:
            async with asyncio.timeout(CLIENT_TIMEOUT_S if has_more_body else None):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"no request data arrived for {CLIENT_TIMEOUT_S} s") from None
        has_more_body = message.get("more_body", False)
        return message

    async def send_with_timeout(message: Message) -> None:
        deadline.reschedule(asyncio.get_running_loop().time() + CLIENT_TIMEOUT_S)
        await send(message)
        deadline.reschedule(None)

    with suppress(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            await app(scope, receive_with_timeout, send_with_timeout)
