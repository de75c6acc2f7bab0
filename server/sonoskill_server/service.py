"""The resources that the rooms share, from start-up to shut-down."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sonoskill.errors import InputError
from sonoskill_models.assessment.history import HistoryStore
from sonoskill_models.inference.models import Models
from sonoskill_server.history_writer import HistoryWriter
from sonoskill_server.local_grabber import GrabberProtocol
from sonoskill_server.metrics import Metrics
from sonoskill_server.room import Room
from sonoskill_server.settings import ROOM_NAME_PATTERN, Settings
from sonoskill_server.uploads.queue import UploadQueue
from sonoskill_server.uploads.scratch import remove_stale_directories

_HOUSEKEEPING_INTERVAL_S = 1.0
_LOCK_FILE_NAME = ".service.lock"

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, settings: Settings, models: Models, grabber: GrabberProtocol | None = None
    ) -> None:
        self.settings, self.models, self.grabber = settings, models, grabber
        self.metrics = Metrics()
        self.inference_executor = ThreadPoolExecutor(
            settings.threads or models.threads, "inference"
        )
        self.uploads = UploadQueue()
        self.history_writer = HistoryWriter(HistoryStore(settings.data))
        self.rooms = {name: self._create_room(name) for name in settings.rooms}

    def get_room(self, name: str) -> Room:
        """Return the room `name`, or else an empty one that is not added to `rooms`.

        Raise `InputError` if `name` is invalid.
        """
        return self.rooms.get(name) or self._create_room(name)

    def ensure_room(self, name: str) -> Room:
        """Return the room `name`, adding it if needed. At `max_rooms` it replaces an unused room.

        Raise `InputError` if `name` is invalid or every room is in use.
        """
        room = self.get_room(name)
        if name not in self.rooms and len(self.rooms) >= self.settings.max_rooms:
            self._evict_room()
        return self.rooms.setdefault(name, room)

    async def list_problems(self) -> list[str]:
        """Test the history and the local grabber, and return a message for each fault."""
        self.history_writer.retry_writes()
        await self.history_writer.flush()
        problems = (self.grabber and self.grabber.problem, self.history_writer.problem)
        return [problem for problem in problems if problem]

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """Run for as long as the block. Raise `InputError` if another service has the same data."""
        with _lock_data_directory(self.settings.data):
            remove_stale_directories()
            self.history_writer.retry_writes()
            housekeeping = asyncio.create_task(self._run_housekeeping())
            try:
                for room in self.rooms.values():
                    if room.imu:
                        await room.imu.listen(self.settings.host)
                yield
            finally:
                housekeeping.cancel()
                self.inference_executor.shutdown()
                await self.uploads.stop_worker()
                for room in self.rooms.values():
                    await room.close()
                self.history_writer.close()

    async def _run_housekeeping(self) -> None:
        while True:
            await asyncio.sleep(_HOUSEKEEPING_INTERVAL_S)
            if self.history_writer.problem:
                self.history_writer.retry_writes()
            for room in list(self.rooms.values()):
                await room.run_housekeeping()
                if room.imu:
                    self.metrics.imu_rate.labels(room.name).set(room.imu.get_status().rate_hz)

    def _create_room(self, name: str) -> Room:
        if not re.fullmatch(ROOM_NAME_PATTERN, name):
            raise InputError("a room's name is up to 64 letters, digits, '-', '_' and '.'")
        return Room(name, self.settings, self.models, self.history_writer)

    def _evict_room(self) -> None:
        """Remove an unused room, preferring one that has never had a frame."""
        unused_rooms = [
            room
            for name, room in self.rooms.items()
            if not room.is_in_use and name not in self.settings.rooms
        ]
        if not unused_rooms:
            raise InputError(f"all {self.settings.max_rooms} rooms are in use (max_rooms)")
        room = min(unused_rooms, key=lambda room: room.scanner.has_seen_image)
        del self.rooms[room.name]
        self.metrics.remove_room(room.name)


@contextmanager
def _lock_data_directory(directory: Path) -> Iterator[None]:
    """Exclude other services, whose rooms would share this one's millimetre checks by name."""
    with ExitStack() as stack:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(directory / _LOCK_FILE_NAME, timeout=0))
        except Timeout:
            raise InputError(
                f"another service is using the data directory {directory}:"
                " give this one its own with --data, or add a room to the other"
            ) from None
        except OSError as error:  # No check can be saved there either.
            log.warning("the data directory %s is not writable: %s", directory, error.strerror)
        yield
