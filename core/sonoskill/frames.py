"""A video frame, and the binary message that carries one."""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.errors import InputError
from sonoskill.framing import Framing
from sonoskill.images import check_size, collapse_grey_channels, decode_image, encode_jpeg

FRAME_RATE_HZ = 30
MAX_MESSAGE_BYTES = 32 * 2**20

_HEADER = struct.Struct("<QdHHI")
_MAX_TIME_S = 1e11


class Encoding(IntEnum):
    RAW_GREY = 0
    JPEG_OR_PNG = 1
    RAW_BGR = 2


_RAW_CHANNELS: dict[int, tuple[int, ...]] = {Encoding.RAW_GREY: (), Encoding.RAW_BGR: (3,)}


@dataclass(frozen=True, slots=True)
class Frame:
    """One image of a video.

    >>> Frame(0, 0.0, cv2.imread("screen.png"))
    """

    number: int
    time_s: float
    """Capture time on the sender's clock."""
    pixels: ImageArray
    """uint8: (height, width) grey or (height, width, 3) blue-green-red, with square pixels."""
    framing: Framing | None = None
    """This frame's own scale and image area, which override those of the whole video."""


class FrameHeader(NamedTuple):
    number: int
    time_s: float
    width: int
    height: int
    encoding: int


def pack_frame(frame: Frame, *, jpeg_quality: int | None = None) -> bytes:
    """Return the binary message of `frame`: lossless, unless `jpeg_quality` is given.

    Raise `InputError` if its pixels are not uint8.
    """
    pixels = collapse_grey_channels(frame.pixels)
    if pixels.dtype != np.uint8:
        raise InputError(f"a frame's pixels must be uint8: got {pixels.dtype}")
    if jpeg_quality is None:
        encoding = Encoding.RAW_GREY if pixels.ndim == 2 else Encoding.RAW_BGR
        payload = np.ascontiguousarray(pixels).data
    else:
        encoding, payload = Encoding.JPEG_OR_PNG, memoryview(encode_jpeg(pixels, jpeg_quality))
    height, width = pixels.shape[:2]
    return _HEADER.pack(frame.number, frame.time_s, width, height, encoding) + payload


def read_header(message: bytes) -> FrameHeader:
    """Return the header of `message`, without decoding the pixels.

    Raise `InputError` if the time, the encoding, the size or the payload's length is invalid.
    """
    if len(message) < _HEADER.size:
        raise InputError(f"a frame starts with a {_HEADER.size}-byte header: got {len(message)}")
    header = FrameHeader(*_HEADER.unpack_from(message))
    if not math.isfinite(header.time_s) or abs(header.time_s) > _MAX_TIME_S:
        raise InputError(f"the capture time must be a number of seconds: got {header.time_s}")
    if header.encoding not in list(Encoding):
        raise InputError(
            f"unknown encoding {header.encoding}: use 0 (raw grey), 1 (JPEG or PNG) or 2 (raw BGR)"
        )
    check_size(header.width, header.height)
    if header.encoding in _RAW_CHANNELS:
        expected = math.prod((header.width, header.height, *_RAW_CHANNELS[header.encoding]))
        if (byte_count := len(message) - _HEADER.size) != expected:
            raise InputError(
                f"a {header.width}x{header.height} frame in encoding {header.encoding} has"
                f" {expected} bytes of pixels: got {byte_count}"
            )
    return header


def unpack_frame(message: bytes) -> Frame:
    """Return the frame in the binary `message`, or raise `InputError` if it is invalid."""
    return read_pixels(read_header(message), message)


def read_pixels(header: FrameHeader, message: bytes, framing: Framing | None = None) -> Frame:
    """Return the frame in `message`, whose `header` has been read, with `framing` attached.

    Raise `InputError` if the image cannot be decoded or differs in size from `header`.
    """
    number, time_s, width, height, encoding = header
    if encoding in _RAW_CHANNELS:
        samples = np.frombuffer(message, np.uint8, offset=_HEADER.size)
        return Frame(
            number, time_s, samples.reshape(height, width, *_RAW_CHANNELS[encoding]), framing
        )
    pixels = decode_image(message[_HEADER.size :], formats=("JPEG", "PNG"))
    if pixels.shape[:2] != (height, width):
        decoded_size = f"{pixels.shape[1]}x{pixels.shape[0]}"
        raise InputError(f"the header says {width}x{height}, but the image is {decoded_size}")
    return Frame(number, time_s, pixels, framing)
