"""Why a frame that shows the anatomy is not fit to measure."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.ellipse import Ellipse
from sonoskill.images import to_grey
from sonoskill.messages import Hint
from sonoskill.segment import MAX_STEEPNESS_DEG, Segment
from sonoskill.shapes import Outline
from sonoskill_models.inference.outputs import ImageArtefact


@dataclass(frozen=True)
class HintConfig:
    min_span_fraction: float = 0.3
    """Anatomy that spans less of the image's height is too small."""
    angle_error_deg: float = 4.0
    max_outside_fraction: float = 0.15
    """With more of its outline outside the image, the anatomy is cut off."""
    max_colour_fraction: float = 0.015
    """With more of the anatomy in colour, Doppler is on. Calipers cover less."""
    max_dark_fraction: float = 0.22
    """With more of its width in dark columns, the anatomy is shadowed."""
    dark_brightness_ratio: float = 0.25
    """A column is dark below this fraction of the columns' upper quartile."""
    min_artefact_probability: float = 0.35
    """Below 0.5, because the frame is already negative and only needs a reason."""
    min_colour_distance: int = 60
    """The distance of a Doppler colour from the image's tint, in grey levels."""
    tint_blend_count: int = 5


_CONFIG = HintConfig()
_PATCH_SIZE_PX = 80
_PATCH_MASK = cv2.circle(
    np.zeros((_PATCH_SIZE_PX, _PATCH_SIZE_PX), np.uint8),
    (_PATCH_SIZE_PX // 2,) * 2,
    _PATCH_SIZE_PX // 2,
    (1,),
    -1,
)
_ARTEFACT_HINTS = {
    ImageArtefact.CUT_OFF: Hint.CUT_OFF,
    ImageArtefact.SHADOWED: Hint.SHADOWED,
    ImageArtefact.BLURRED: Hint.TOO_FAST,
}


def select_hint(
    outline: Outline | None, pixels: ImageArray, artefacts: Mapping[ImageArtefact, float]
) -> Hint:
    """Return the likeliest reason why the image `pixels` is negative.

    `artefacts` holds each artefact's probability, and `outline` is the anatomy's, if any.
    """
    if artefacts[ImageArtefact.SPLIT_SCREEN] > 0.5:
        return Hint.SPLIT_SCREEN
    if artefacts[ImageArtefact.DOPPLER] > 0.5:
        return Hint.DOPPLER
    if outline and (framing_hint := _find_framing_hint(outline, pixels)):
        return framing_hint
    likeliest = max(_ARTEFACT_HINTS, key=artefacts.__getitem__)
    if artefacts[likeliest] > _CONFIG.min_artefact_probability:
        return _ARTEFACT_HINTS[likeliest]
    is_shadowed = (
        isinstance(outline, Ellipse)
        and _compute_dark_fraction(pixels, outline) > _CONFIG.max_dark_fraction
    )
    return Hint.SHADOWED if is_shadowed else Hint.OFF_PLANE


def _find_framing_hint(outline: Outline, pixels: ImageArray) -> Hint | None:
    height, width = pixels.shape[:2]
    x, y = outline.region.sample_points(32).T
    if np.mean((x < 0) | (x > width) | (y < 0) | (y > height)) > _CONFIG.max_outside_fraction:
        return Hint.CUT_OFF
    if (
        isinstance(outline, Segment)
        and outline.steepness_deg > MAX_STEEPNESS_DEG - _CONFIG.angle_error_deg
    ):
        return Hint.TOO_STEEP
    span = outline.size * 1.4 if isinstance(outline, Segment) else outline.a + outline.b
    is_small = span < _CONFIG.min_span_fraction * max(height, 0.75 * width)
    return Hint.TOO_SMALL if is_small else None


def _compute_dark_fraction(pixels: ImageArray, outline: Ellipse) -> float:
    """Return the fraction of the width of `outline` that is nearly black from top to bottom."""
    columns = to_grey(_extract_patch(pixels, outline)).mean(axis=0)
    return float(np.mean(columns < _CONFIG.dark_brightness_ratio * np.percentile(columns, 75)))


def _extract_patch(pixels: ImageArray, outline: Ellipse) -> ImageArray:
    """Return the content of `outline`, warped to a circle that fills a small square."""
    to_image = np.column_stack(
        [outline.axes * 2 / _PATCH_SIZE_PX, outline.centre - outline.axes.sum(1)]
    )
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpAffine(pixels, to_image, (_PATCH_SIZE_PX, _PATCH_SIZE_PX), flags=flags)
    )


def has_doppler(pixels: ImageArray, outline: Ellipse) -> bool:
    """Return whether patches of strong colour lie within `outline` in `pixels`.

    A tinted grey map, such as sepia, fades from its tint to white in the highlights. A colour is
    therefore strong if it is far from every blend of the two, at any brightness. Calipers are too
    thin to form a patch.
    """
    if pixels.ndim == 2:
        return False
    patch = _extract_patch(pixels, outline).astype(np.float32)
    blends = np.linspace(_estimate_tint(pixels), np.full(3, 3**-0.5), _CONFIG.tint_blend_count)
    blends /= np.linalg.norm(blends, axis=1, keepdims=True)
    projections = blends.astype(np.float32) @ patch.reshape(-1, 3).T
    squared_norms = cv2.transform(patch * patch, np.ones((1, 3)))
    squared_distances = (
        squared_norms - projections.max(axis=0).reshape(_PATCH_SIZE_PX, _PATCH_SIZE_PX) ** 2
    )
    is_strong = _PATCH_MASK * (squared_distances > _CONFIG.min_colour_distance**2)
    patches = cv2.morphologyEx(is_strong, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    return bool(
        np.count_nonzero(patches) > _CONFIG.max_colour_fraction * np.count_nonzero(_PATCH_MASK)
    )


def _estimate_tint(pixels: ImageArray) -> FloatArray:
    """Return the (3,) median colour of the pixels of above-average brightness, at unit length."""
    stride = -(-len(pixels) // 48)
    channels = pixels[::stride, ::stride].reshape(-1, 3).T + np.float32(1)
    brightness = channels[0] + channels[1] + channels[2]
    colours = np.sort((channels / brightness).compress(brightness >= brightness.mean(), axis=1))
    median: FloatArray = colours[:, colours.shape[1] // 2]
    return median / float(np.linalg.norm(median))
