"""A source's ordered queue of commands, and the policy for dropping frames."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from sonoskill.frames import MAX_MESSAGE_BYTES, Frame

MAX_FRAME_COUNT = 12
MAX_WAIT_S = 0.15
_MAX_BYTES = 2 * MAX_MESSAGE_BYTES


class FrameCommand(NamedTuple):
    """Score one frame."""

    number: int
    time_s: float
    arrival_time_s: float
    size_bytes: int
    decode: Callable[[], Frame]


class BoundaryCommand(NamedTuple):
    """End the open attempts, call `action`, and set `done`: end of video, end scan or new scan."""

    action: Callable[[], None]
    done: asyncio.Event


type Command = FrameCommand | BoundaryCommand


class CommandQueue:
    """Keep commands in order. A burst of frames loses none, and a backlog loses all but the newest.

    A backlog is over `MAX_FRAME_COUNT` frames, 64 MiB, or a wait of `MAX_WAIT_S`. The last frame
    before a boundary command is retained too. `on_drop` is called with each number of lost frames.
    """

    def __init__(self, on_drop: Callable[[int], None]) -> None:
        self.dropped_count = 0
        self._on_drop = on_drop
        self._commands: deque[Command] = deque()

    def __len__(self) -> int:
        return len(self._commands)

    def put_command(self, command: Command) -> None:
        """Append `command`, without blocking."""
        self._commands.append(command)
        sizes = [queued.size_bytes for queued in self._commands if isinstance(queued, FrameCommand)]
        if len(sizes) > MAX_FRAME_COUNT or sum(sizes) > _MAX_BYTES:
            self._drop_backlog()

    def pop_command(self, now_s: float) -> Command | None:
        """Remove and return the command to run at `now_s`, or None if the queue is empty."""
        if not self._commands:
            return None
        oldest = self._commands[0]
        if isinstance(oldest, FrameCommand) and now_s - oldest.arrival_time_s > MAX_WAIT_S:
            self._drop_backlog()
        return self._commands.popleft()

    def _drop_backlog(self) -> None:
        retained = deque(
            command
            for command, following in itertools.pairwise([*self._commands, None])
            if command
            and not (isinstance(command, FrameCommand) and isinstance(following, FrameCommand))
        )
        dropped_count, self._commands = len(self._commands) - len(retained), retained
        self.dropped_count += dropped_count
        self._on_drop(dropped_count)
