"""The messages that wait to be sent on one WebSocket."""

import asyncio
from collections import deque
from contextlib import suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

_MAX_MESSAGE_COUNT = 256


class SendQueue:
    """Never block a writer. For a slow reader, drop the oldest scores above `max_score_count`."""

    def __init__(self, *, max_score_count: int, has_previews: bool = False) -> None:
        self.has_previews = has_previews
        self._max_score_count = max_score_count
        self._entries: deque[tuple[bool, bytes | None, str]] = deque()
        self._score_count = 0
        self._has_entries = asyncio.Event()

    def __len__(self) -> int:
        return len(self._entries)

    def put_message(self, message_json: str) -> None:
        """Queue a message that newer scores must not displace."""
        if len(self._entries) - self._score_count < _MAX_MESSAGE_COUNT:
            self._entries.append((False, None, message_json))
            self._has_entries.set()

    def put_score(self, score_json: str, preview: bytes | None = None) -> None:
        """Queue a score. It and its `preview` are sent together or not at all."""
        if self._score_count == self._max_score_count:
            del self._entries[next(i for i, (is_score, *_) in enumerate(self._entries) if is_score)]
        else:
            self._score_count += 1
        self._entries.append((True, preview if self.has_previews else None, score_json))
        self._has_entries.set()

    def clear(self) -> None:
        """Remove every queued message."""
        self._entries.clear()
        self._score_count = 0

    async def send_messages(self, socket: WebSocket) -> None:
        """Send the queued messages until `socket` closes."""
        with suppress(WebSocketDisconnect, RuntimeError):
            while await self._has_entries.wait():
                self._has_entries.clear()
                while self._entries:
                    is_score, preview, message_json = self._entries.popleft()
                    self._score_count -= is_score
                    if preview:
                        await socket.send_bytes(preview)
                    await socket.send_text(message_json)
