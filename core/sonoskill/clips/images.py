"""Readers for one still, a multi-page TIFF and a numbered image series."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from sonoskill.clips.frame_source import FrameSource, TimedImage, TimestampStatus
from sonoskill.clips.image_aspect import DeclaredAspect, read_declared_aspect
from sonoskill.clips.image_series import has_still_names, sort_series
from sonoskill.errors import InputError
from sonoskill.images import (
    SampleArray,
    convert_to_uint8,
    decode_samples,
    decode_tiff_pages,
    find_tiff_page_offsets,
    read_image_header,
)

_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1", b"avif")
_TIFF_VOLUME_DESCRIPTION = re.compile(
    r"^ImageJ=(?=.*\nslices=)(?=.*\nspacing=)|<Pixels\b[^>]*\bSizeZ=\"(?!1\")", re.DOTALL
)
"""ImageJ calls the pages of every stack slices, but writes a spacing only for a volume."""
_TIFF_DESCRIPTION_TAG = 270


def is_image(header: bytes) -> bool:
    """Return whether `header`, a file's first bytes, has the signature of a still's format."""
    is_bmp = header.startswith(b"BM") and header[6:10] == bytes(4)
    return header.startswith(_SIGNATURES) or is_bmp or header[8:15] == b"WEBPVP8"


def is_heif(header: bytes) -> bool:
    """Return whether `header`, a file's first bytes, names a HEIF or AVIF brand."""
    return header[4:8] == b"ftyp" and header[8:12] in _HEIF_BRANDS


def reject_heif(path: Path) -> FrameSource:
    """Raise `InputError`. FFmpeg would decode only one tile of a HEIF image."""
    raise InputError(
        "HEIC, HEIF and AVIF images are not supported; export the image as JPEG or PNG"
    )


def open_image(path: Path) -> FrameSource:
    """Open the still or multi-page TIFF at `path`. Raises `InputError` if it is damaged."""
    data = path.read_bytes()
    with read_image_header(data) as header:
        aspect = read_declared_aspect(header)
        status = TimestampStatus.VOLUME if _is_volume(header) else TimestampStatus.NOT_IN_FORMAT
        offsets = find_tiff_page_offsets(header)
        if header.format in ("PNG", "WEBP") and getattr(header, "is_animated", False):
            raise InputError(f"an animated {header.format} is not supported; export it as a video")

    def read_samples() -> Iterator[tuple[SampleArray, float]]:
        pages = decode_tiff_pages(data, offsets) if len(offsets) > 1 else [decode_samples(data)]
        return ((page, aspect.pixel_aspect) for page in pages)

    return _create_source(read_samples, len(offsets) or 1, aspect, status)


def open_series(paths: list[Path]) -> FrameSource:
    """Open the numbered images `paths` as frames. Raises `InputError` if they are not a series."""
    series = sort_series(paths)

    def read_image(index: int) -> tuple[SampleArray, DeclaredAspect]:
        data = series[index].read_bytes()
        try:
            with read_image_header(data) as header:
                return decode_samples(data), read_declared_aspect(header)
        except InputError as error:
            raise InputError(f"image {index + 1} of {len(series)}: {error}") from error

    def read_samples() -> Iterator[tuple[SampleArray, float]]:
        for samples, aspect in map(read_image, range(len(series))):
            yield samples, aspect.pixel_aspect

    status = TimestampStatus.STILLS if has_still_names(paths) else TimestampStatus.NOT_IN_FORMAT
    return _create_source(read_samples, len(series), read_image(0)[1], status)


def _create_source(
    read_samples: Callable[[], Iterator[tuple[SampleArray, float]]],
    frame_count: int,
    first_aspect: DeclaredAspect,
    status: TimestampStatus,
) -> FrameSource:
    """Wrap `read_samples`, which yields each frame's samples and pixel aspect.

    All 16-bit frames are scaled by the maximum of the whole series, so their brightness is stable.
    """

    @functools.cache
    def find_max_sample() -> int:
        return max(int(samples.max()) for samples, _ in read_samples())

    def read_frames() -> Iterator[TimedImage]:
        for samples, pixel_aspect in read_samples():
            max_sample = 255 if samples.dtype == np.uint8 else find_max_sample()
            yield TimedImage(None, convert_to_uint8(samples, max_sample), pixel_aspect)

    metadata = {"aspect_declared": True} if first_aspect.is_reliable else {}
    return FrameSource(read_frames, frame_count, metadata, status)


def _is_volume(header: Image.Image) -> bool:
    """Return whether an ImageJ or OME description declares a TIFF's pages to be slices in space."""
    description = header.format == "TIFF" and header.getexif().get(_TIFF_DESCRIPTION_TAG)
    return isinstance(description, str) and bool(
        _TIFF_VOLUME_DESCRIPTION.search(description[:4096])
    )
