"""Conversion of decoded video frames to progressive, upright images."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby
from typing import NamedTuple, cast

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange

from sonoskill.arrays import ImageArray
from sonoskill.clips.frame_source import TimedImage
from sonoskill.images import collapse_grey_channels


class DecodedFrame(NamedTuple):
    frame: av.VideoFrame
    time_s: float
    pixel_aspect: float


class Orientation(NamedTuple):
    """The steps, in order, that make a stored frame upright."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False


def convert_frames(frames: Iterable[DecodedFrame]) -> Iterator[TimedImage]:
    """Deinterlace the `frames` that are flagged as interlaced, and apply the display matrix."""
    orientation = None
    for (is_interlaced, *_), group in groupby(frames, _get_filter_key):
        for frame, time_s, pixel_aspect in _deinterlace_frames(group) if is_interlaced else group:
            orientation = orientation or _read_orientation(frame)
            pixels = _convert_to_array(frame)
            if orientation.transpose:
                pixels, pixel_aspect = pixels.swapaxes(0, 1), 1 / pixel_aspect
            pixels = pixels[:: -1 if orientation.flip_y else 1, :: -1 if orientation.flip_x else 1]
            yield TimedImage(time_s, np.ascontiguousarray(pixels), pixel_aspect)


def _get_filter_key(decoded: DecodedFrame) -> tuple[bool, int, int, str]:
    frame = decoded.frame
    return bool(frame.interlaced_frame), frame.width, frame.height, frame.format.name


def _deinterlace_frames(frames: Iterator[DecodedFrame]) -> Iterator[DecodedFrame]:
    """Yield one progressive frame for each of `frames`, which share a size and pixel format.

    bwdif interpolates only where the image moves, so the ruler and text keep their resolution.
    """
    first = next(frames)
    graph = Graph()
    source = graph.add_buffer(
        width=first.frame.width,
        height=first.frame.height,
        format=first.frame.format,
        time_base=first.frame.time_base or Fraction(1),
    )
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink"))
    graph.configure()
    pending: deque[DecodedFrame] = deque()
    for decoded in chain([first], frames, [None]):
        if decoded:
            pending.append(decoded)
        graph.vpush(decoded.frame if decoded else None)
        with suppress(av.BlockingIOError, av.EOFError):
            while pending:
                progressive_frame = graph.vpull()
                yield pending.popleft()._replace(frame=progressive_frame)


def _read_orientation(frame: av.VideoFrame) -> Orientation:
    """Read the display matrix of `frame`. PyAV's `frame.rotation` omits its mirroring.

    The matrix maps a stored point (x, y) to the displayed point (a x + c y, b x + d y).
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(cast(bytes, matrix), np.int32)[:5].tolist()
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


def _convert_to_array(frame: av.VideoFrame) -> ImageArray:
    """Convert `frame` to grey if it has no colour, which is many times faster, or else to BGR."""
    if frame.format.name == "yuv420p" and frame.color_range != ColorRange.JPEG:
        luma, *chroma = (
            np.frombuffer(cast(bytes, plane), np.uint8).reshape(-1, plane.line_size)[
                :, : plane.width
            ]
            for plane in frame.planes
        )
        if all(plane.min() >= 126 and plane.max() <= 130 for plane in chroma):
            full_range: ImageArray = cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
            return full_range
    pixels = frame.to_ndarray(format="gray" if frame.format.name == "gray" else "bgr24")
    return collapse_grey_channels(np.asarray(pixels, np.uint8))
