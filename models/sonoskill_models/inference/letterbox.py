"""Resizing of an image to a network's input size, with its aspect ratio preserved."""

import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.images import resize_image


def create_resize_affine(
    scale_x: float, scale_y: float, left: float = 0, top: float = 0
) -> FloatArray:
    """Return the (2, 3) map that scales by `scale_x` and `scale_y`, then adds `left` and `top`.

    Pixel centres lie at integer coordinates.
    """
    return np.array([[scale_x, 0, left + (scale_x - 1) / 2], [0, scale_y, top + (scale_y - 1) / 2]])


def letterbox_image(pixels: ImageArray, width: int, height: int) -> ImageArray:
    """Return `pixels` resized to fit `width` by `height`, and centred on black."""
    left, top, inner_width, inner_height = _compute_content_box(pixels.shape, width, height)
    canvas = np.zeros((height, width, *pixels.shape[2:]), np.uint8)
    canvas[top : top + inner_height, left : left + inner_width] = resize_image(
        pixels, inner_width, inner_height
    )
    return canvas


def compute_inverse_letterbox(shape: tuple[int, ...], width: int, height: int) -> FloatArray:
    """Return the (2, 3) map from a `width` by `height` letterbox to the image of `shape`."""
    left, top, inner_width, inner_height = _compute_content_box(shape, width, height)
    scale_x, scale_y = shape[1] / inner_width, shape[0] / inner_height
    return create_resize_affine(scale_x, scale_y, -left * scale_x, -top * scale_y)


def _compute_content_box(
    shape: tuple[int, ...], width: int, height: int
) -> tuple[int, int, int, int]:
    scale = min(width / shape[1], height / shape[0])
    inner_width, inner_height = max(round(shape[1] * scale), 1), max(round(shape[0] * scale), 1)
    return (width - inner_width) // 2, (height - inner_height) // 2, inner_width, inner_height
