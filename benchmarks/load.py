"""Live load: frames at a fixed 30 Hz whatever the replies do, with motion at 400 Hz."""

import asyncio
import json
import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import uvloop
from websockets.asyncio.client import ClientConnection, connect

from sonoskill.osc import build_sensors_datagram

_WARM_UP_FRAMES = 30
_SAMPLE = build_sensors_datagram(1, [3, -8, 5])
_TIME_TAG_SLICE = slice(28, 36)


@dataclass
class LoadCounters:
    sent: int = 0
    scored: int = 0
    counted_drops: int = 0
    round_trips_ms: list[float] = field(default_factory=list)


def run_load(
    urls: Sequence[str],
    messages: Sequence[bytes],
    seconds: float,
    osc_ports: Sequence[int] = (),
    *,
    watched: bool = False,
) -> list[LoadCounters]:
    """Send `messages` to each of `urls` for `seconds`, and return each source's counters.

    The sources are spread evenly over a frame period. Motion goes to `osc_ports` on loopback. With
    `watched`, each room also has a viewer.
    """

    async def run_sources() -> list[LoadCounters]:
        jobs = [send_motion(osc_ports), *(receive_previews(url) for url in urls if watched)]
        background_tasks = [asyncio.create_task(job) for job in jobs]
        sources = [
            send_frames(url, messages, seconds, n / len(urls) / 30) for n, url in enumerate(urls)
        ]
        room_counters = await asyncio.gather(*sources)
        for task in background_tasks:
            task.cancel()
        return room_counters

    return uvloop.run(run_sources())


async def send_frames(
    url: str,
    messages: Sequence[bytes],
    seconds: float,
    delay_s: float = 0,
    check: Callable[[dict[str, Any]], None] = lambda _: None,
) -> LoadCounters:
    """Send `messages` cyclically to `url` for `seconds`, after `delay_s`; `check` each score."""
    counters, count = LoadCounters(), round(30 * seconds)
    sent_s: dict[int, float] = {}

    async def receive_scores(connection: ClientConnection) -> None:
        async for text in connection:
            if (reply := json.loads(text))["type"] != "score":
                continue
            elapsed_ms = 1000 * (time.monotonic() - sent_s.pop(reply["frame"]))
            counters.scored, counters.counted_drops = counters.scored + 1, reply["dropped"]
            if reply["frame"] >= _WARM_UP_FRAMES:
                counters.round_trips_ms.append(elapsed_ms)
            check(reply)
            if reply["frame"] == count - 1:
                return

    async with connect(
        url, compression=None, proxy=None, ping_interval=None, close_timeout=1
    ) as connection:
        receive_task = asyncio.create_task(receive_scores(connection))
        start_s = time.monotonic() + 0.5 + delay_s
        for number in range(count):
            message = renumber_frame(messages[number % len(messages)], number)
            await asyncio.sleep(start_s + number / 30 - time.monotonic())
            # Latency counts from the frame's scheduled period, even if the sender is late.
            sent_s[number] = min(time.monotonic(), start_s + (number + 1) / 30)
            await connection.send(message)
            counters.sent += 1
        with suppress(TimeoutError):
            await asyncio.wait_for(receive_task, 2)
    return counters


async def receive_previews(url: str) -> None:
    """Receive the scores and previews of the room whose frames URL is `url`, until cancelled."""
    async with connect(get_previews_url(url), compression=None, proxy=None) as connection:
        async for _ in connection:
            pass


def renumber_frame(message: bytes, number: int) -> bytes:
    """Return the frame `message` with `number` and the matching 30 Hz timestamp."""
    return struct.pack("<Qd", number, number / 30) + memoryview(message)[16:]


async def send_motion(ports: Sequence[int]) -> None:
    """Send 400 Hz motion samples to the loopback UDP `ports`, until cancelled."""
    datagram, start_s, sent = bytearray(_SAMPLE), time.monotonic(), 0
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        while ports:
            await asyncio.sleep(0.005)
            while sent < 400 * (time.monotonic() - start_s):
                sent += 1
                datagram[_TIME_TAG_SLICE] = (2**32 * sent // 400).to_bytes(8)
                for port in ports:
                    udp.sendto(datagram, ("127.0.0.1", port))


def get_frames_url(url: str, room: str) -> str:
    """Return the frames WebSocket URL of `room` in the service at `url`."""
    return f"{url.replace('http', 'ws')}/v1/rooms/{room}/frames"


def get_previews_url(frames_url: str) -> str:
    """Return the viewer WebSocket URL, with previews, of the room at `frames_url`."""
    return f"{frames_url.removesuffix('frames')}scores?preview=true"
