import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.errors import InputError
from sonoskill.frames import Frame, pack_frame, unpack_frame

GREY = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
JPEG, PNG = (cv2.imencode(suffix, GREY)[1].tobytes() for suffix in (".jpg", ".png"))


def build_message(payload, *, time_s=0.0, size=(64, 48), encoding=0):
    return struct.pack("<QdHHI", 5, time_s, *size, encoding) + payload


def test_frame_header_matches_documented_layout():
    assert pack_frame(Frame(5, 1.5, GREY)) == build_message(GREY.tobytes(), time_s=1.5)


@pytest.mark.parametrize("pixels", [GREY, GREY[3:40, 5:50], np.dstack([GREY, GREY, GREY // 2])])
def test_pack_frame_round_trip_is_lossless(pixels):
    frame = unpack_frame(pack_frame(Frame(2**63, 0.25, pixels)))
    assert (frame.number, frame.time_s) == (2**63, 0.25)
    assert np.array_equal(frame.pixels, pixels)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"short", "24-byte header"),
        (build_message(GREY.tobytes()[:-1]), "3072 bytes"),
        (build_message(GREY.tobytes(), time_s=float("nan")), "capture time"),
        (build_message(GREY.tobytes(), encoding=9), "encoding 9"),
        (build_message(b"", size=(0, 0)), "got 0x0"),
        (build_message(b"junk", encoding=1), "cannot decode"),
        (build_message(JPEG[: len(JPEG) // 2], encoding=1), "truncated"),
        (build_message(PNG[: len(PNG) // 2], encoding=1), "truncated"),
        (build_message(JPEG, size=(32, 32), encoding=1), "image is 64x48"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unpack_frame_invalid_message_raises_with_cause(bad, cause):
    with pytest.raises(InputError, match=cause):
        unpack_frame(bad)


@pytest.mark.parametrize("side", [9000, 60000])
def test_unpack_frame_decompression_bomb_is_rejected(side):
    chunk = b"IHDR" + struct.pack(">II", side, side) + PNG[24:29]
    bomb = PNG[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + PNG[33:]
    with pytest.raises(InputError, match="4096"):
        unpack_frame(build_message(bomb, encoding=1))


@given(st.sampled_from([JPEG, PNG]), st.integers(0, 400), st.binary(max_size=8))
def test_unpack_frame_corrupt_message_gives_frame_or_input_error(file, offset, junk):
    whole = build_message(file, encoding=1)
    with suppress(InputError):
        frame = unpack_frame(whole[:offset] + junk + whole[offset + len(junk) :])
        assert frame.pixels.dtype == np.uint8
