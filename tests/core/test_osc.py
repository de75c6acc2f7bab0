import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pythonosc.osc_message_builder import build_msg

from sonoskill.errors import InputError
from sonoskill.osc import build_sensors_datagram, parse_datagram

SAMPLE = build_sensors_datagram(12.5, [1, -2, 3])


def build_osc_bundle(*elements, tag=0):
    sized = (struct.pack(">i", len(element)) + element for element in elements)
    return b"#bundle\0" + struct.pack(">Q", tag) + b"".join(sized)


def test_osc_datagram_matches_device_nesting():
    sensors = build_msg("/sensors", [1.0, -2.0, 3.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1013.25]).dgram
    assert build_osc_bundle(build_osc_bundle(sensors, tag=25 << 31)) == SAMPLE


def test_osc_inner_time_tag_in_1900_is_preserved():
    (message,) = parse_datagram(SAMPLE)
    assert (message.address, message.time_s, message.floats[:3]) == (b"/sensors", 12.5, (1, -2, 3))


def test_osc_floats_are_parsed_until_first_string():
    battery = build_msg("/battery", [80.0, float("inf"), 4.0, 0.0, "Charging"]).dgram
    assert parse_datagram(build_osc_bundle(battery))[0] == (
        b"/battery",
        None,
        (80, float("inf"), 4, 0),
    )


@pytest.mark.parametrize(
    "bad",
    [
        b"",
        SAMPLE[:-1],
        build_osc_bundle() + struct.pack(">i", -4),
        build_osc_bundle(
            build_osc_bundle(
                build_osc_bundle(build_osc_bundle(build_osc_bundle(build_osc_bundle())))
            )
        ),
        build_msg("/sensors", [1.0, 2.0, 3.0]).dgram[:-2],
    ],
)
def test_osc_invalid_framing_is_rejected(bad):
    with pytest.raises(InputError):
        parse_datagram(bad)


@given(st.integers(0, len(SAMPLE)), st.binary(max_size=12))
def test_osc_corrupt_datagram_gives_messages_or_input_error(offset, junk):
    with suppress(InputError):
        messages = parse_datagram(SAMPLE[:offset] + junk + SAMPLE[offset + len(junk) :])
        assert all(message.address.startswith(b"/") for message in messages)
