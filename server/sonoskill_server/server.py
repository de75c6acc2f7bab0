"""Running the application under uvicorn."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import uvicorn

from sonoskill.errors import InputError
from sonoskill.frames import MAX_MESSAGE_BYTES
from sonoskill.messages import DEFAULT_ROOM
from sonoskill.process_settings import tune_for_frames
from sonoskill_models.inference.models import Models
from sonoskill_server.app import create_app
from sonoskill_server.local_capture import run_local_capture
from sonoskill_server.local_grabber import GrabberProtocol
from sonoskill_server.service import Service
from sonoskill_server.settings import Settings


class Server(uvicorn.Server):
    """Serve, in `run`, until a signal or `should_exit`. Call `on_ready` once scoring can start.

    A `grabber` is the source of the default room.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        overlay: Path | None = None,
        grabber: GrabberProtocol | None = None,
        on_ready: Callable[[Server], None] = lambda _: None,
    ) -> None:
        tune_for_frames()
        self.service = Service(settings, Models(settings.models, settings.device), grabber)
        self._on_ready = on_ready
        config = uvicorn.Config(
            create_app(self.service, overlay),
            lifespan="off",
            log_level="warning",  # At "info" uvicorn logs each URL, and with it the token.
            ssl_certfile=settings.tls,
            log_config=None,  # Its messages then have the same format as ours.
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=3,
        )
        try:
            config.load()
        except ssl.SSLError as error:
            raise InputError(f"{settings.tls} must hold a PEM certificate and its key") from error
        super().__init__(config)
        self.url = ""

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        service, settings = self.service, self.service.settings
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        try:
            listener = socket.create_server((settings.host, settings.port), family=family)
        except OSError as error:
            raise InputError(f"cannot listen on port {settings.port}: {error.strerror}") from error
        host = f"[{settings.host}]" if family == socket.AF_INET6 else settings.host
        self.url = f"http{'s' * bool(settings.tls)}://{host}:{listener.getsockname()[1]}"
        # uvicorn raises a signal again once it has stopped. Defer it until recordings are closed.
        with listener, self.capture_signals():
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            async with service.run():
                capture_task = service.grabber and asyncio.create_task(
                    run_local_capture(service.grabber, service, service.ensure_room(DEFAULT_ROOM))
                )
                try:
                    await super().serve([listener])
                finally:
                    if capture_task:
                        capture_task.cancel()
                        await asyncio.wait([capture_task])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready(self)
