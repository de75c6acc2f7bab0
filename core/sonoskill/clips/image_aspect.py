"""The pixel aspect that a still's header declares."""

from typing import NamedTuple

from PIL import ExifTags, Image

from sonoskill.clips.frame_source import is_non_square

_MAX_PIXEL_ASPECT = 3.0
"""A larger ratio of densities, either way, is a corrupt header."""
_DISPLAY_ASPECTS = (5 / 4, 4 / 3, 16 / 10, 16 / 9)
_DISPLAY_ASPECT_TOLERANCE = 0.03
"""A 720-column video frame is 2.3% wider than its nominal display aspect."""
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


class DeclaredAspect(NamedTuple):
    pixel_aspect: float = 1.0
    """A pixel's width over its height, in the upright image."""
    is_reliable: bool = False
    """Whether the header declares non-square pixels, and has only one plausible interpretation."""


def read_declared_aspect(header: Image.Image) -> DeclaredAspect:
    """Read the pixel aspect from the PNG, JFIF, TIFF or BMP pixel densities in `header`."""
    densities = header.info.get("dpi") or header.info.get("resolution")
    if densities:
        pixel_aspect, is_reliable = _divide_densities(*densities), True
    else:
        unitless_densities = header.info.get("aspect") or header.info.get("jfif_density") or (1, 1)
        pixel_aspect, is_reliable = _resolve_unitless_aspect(
            _divide_densities(*unitless_densities), header.width / header.height
        )
    if pixel_aspect == 1:
        return DeclaredAspect()
    is_transposed = header.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSING_ORIENTATIONS
    return DeclaredAspect(1 / pixel_aspect if is_transposed else pixel_aspect, is_reliable)


def _divide_densities(x_density: float, y_density: float) -> float:
    """Return the pixel aspect `y_density / x_density`, or 1 if it is nearly 1 or implausible."""
    pixel_aspect = float(y_density) / float(x_density) if x_density else 1.0
    is_plausible = 1 / _MAX_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT
    return pixel_aspect if is_plausible and is_non_square(pixel_aspect) else 1.0


def _resolve_unitless_aspect(standard_aspect: float, stored_aspect: float) -> DeclaredAspect:
    """Choose between `standard_aspect` and its reciprocal, for an image of `stored_aspect`.

    PNG defines the two unitless numbers as densities. FFmpeg, which writes most such files, stores
    a pixel's width and height there, which is the reciprocal. The interpretation that gives a
    common display aspect is chosen. If both or neither do, FFmpeg's is chosen, and is unreliable.
    """
    ffmpeg_aspect = 1 / standard_aspect
    matches = [
        pixel_aspect
        for pixel_aspect in (ffmpeg_aspect, standard_aspect)
        if any(
            abs(pixel_aspect * stored_aspect / display_aspect - 1) <= _DISPLAY_ASPECT_TOLERANCE
            for display_aspect in _DISPLAY_ASPECTS
        )
    ]
    return DeclaredAspect(matches[0], True) if len(matches) == 1 else DeclaredAspect(ffmpeg_aspect)
