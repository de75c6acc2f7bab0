"""Image decoding within size limits, and conversion of colour, bit depth and size."""

import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from sonoskill.arrays import ImageArray
from sonoskill.errors import InputError

MAX_SIDE_PX = 4096
MIN_SIDE_PX = 16
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")

type SampleArray = NDArray[Any]
"""Stored samples of 8 or 16 bits, (height, width) or (height, width, 3)."""


def check_size(width: int, height: int) -> None:
    """Raise `InputError` unless both sides are from `MIN_SIDE_PX` to `MAX_SIDE_PX`."""
    if min(width, height) < MIN_SIDE_PX or max(width, height) > MAX_SIDE_PX:
        raise InputError(
            f"a frame's size must be {MIN_SIDE_PX} to {MAX_SIDE_PX} pixels a side:"
            f" got {width}x{height}"
        )


def decode_image(data: bytes, *, formats: tuple[str, ...] = FORMATS) -> ImageArray:
    """Decode `data` to 8 bits. Raises `InputError` if it is not a valid image in `formats`."""
    samples = decode_samples(data, formats=formats)
    return convert_to_uint8(samples, samples.max())


def decode_samples(data: bytes, *, formats: tuple[str, ...] = FORMATS) -> SampleArray:
    """Decode `data` at its stored bit depth. The size is checked first, to bound the memory."""
    with read_image_header(data, formats) as header:
        check_size(*header.size)
    return _decode_with_opencv(data, header.format)


def find_tiff_page_offsets(header: Image.Image) -> list[int]:
    """Return the byte offset of each TIFF page, after checking its size. Others have no pages."""
    if not isinstance(header, TiffImageFile):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            pages = [(header.tag_v2.offset, header.size) for _ in ImageSequence.Iterator(header)]
    except (OSError, ValueError, TypeError, SyntaxError, KeyError) as error:
        raise InputError("the TIFF is truncated or damaged") from error
    for _, size in pages:
        check_size(*size)
    return [offset for offset, _ in pages]


def decode_tiff_pages(data: bytes, offsets: Sequence[int]) -> Iterator[SampleArray]:
    """Decode the TIFF pages at `offsets`.

    OpenCV seeks a page in linear time, so the header is patched to make each page the first.
    """
    patched_data = bytearray(data)
    for offset in offsets:
        patched_data[4:8] = offset.to_bytes(4, "little" if data.startswith(b"II") else "big")
        yield _decode_with_opencv(patched_data, "TIFF")


def _decode_with_opencv(data: bytes | bytearray, format_name: str | None) -> SampleArray:
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if samples is None:
        raise InputError(f"cannot decode the {format_name} image: it is truncated or damaged")
    check_integer_samples(samples)
    return np.asarray(samples)


def check_integer_samples(samples: SampleArray) -> None:
    """Raise `InputError` unless `samples` has an integer dtype."""
    if samples.dtype.kind not in "iu":
        raise InputError(f"pixels must be integers of 8 or 16 bits: got {samples.dtype}")


def read_image_header(data: bytes, formats: tuple[str, ...] = FORMATS) -> Image.Image:
    """Parse only the header of `data`. Raises `InputError` if it is in none of `formats`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return Image.open(io.BytesIO(data), formats=formats)
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is over {MAX_SIDE_PX} pixels a side") from error
    except (OSError, ValueError) as error:
        raise InputError(f"cannot decode the image as {' or '.join(formats)}") from error


def encode_jpeg(pixels: ImageArray, quality: int) -> bytes:
    """Return `pixels` as a JPEG file at `quality`, from 0 to 100."""
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def convert_to_uint8(samples: SampleArray, max_sample: int) -> ImageArray:
    """Shift `samples` to 8 bits. `max_sample` is the maximum of the whole image or series.

    Scanners store 8, 10, 12 or 16 bits in a 16-bit file, so the maximum determines the bit depth.
    """
    if samples.dtype == np.uint8:
        return samples
    bit_count = int(max_sample).bit_length()
    pixels: ImageArray = (samples.clip(0) >> max(bit_count + bit_count % 2 - 8, 0)).astype(np.uint8)
    return pixels


def to_grey(pixels: ImageArray) -> ImageArray:
    """Return grey or BGR `pixels` as (height, width) grey."""
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def to_bgr(pixels: ImageArray) -> ImageArray:
    """Return grey or BGR `pixels` as (height, width, 3) BGR."""
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def collapse_grey_channels(pixels: ImageArray) -> ImageArray:
    """Return one channel of `pixels` if all three are equal, or else `pixels` unchanged."""
    if pixels.ndim == 2:
        return pixels
    if np.ptp(pixels[::32, ::32], axis=2).any():  # A sparse sample detects most colour.
        return pixels
    green = cv2.extractChannel(pixels, 1)
    max_difference = cv2.norm(pixels, cv2.cvtColor(green, cv2.COLOR_GRAY2BGR), cv2.NORM_INF)
    return pixels if max_difference else green


def resample_to_square_pixels(pixels: ImageArray, pixel_aspect: float) -> ImageArray:
    """Scale the width of `pixels` by `pixel_aspect`, a pixel's width over its height."""
    height, width = pixels.shape[:2]
    square_width = round(width * pixel_aspect)
    if square_width == width:
        return pixels
    check_size(square_width, height)
    return np.asarray(cv2.resize(pixels, (square_width, height), interpolation=cv2.INTER_CUBIC))


def downsample_image(pixels: ImageArray, factor: int) -> ImageArray:
    """Average each block of `factor` by `factor` pixels."""
    return np.asarray(
        cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    )


def resize_image(pixels: ImageArray, width: int, height: int) -> ImageArray:
    """Resize without aliasing, by repeated halving, which is many times faster than INTER_AREA."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    return np.asarray(cv2.resize(pixels, (width, height)))
