"""Comparison of images at a size where noise averages out and speckle does not."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray

THUMBNAIL_SIZE = (96, 72)
MAX_CALIPER_FRACTION = 0.15
"""Calipers and their read-out may change this fraction of the non-black pixels."""
BLACK_LEVEL = 8
"""The grey level above which a pixel is not black."""


@dataclass(frozen=True)
class GrabberNoiseConfig:
    max_mean_difference: float = 0.6
    """In grey levels, over the whole canvas."""
    max_pixel_difference: int = 6
    """In grey levels, at any pixel."""


_CONFIG = GrabberNoiseConfig()


def create_thumbnail(grey: ImageArray | FloatArray) -> FloatArray:
    """Return the image `grey` as float32, resized to `THUMBNAIL_SIZE`."""
    return np.asarray(
        cv2.resize(grey.astype(np.float32), THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    )


def compute_difference(
    before: FloatArray, after: FloatArray, occluded_fraction: float = MAX_CALIPER_FRACTION
) -> float:
    """Return the largest difference between `before` and `after`, in grey levels.

    Black pixels, and the `occluded_fraction` of the others that differ most, are ignored.
    """
    differences = np.abs(before - after)[np.maximum(before, after) > BLACK_LEVEL]
    if not differences.size:
        return 0.0
    rank = int(differences.size * (1 - occluded_fraction))
    return float(np.partition(differences, rank)[rank])


def is_redrawn(before: ImageArray | None, after: ImageArray) -> bool:
    """Return whether the canvases `before` and `after` differ by more than a grabber's noise."""
    if before is None:
        return True
    return (
        cv2.norm(before, after, cv2.NORM_INF) > _CONFIG.max_pixel_difference
        or cv2.norm(before, after, cv2.NORM_L1) > _CONFIG.max_mean_difference * after.size
    )
