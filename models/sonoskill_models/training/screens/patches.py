"""Small parts of a screen at full detail, from which the text network learns."""

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.images import resize_image
from sonoskill_models.screen.preprocessing import TEXT_STRIDE, compute_channel_extremes
from sonoskill_models.training.screens.capture_degradation import degrade_capture
from sonoskill_models.training.screens.overlays import draw_doppler, draw_tool, sample_colour
from sonoskill_models.training.screens.text_rendering import (
    MIN_FONT_SIZE_PX,
    Colour,
    TextLineCache,
    blend_mask,
)
from sonoskill_models.training.screens.tissue import TissueSampler, draw_field_of_view

_Rng = np.random.Generator
WIDTH, HEIGHT = 192, 128
_MIN_CONTRAST = 24
"""In grey levels, in addition to the background's deviation. Fainter text is illegible."""
_MIN_SCALED_FONT_SIZE_PX = 5.5
"""The minimum font size after the patch is resized to the network's input."""


def compose_patch(
    tissue: TissueSampler, text_lines: TextLineCache, rng: _Rng
) -> tuple[ImageArray, ImageArray]:
    """Return a random (2, 128, 192) input, and 255 times each cell's fraction of text.

    The patch shows `tissue` and `text_lines`. It is drawn at a random scale and then resized, as
    screens are.
    """
    scale = rng.choice([1, rng.uniform(1, 2.1), rng.uniform(0.4, 1)], p=[0.4, 0.42, 0.18])
    size = (round(WIDTH * scale * rng.uniform(0.9, 1.1)), round(HEIGHT * scale))
    canvas, text_mask = _draw_background(tissue, size, rng), np.zeros(size[::-1], np.uint8)
    for _ in range(rng.choice(4, p=[0.5, 0.28, 0.14, 0.08])):
        draw_tool(canvas, rng)
    min_size_px = max(MIN_FONT_SIZE_PX, _MIN_SCALED_FONT_SIZE_PX * scale)
    for _ in range(rng.choice(4, p=[0.25, 0.45, 0.2, 0.1])):
        size_px = min_size_px * (64 * scale / min_size_px) ** rng.random() ** 1.9
        _draw_text_block(canvas, text_mask, text_lines, size_px, rng)
    pixels = degrade_capture(canvas, rng)
    if scale < 1:
        pixels = cv2.resize(pixels, (WIDTH, HEIGHT), interpolation=int(rng.integers(3)))
        pixels = degrade_capture(pixels, rng) if rng.random() < 0.4 else pixels
    cells = (WIDTH // TEXT_STRIDE, HEIGHT // TEXT_STRIDE)
    text_fractions = cv2.resize(text_mask, cells, interpolation=cv2.INTER_AREA)
    return compute_channel_extremes(resize_image(pixels, WIDTH, HEIGHT)), text_fractions


def _draw_background(tissue: TissueSampler, size: tuple[int, int], rng: _Rng) -> ImageArray:
    """Return tissue of `size`, sometimes with a fan's edge, a banner, a tint or Doppler."""
    width, height = size
    pixels = tissue.draw_patch(size, rng)
    if rng.random() < 0.25:
        x, y = rng.integers(2 * width), rng.integers(2 * height)
        pixels &= draw_field_of_view((3 * width, 3 * height), rng)[y : y + height, x : x + width]
    if rng.random() < 0.25:
        top, bottom = np.sort(rng.uniform(-0.7, 1.7, 2).clip(0, 1) * height).astype(int)
        grey_level = rng.choice([0, rng.uniform(0, 110), rng.uniform(0, 255)])
        grey_levels = np.linspace(
            grey_level, grey_level + rng.choice([0, rng.normal(0, 40)]), bottom - top
        )
        opacity = rng.choice([1, rng.uniform(0.4, 1)])
        left = int(rng.choice([0, int(rng.integers(width))]))
        panel = pixels[top:bottom, left:]
        panel[:] = (opacity * grey_levels[:, None] + (1 - opacity) * panel).clip(0, 255)
    if rng.random() < 0.55:
        return pixels
    tint = rng.uniform(0.5, 1, 3) if rng.random() < 0.4 else np.ones(3)
    canvas: ImageArray = cv2.merge([cv2.convertScaleAbs(pixels, alpha=gain) for gain in tint])
    if rng.random() < 0.45:
        draw_doppler(canvas, rng)
    return canvas


def _draw_text_block(
    canvas: ImageArray, text_mask: ImageArray, text_lines: TextLineCache, size_px: float, rng: _Rng
) -> None:
    height, width = text_mask.shape
    x, y = int(rng.uniform(-0.3, 0.85) * width), int(rng.uniform(-0.05, 0.95) * height)
    rotation_deg = rng.choice([0, 90, rng.uniform(-45, 45)], p=[0.92, 0.04, 0.04])
    backing = rng.choice(["none", "shadow", "edge", "box"], p=[0.7, 0.1, 0.1, 0.1])
    for _ in range(1 if rotation_deg else rng.choice([1, 1, 1, 2, 5])):
        mask = text_lines.sample_line(size_px, rng)
        mask, box = (
            _rotate_mask(mask, rotation_deg),
            _rotate_mask(np.full_like(mask, 255), rotation_deg),
        )
        background = canvas[
            max(y, 0) : max(y + len(mask), 0), max(x, 0) : max(x + mask.shape[1], 0)
        ]
        if background.size:
            colour, opacity = _sample_legible_colour(background, rng)
            backing_colour = (255.0 * (np.mean(colour) < 110),) * 3
            if backing == "shadow":
                blend_mask(canvas, mask, x + 1, y + 1, backing_colour)
            elif backing != "none":
                wide = np.pad(mask if backing == "edge" else box, 2)
                blend_mask(
                    canvas, cv2.dilate(wide, np.ones((3, 3))), x - 2, y - 2, backing_colour, opacity
                )
            blend_mask(canvas, mask, x, y, colour, opacity)
            blend_mask(text_mask, box, x, y, (255, 255, 255))
        y += round(size_px * rng.uniform(1, 1.5))


def _rotate_mask(mask: ImageArray, rotation_deg: float) -> ImageArray:
    if not rotation_deg:
        return mask
    affine = cv2.getRotationMatrix2D((0, 0), rotation_deg, 1)
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * mask.shape[::-1] @ affine[:, :2].T
    affine[:, 2] = -corners.min(axis=0)
    return np.asarray(cv2.warpAffine(mask, affine, np.ptp(corners, axis=0).astype(int) + 1))


def _sample_legible_colour(background: ImageArray, rng: _Rng) -> tuple[Colour, float]:
    """Return a colour and an opacity with at least the minimum contrast against `background`."""
    mean, deviation = (values.ravel() for values in cv2.meanStdDev(background))
    min_contrast = min(_MIN_CONTRAST + 1.3 * deviation.mean(), 110)
    while True:
        colour = sample_colour(rng)
        opacity = float(rng.choice([1, rng.uniform(0.35, 1)], p=[0.8, 0.2]))
        if opacity * np.abs(colour[: len(mean)] - mean).max() > min_contrast:
            return colour, opacity
