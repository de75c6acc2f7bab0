"""The NGIMU's OSC datagrams.

python-osc builds them. Its parser is not used: it loses past time tags, hangs on a negative
length and accepts a float that is cut short.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pythonosc.osc_bundle_builder import OscBundleBuilder
from pythonosc.osc_message_builder import build_msg

from sonoskill.errors import InputError

_BUNDLE_PREFIX = b"#bundle\0"
_BUNDLE_HEADER_BYTES = 16
_MAX_DEPTH = 4
_SECONDS_1900_TO_1970 = 2_208_988_800


class OscMessage(NamedTuple):
    address: bytes
    time_s: float | None
    """The innermost bundle's tag, in seconds from 1900 on the device's clock."""
    floats: tuple[float, ...]
    """The arguments, up to the first that is not a float."""


def parse_datagram(datagram: bytes) -> list[OscMessage]:
    """Return the messages in `datagram`, or raise `InputError` if it is malformed."""
    return list(_parse_element(datagram, None, 0))


def build_sensors_datagram(time_s: float, gyro_dps: Sequence[float]) -> bytes:
    """Return a `/sensors` sample of `gyro_dps` at `time_s`, in seconds from 1900.

    As the device does over Wi-Fi, it nests a tagged bundle in an untagged one.
    """
    other_sensor_values = [0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1013.25]
    tagged = OscBundleBuilder(time_s - _SECONDS_1900_TO_1970)  # type: ignore[arg-type]
    tagged.add_content(build_msg("/sensors", [*map(float, gyro_dps), *other_sensor_values]))
    inner = tagged.build().dgram
    return _BUNDLE_PREFIX + struct.pack(">Qi", 0, len(inner)) + inner


def _parse_element(data: bytes, time_s: float | None, depth: int) -> Iterator[OscMessage]:
    if not data.startswith(_BUNDLE_PREFIX):
        yield _parse_message(data, time_s)
        return
    if depth == _MAX_DEPTH:
        raise InputError(f"OSC bundles are nested more than {_MAX_DEPTH} deep")
    if len(data) < _BUNDLE_HEADER_BYTES:
        raise InputError("an OSC bundle ends inside its time tag")
    tag = int.from_bytes(data[len(_BUNDLE_PREFIX) : _BUNDLE_HEADER_BYTES])
    if tag > 1:  # 0 is the device's "no time" and 1 is OSC's "immediately".
        time_s = tag / 2**32
    start = _BUNDLE_HEADER_BYTES
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise InputError("an OSC element is longer than its bundle")
        yield from _parse_element(data[start + 4 : end], time_s, depth + 1)
        start = end


def _parse_message(data: bytes, time_s: float | None) -> OscMessage:
    address, remainder = _split_string(data)
    if not address.startswith(b"/"):
        raise InputError("an OSC address starts with '/'")
    types, arguments = _split_string(remainder) if remainder else (b",", b"")
    float_count = len(types[1:]) - len(types[1:].lstrip(b"f"))
    if len(arguments) < 4 * float_count:
        raise InputError("an OSC message ends inside its arguments")
    return OscMessage(address, time_s, struct.unpack_from(f">{float_count}f", arguments))


def _split_string(data: bytes) -> tuple[bytes, bytes]:
    """Return the string at the start of `data`, and the bytes after its one to four zeros."""
    end = data.find(0)
    if end < 0:
        raise InputError("an OSC string has no end")
    return data[:end], data[end + 4 - end % 4 :]
