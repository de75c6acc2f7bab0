"""Reception from one NGIMU, and configuration of its destination."""

import asyncio
import logging
import math
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from pythonosc.osc_message_builder import build_msg

from sonoskill.arrays import FloatArray
from sonoskill.clock import RemoteClock
from sonoskill.errors import InputError
from sonoskill.messages import ImuStatus
from sonoskill.osc import parse_datagram
from sonoskill_server.settings import RoomSettings

RATE_HZ = 400.0
_MAX_SAMPLE_COUNT = 4000
"""The size of the buffer, and the maximum that is read in a second."""
_BATTERY_RATE_HZ = 1.0
_RETRY_DELAYS_S = tuple(3 * 1.4**number for number in range(20))
"""The delay after each attempt to configure the device. Twenty attempts span over an hour."""
_DEVICE_OFF_TIMEOUT_S = 60.0
_BUFFER_BYTES = 2**20
_MAX_DATAGRAM_BYTES = 8192

log = logging.getLogger(__name__)


class NgimuListener(asyncio.DatagramProtocol):
    """Buffer the newest gyroscope samples, timed on this machine's clock."""

    def __init__(
        self, settings: RoomSettings, get_time: Callable[[], float] = time.monotonic
    ) -> None:
        self._device = (str(settings.ngimu[0]), settings.ngimu[1]) if settings.ngimu else None
        self._get_time = get_time
        self._clock = RemoteClock()
        self._samples: deque[tuple[float, ...]] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._arrival_times_s: deque[float] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._battery_percent: float | None = None
        self._retry_delays_s = deque(_RETRY_DELAYS_S)
        self._next_retry_time_s = -math.inf
        self._last_datagram_time_s = math.inf
        self._transport: asyncio.DatagramTransport | None = None
        self.port = settings.osc_port or 0

    async def listen(self, host: str) -> None:
        """Listen on `host`, or, for a named device, on the interface that leads to it."""
        try:
            if self._device:
                with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
                    route.connect(self._device)  # Looks up the route, and sends nothing.
                    host = route.getsockname()[0]
            self._transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
                lambda: self, local_addr=(host, self.port)
            )
        except OSError as error:
            action = "reach the NGIMU or " * bool(self._device)
            raise InputError(
                f"cannot {action}listen on UDP port {self.port}: {error.strerror}"
            ) from error
        listener = self._transport.get_extra_info("socket")
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        self.port = listener.getsockname()[1]
        self.resend_configuration()

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def resend_configuration(self) -> None:
        """Configure a named device that is silent or slow, until it acknowledges or retries end."""
        if not self._device or not self._transport or not self._retry_delays_s:
            return
        if self._get_time() < self._next_retry_time_s or self._measure_rate_hz() > RATE_HZ / 2:
            return
        self._next_retry_time_s = self._get_time() + self._retry_delays_s.popleft()
        host = self._transport.get_extra_info("sockname")[0]
        # On Windows, a "port unreachable" in reply ends reading on the socket that sent.
        with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            for message in (
                build_msg("/wifi/send/ip", host),
                build_msg("/wifi/send/port", self.port),
                build_msg("/rate/sensors", RATE_HZ),
                build_msg("/rate/battery", _BATTERY_RATE_HZ),
                build_msg("/apply", []),
            ):
                sender.sendto(message.dgram, self._device)
        if not self._retry_delays_s:
            log.warning(
                "the NGIMU at %s has not acknowledged its settings:"
                " switch it on and restart the service",
                self._device[0],
            )

    def datagram_received(self, data: bytes, addr: tuple[str | Any, int]) -> None:
        if self._device and addr[0] != self._device[0]:
            return
        if len(data) > _MAX_DATAGRAM_BYTES or self._measure_rate_hz() >= _MAX_SAMPLE_COUNT:
            return
        arrival_time_s = self._get_time()
        if (
            arrival_time_s - self._last_datagram_time_s > _DEVICE_OFF_TIMEOUT_S
        ):  # It may have been reset.
            self._retry_delays_s = deque(_RETRY_DELAYS_S)
            self._next_retry_time_s = arrival_time_s + _RETRY_DELAYS_S[0]
        self._last_datagram_time_s = arrival_time_s
        with suppress(InputError):  # UDP has no reply channel. The rate shows the loss.
            messages = parse_datagram(data)
            samples = [m for m in messages if m.address == b"/sensors" and len(m.floats) >= 3]
            # Of several samples in one datagram, only the newest says anything about the delay.
            tags_s = [sample.time_s for sample in samples if sample.time_s is not None]
            offset_s = self._clock.update_offset(max(tags_s), arrival_time_s) if tags_s else 0
            for _, tag_s, floats in samples:
                self._samples.append((tag_s + offset_s if tag_s else arrival_time_s, *floats[:3]))
                self._arrival_times_s.append(arrival_time_s)
            for address, _, floats in messages:
                if address == b"/battery" and floats and math.isfinite(floats[0]):
                    self._battery_percent = round(floats[0], 1)
                if address == b"/rate/sensors" and floats == (RATE_HZ,):  # Its echo of a setting.
                    self._retry_delays_s.clear()

    def pop_samples(self) -> FloatArray:
        """Remove and return the samples since the last call, as (n, 4) rows of time and x, y, z."""
        rows = np.array(self._samples).reshape(-1, 4)
        self._samples.clear()
        return rows

    def get_status(self) -> ImuStatus:
        return ImuStatus(rate_hz=self._measure_rate_hz(), battery_percent=self._battery_percent)

    def _measure_rate_hz(self) -> int:
        window_start_time_s = self._get_time() - 1
        while self._arrival_times_s and self._arrival_times_s[0] < window_start_time_s:
            self._arrival_times_s.popleft()
        return len(self._arrival_times_s)
