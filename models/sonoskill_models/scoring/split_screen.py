"""Detection of a dual screen from the black gutter between its two panes."""

from dataclasses import dataclass

import numpy as np

from sonoskill.arrays import ImageArray


@dataclass(frozen=True)
class GutterConfig:
    min_tissue_contrast: int = 14
    """Grey levels above the image's black level from which a pixel counts as tissue."""
    max_gutter_tissue_fraction: float = 0.015
    """Of a gutter column's pixels. A label or the rim of a banner may cross it."""
    max_centre_offset: float = 0.07
    """The gutter's distance from the middle, as a fraction of the image width."""
    min_pane_tissue_fraction: float = 0.1
    """Of the pixels on each side of the gutter."""


_CONFIG = GutterConfig()


def has_central_gutter(canvas: ImageArray, config: GutterConfig = _CONFIG) -> bool:
    """Return whether a black column near the middle of the grey `canvas` has tissue on both sides.

    An acoustic shadow does not qualify, because the near field above it is bright.
    """
    # Padding around a letterboxed image is darker than a grabber's black, so use the middle rows.
    height, width = canvas.shape
    black_level = int(canvas[height // 3 : 2 * height // 3 : 4].min())
    tissue_fractions = (canvas[::2] > black_level + config.min_tissue_contrast).mean(axis=0)
    start = round((0.5 - config.max_centre_offset) * width)
    gutter = start + int(tissue_fractions[start : width - start].argmin())
    return bool(
        tissue_fractions[gutter] <= config.max_gutter_tissue_fraction
        and min(map(np.mean, np.split(tissue_fractions, [gutter])))
        >= config.min_pane_tissue_fraction
    )
