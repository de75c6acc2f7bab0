"""Tracking of a stable image area in a video of a scanner's screen."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import BoolArray, ImageArray
from sonoskill.crop import Crop
from sonoskill.errors import InputError
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill.images import to_grey
from sonoskill_models.screen.layout import Layout
from sonoskill_models.screen.preprocessing import CachedNetwork

_GRID_SIZE = (96, 72)


@dataclass(frozen=True)
class ImageAreaConfig:
    black_level: int = 12
    """In grey levels, as are the next two."""
    noise_level: int = 16
    flat_gradient: int = 2
    """A user-interface panel varies along a row by at most this much."""
    ui_change_fraction: float = 0.04
    """The fraction of samples that signals a new screen. A clock or a pointer changes fewer."""
    min_tissue_fraction: float = 0.9
    """The crop is retained while it contains this fraction of the tissue's bounding box."""
    max_ui_fraction: float = 0.1
    """The crop is replaced when more of it than this is non-black and outside the image area."""


_CONFIG = ImageAreaConfig()


class ImageAreaTracker:
    """Find the image area, and retain it for as long as it fits.

    The network runs once a second, and at once when a coarse grid of samples suggests a new
    screen. A late update only worsens the crop, because `Redactor` decides what may be shown.
    """

    def __init__(self, network: CachedNetwork) -> None:
        self._network = network
        self._layout: Layout | None = None
        self._area: Crop | None = None
        self._frame_shape: tuple[int, ...] = ()
        self._frames_since_update = 0
        self._samples: ImageArray = np.zeros(_GRID_SIZE[::-1], np.uint8)
        self._outside_mask: BoolArray = np.zeros(_GRID_SIZE[::-1], bool)
        self._fractions = (0.0, 0.0)

    def find_area(self, pixels: ImageArray, crop: Crop | None = None) -> Crop | None:
        """Return `crop`, or else the image area of `pixels`. Return None if it holds no tissue.

        Raise `InputError` if `crop` does not fit in `pixels`.
        """
        if crop and crop.intersect_with(Crop.from_image(pixels)) != crop:
            size = f"{pixels.shape[1]}x{pixels.shape[0]}"
            raise InputError(f"the crop {list(crop)} does not fit in a {size} frame")
        samples = to_grey(cv2.resize(pixels, _GRID_SIZE, interpolation=cv2.INTER_NEAREST))
        self._frames_since_update += 1
        if self._frames_since_update >= FRAME_RATE_HZ or not self._is_same_screen(pixels, samples):
            self._update_layout(pixels, samples)
        area = crop or self._area
        return (
            area
            if self._layout and area and area.intersect_with(self._layout.tissue).area
            else None
        )

    def _is_same_screen(self, pixels: ImageArray, samples: ImageArray) -> bool:
        if self._layout is None or pixels.shape[:2] != self._frame_shape:
            return False
        changed = cv2.absdiff(samples, self._samples)[self._outside_mask] > _CONFIG.noise_level
        flat_fraction, non_black_fraction = self._compute_fractions(samples)
        last_flat_fraction, last_non_black_fraction = self._fractions
        return bool(
            changed.sum() <= _CONFIG.ui_change_fraction * changed.size
            and flat_fraction < last_flat_fraction + _CONFIG.ui_change_fraction
            and non_black_fraction > last_non_black_fraction / 2
        )

    def _update_layout(self, pixels: ImageArray, samples: ImageArray) -> None:
        self._layout, self._frames_since_update = Layout.from_screen(self._network, pixels), 0
        if self._layout is None:
            return
        outside_mask = _create_outside_mask(self._layout.area, pixels.shape[:2])
        is_ui = (outside_mask & (samples - samples.min() > _CONFIG.black_level))[
            ~self._outside_mask
        ]
        tissue = self._layout.tissue
        if not (
            self._area
            and pixels.shape[:2] == self._frame_shape
            and self._area.intersect_with(tissue).area >= _CONFIG.min_tissue_fraction * tissue.area
            and is_ui.sum() <= _CONFIG.max_ui_fraction * is_ui.size
        ):
            self._area, self._frame_shape = self._layout.area, pixels.shape[:2]
            self._outside_mask = outside_mask
        self._samples, self._fractions = samples, self._compute_fractions(samples)

    def _compute_fractions(self, samples: ImageArray) -> tuple[float, float]:
        """Return the area's fraction that is flat, as a dialog is, and its non-black fraction."""
        non_black = (samples > _CONFIG.black_level) & ~self._outside_mask
        gradient = cv2.morphologyEx(samples, cv2.MORPH_GRADIENT, np.ones((1, 4), np.uint8))
        flat = non_black & (gradient <= _CONFIG.flat_gradient)
        return np.count_nonzero(flat) / flat.size, np.count_nonzero(non_black) / flat.size


def _create_outside_mask(area: Crop, frame_shape: tuple[int, ...]) -> BoolArray:
    """Return which of the grid's samples lie outside `area`."""
    outside = np.ones(frame_shape, np.uint8)
    area.crop_image(outside)[:] = 0
    return np.asarray(cv2.resize(outside, _GRID_SIZE, interpolation=cv2.INTER_NEAREST) > 0)
