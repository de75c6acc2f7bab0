"""Preprocessing of a screen for the layout and text networks, and caching of their outputs."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.images import resize_image, to_grey
from sonoskill_models.inference.runtime import Network

LAYOUT_SIZE = (256, 192)
LAYOUT_STRIDE = 4
TEXT_STRIDE = 8
TEXT_MULTIPLE = 32
"""The text network takes any size whose sides are multiples of this."""


@dataclass(frozen=True)
class TextInputConfig:
    max_pixel_count: int = 500_000
    """In a 1080p screen's image area, the smallest legible text is then five pixels high."""


_CONFIG = TextInputConfig()


class CachedNetwork:
    """A screen network for one video. It does not run again on a repeated input."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._cached: tuple[ImageArray, FloatArray] | None = None

    def __call__(self, network_input: ImageArray) -> FloatArray:
        """Return the (outputs, height, width) logits for the cells of `network_input`."""
        if (cached := self._cached) is None or not np.array_equal(cached[0], network_input):
            cached = self._cached = (
                network_input,
                self._network({"pixels": network_input[None]})["logits"][0],
            )
        return cached[1]


def create_layout_input(screen: ImageArray) -> ImageArray:
    """Return (1, 192, 256) uint8: all of `screen` in grey, stretched to that shape."""
    return to_grey(resize_image(screen, *LAYOUT_SIZE))[None]


def create_text_input(image: ImageArray) -> ImageArray:
    """Return (2, height, width) uint8: the channel extremes of `image`, at a valid input size."""
    height, width = image.shape[:2]
    scale = min(math.sqrt(_CONFIG.max_pixel_count / (width * height)), 1)
    size = (max(round(side * scale / TEXT_MULTIPLE), 1) * TEXT_MULTIPLE for side in (width, height))
    return compute_channel_extremes(resize_image(image, *size))


def compute_channel_extremes(pixels: ImageArray) -> ImageArray:
    """Return (2, height, width) uint8: the maximum and the minimum channel of `pixels`.

    Red letters can be exactly as bright as the tissue behind them, so grey alone would miss them.
    """
    if pixels.ndim == 2:
        return np.stack([pixels, pixels])
    blue, green, red = cv2.split(pixels)
    return np.stack([cv2.max(cv2.max(blue, green), red), cv2.min(cv2.min(blue, green), red)])
