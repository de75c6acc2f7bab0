"""A room's source in the service's own process, whose frames are never encoded or copied."""

import asyncio
from contextlib import suppress
from functools import partial

from sonoskill.clips import Setup
from sonoskill.errors import InputError
from sonoskill.frames import Frame
from sonoskill_server.local_grabber import GrabberProtocol
from sonoskill_server.room import Room
from sonoskill_server.service import Service
from sonoskill_server.source_session import SourceSession

_RETRY_INTERVAL_S = 1.0


async def run_local_capture(grabber: GrabberProtocol, service: Service, room: Room) -> None:
    """Make `grabber` the source of `room` until cancelled, and again after it has been replaced."""
    loop = asyncio.get_running_loop()

    def submit_frame(session: SourceSession, frame: Frame) -> None:
        with suppress(RuntimeError):  # The event loop has just closed.
            loop.call_soon_threadsafe(session.submit_frame, frame)

    async def run_session(session: SourceSession) -> None:
        with suppress(InputError):  # The room has another active source.
            await session.run()

    while True:
        session = SourceSession(
            service, room, Setup(), simulated=False, claimed_mode=str(grabber.mode)
        )
        grabber.set_frame_callback(partial(submit_frame, session))
        task = asyncio.create_task(run_session(session))
        try:
            await asyncio.shield(task)
        finally:
            grabber.set_frame_callback(None)
            session.close()
            await task
        await asyncio.sleep(_RETRY_INTERVAL_S)
