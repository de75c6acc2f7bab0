"""Measurement of a screen's stretch from the lettering of the scanner's parameter block."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.crop import Crop
from sonoskill.images import resize_image, to_grey
from sonoskill_models.inference.bundle import ASPECT_FILE, Bundle
from sonoskill_models.inference.runtime import Network

NORMALISED_AREA_HEIGHT = 560
"""The network sees the screen scaled so that the image area is this many pixels high."""
PATCH_SIZE = (128, 112)
"""Width and height of the patches that the network is trained on, in normalised pixels."""

_CELL_SIZE_PX = 16
_CENTRE_OFFSET_PX = (-10, -8)
"""From the cells with the highest precision to where a training patch is centred."""
_SEARCH_WINDOW = Crop(-208, -48, 320, 208)
"""Where the block is sought, in normalised pixels from the image area's top right corner."""
_MAX_COARSE_ERROR = 0.1
"""With a larger expected error the window has no parameter block, and one patch is enough."""
_PATCH_VARIANTS = tuple(
    (zoom, added_log_stretch, index * 5 % 13 - 6, index * 3 % 13 - 6)
    for index, (zoom, added_log_stretch) in enumerate(
        product((0.85, 0.94, 1.04, 1.15), (-0.11, -0.04, 0.04, 0.11))
    )
)
"""Zoom, added log stretch, and x and y offset in pixels. Their errors partly cancel."""


class LetteringMeasurement(NamedTuple):
    log_stretch: float
    """The natural logarithm of how many times too wide the glyphs are."""
    slope: float
    """Rise over run of the text lines. A camera beside the screen makes it non-zero."""
    expected_error: float
    """The network's own estimate of the absolute error of `log_stretch`."""

    @classmethod
    def from_pooled(cls, measurements: Sequence[LetteringMeasurement]) -> Self:
        """Return the inverse-variance weighted mean of one or more `measurements`.

        They show the same glyphs, so pooling does not reduce `expected_error` below their own.
        """
        values = np.array(measurements)
        return cls(*np.average(values, axis=0, weights=values[:, 2] ** -2).tolist())


def load_aspect_network(bundle: Bundle) -> Network:
    """Return the aspect network of `bundle`, or else the default one. Each file loads once."""
    return _load_network(bundle.get_screen_file(ASPECT_FILE))


@cache
def _load_network(path: Path) -> Network:
    return Network(path)


def measure_lettering(network: Network, screen: ImageArray, area: Crop) -> LetteringMeasurement:
    """Measure the parameter block at the top right of the image `area` of `screen`.

    Without a block in a font that `network` knows, the result's `expected_error` is large.
    """
    window = _extract_search_window(screen, area)
    log_precisions = _run_network(network, window)[0]
    rows, columns = np.indices(log_precisions.shape)
    weights = np.exp(log_precisions - log_precisions.max())
    cell = np.array([np.average(indices, weights=weights) for indices in (columns, rows)])
    centre = (cell + 0.5) * _CELL_SIZE_PX + _CENTRE_OFFSET_PX
    coarse = _measure_patch(network, window, centre, 1, 0)
    if coarse.expected_error > _MAX_COARSE_ERROR:
        return coarse
    # The network is most precise on nearly square glyphs, so the coarse stretch is undone first.
    return LetteringMeasurement.from_pooled(
        [
            _measure_patch(network, window, centre + offset, zoom, added - coarse.log_stretch)
            for zoom, added, *offset in _PATCH_VARIANTS
        ]
    )


def _extract_search_window(screen: ImageArray, area: Crop) -> ImageArray:
    """Return `_SEARCH_WINDOW` in grey, black where it lies outside `screen`."""
    zoom = area.height / NORMALISED_AREA_HEIGHT
    x, y, width, height = (math.ceil(value * zoom) for value in _SEARCH_WINDOW)
    translation = np.array([[1, 0, -(area.x + area.width + x)], [0, 1, -(area.y + y)]], float)
    window = cv2.warpAffine(screen, translation, (width, height), flags=cv2.INTER_NEAREST)
    return resize_image(to_grey(np.asarray(window)), *_SEARCH_WINDOW[2:])


def _measure_patch(
    network: Network, window: ImageArray, centre: FloatArray, zoom: float, added_log_stretch: float
) -> LetteringMeasurement:
    """Measure a patch of `window` around the (x, y) `centre`, resampled by a known distortion."""
    scales = zoom * np.array([np.exp(added_log_stretch), 1])
    translation = np.divide(PATCH_SIZE, 2) - scales * centre
    matrix = np.column_stack([np.diag(scales), translation])
    patch = np.asarray(cv2.warpAffine(window, matrix, PATCH_SIZE, flags=cv2.INTER_CUBIC))
    log_precisions, log_stretchs, slopes = _run_network(network, patch)
    precisions = np.exp(log_precisions)
    return LetteringMeasurement(
        float(np.average(log_stretchs, weights=precisions)) - added_log_stretch,
        float(np.average(slopes, weights=precisions)) * math.exp(added_log_stretch),
        float(1 / precisions.sum()),
    )


def _run_network(network: Network, pixels: ImageArray) -> FloatArray:
    """Return (3, rows, columns): each cell's log precision, log stretch and slope."""
    cells: FloatArray = network({"pixels": pixels[None, None]})["logits"][0].astype(np.float64)
    return cells
