"""Replay of a clip into a room, with the timing of a scanner and an NGIMU."""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sonoskill.frames import Frame
from sonoskill.messages import Score
from sonoskill.motion import MAX_AGE_S, Motion
from sonoskill.osc import build_sensors_datagram
from sonoskill_clients.client import Source

_UPTIME_S = 60.0
"""The device's clock is unset, and counts from a minute before the first frame."""


def replay_frames(
    frames: Iterable[Frame], motion: Motion, source: Source, osc_address: tuple[str, int] | None
) -> Iterator[Score]:
    """Send `frames` to `source` and `motion` to `osc_address` at recorded speed; yield scores.

    `osc_address` is a UDP (host, port), or None to send no motion. Each frame waits for the
    previous score. If that delays the replay, frames and motion catch up together, so they stay
    aligned and no frame is dropped. Raise the errors of `Source.score`.
    """
    family = socket.AF_INET6 if osc_address and ":" in osc_address[0] else socket.AF_INET
    times_s, sample_index = motion.time_s, 0
    first_s = start_s = None
    with socket.socket(family, socket.SOCK_DGRAM) as udp_socket:
        for frame in frames:
            if first_s is None or start_s is None:
                first_s, start_s = frame.time_s, time.monotonic() - frame.time_s + MAX_AGE_S
                sample_index = int(times_s.searchsorted(first_s - MAX_AGE_S))
            while (
                osc_address
                and sample_index < len(times_s)
                and times_s[sample_index] <= frame.time_s + 1e-6
            ):
                tag_s = times_s[sample_index] - first_s + _UPTIME_S
                datagram = build_sensors_datagram(tag_s, motion.gyro_dps[sample_index])
                _sleep_until(start_s + times_s[sample_index])
                with suppress(OSError):  # The device also ignores send errors.
                    udp_socket.sendto(datagram, osc_address)
                sample_index += 1
            _sleep_until(start_s + frame.time_s)
            yield source.score(frame)


def _sleep_until(monotonic_time_s: float) -> None:
    time.sleep(max(monotonic_time_s - time.monotonic(), 0))
