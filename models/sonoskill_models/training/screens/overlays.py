"""A scanner's overlays on the anatomy that are not text, and so must not be redacted."""

import cv2
import numpy as np

from sonoskill.arrays import ImageArray, IndexArray
from sonoskill.ellipse import Ellipse
from sonoskill_models.training.samples.example import generate_smooth_noise
from sonoskill_models.training.screens.text_rendering import Colour, blend_mask

_Rng = np.random.Generator
_FLOW_MAPS = np.array(
    [
        [(0, 0, 110), (0, 20, 230), (0, 150, 255), (60, 255, 255)],
        [(120, 0, 0), (235, 40, 0), (255, 170, 0), (255, 255, 120)],
    ]
)
"""Towards the probe and away from it, from slow to fast, in blue-green-red."""


def sample_colour(rng: _Rng) -> Colour:
    """Return a BGR colour from `rng`, usually a grey."""
    sample = rng.random()
    if sample < 0.3:
        blue, green, red = rng.choice([0, 128, 255, rng.uniform(0, 255)], 3)
        return blue, green, red
    grey_level = (
        rng.uniform(200, 255) if sample < 0.6 else 0.0 if sample < 0.67 else rng.uniform(0, 255)
    )
    return grey_level, grey_level, grey_level


def draw_doppler(canvas: ImageArray, rng: _Rng) -> None:
    """Draw random broad jets, or the fine branches of power Doppler, on the BGR `canvas`."""
    shape = canvas.shape[:2]
    flow = generate_smooth_noise(rng, int(rng.integers(3, 9)), shape)
    fine = generate_smooth_noise(rng, int(rng.integers(10, 50)), shape)
    if rng.random() < 0.5:  # Vessels run along the noise's zeros, within a darker organ.
        canvas[flow > -0.5] //= int(rng.integers(1, 5))
        flow = np.minimum(flow + 1.5, 2.2) - rng.uniform(1.5, 4) * np.abs(fine)
        flow = np.maximum(
            flow + 0.4 * generate_smooth_noise(rng, int(rng.integers(20, 70)), shape), 0
        )
    else:
        flow += rng.uniform(0, 1.1) * fine
    for sign, colours in list(zip((1, -1), _FLOW_MAPS, strict=True))[: rng.integers(1, 3)]:
        speed = (sign * flow - rng.uniform(0.4, 1.8)) * rng.uniform(1, 4)
        moving = speed > 0
        channels = [np.interp(speed[moving], range(len(colours)), column) for column in colours.T]
        canvas[moving] = np.column_stack(channels)


def draw_tool(canvas: ImageArray, rng: _Rng) -> None:
    """Draw a random Doppler box, ruler, or calipers joined by a line or an ellipse, on `canvas`."""
    mask, thickness = np.zeros(canvas.shape[:2], np.uint8), int(rng.choice([1, 1, 2]))
    start, end = (rng.random((2, 2)) * canvas.shape[1::-1]).astype(int)
    sample = rng.random()
    if sample < 0.12:
        cv2.rectangle(mask, start.tolist(), (3 * end - start).tolist(), (255,), thickness)
    elif sample < 0.24:
        for y in range(int(rng.integers(20)), len(mask), int(rng.integers(12, 60))):
            cv2.line(mask, (start[0], y), (start[0] + rng.integers(1, 9), y), (255,), thickness)
    else:
        _draw_calipers(mask, start, thickness, rng)
    if rng.random() < 0.4:
        mask = cv2.GaussianBlur(mask, (3, 3), rng.uniform(0.4, 0.8))
    if rng.random() < 0.25:
        blend_mask(canvas, mask, 1, 1, (0, 0, 0))
    yellow = (rng.uniform(0, 120), grey_level := rng.uniform(150, 255), grey_level)
    is_yellow = canvas.ndim == 3 and rng.random() < 0.5
    blend_mask(canvas, mask, 0, 0, yellow if is_yellow else sample_colour(rng), rng.uniform(0.6, 1))


def _draw_calipers(mask: ImageArray, anchor: IndexArray, thickness: int, rng: _Rng) -> None:
    a, is_line = rng.uniform(40, 300), rng.random() < 0.3
    shape = Ellipse(0, 0, a, 0.01 if is_line else a * rng.uniform(0.7, 1), rng.normal(0, 40))
    outline = shape.sample_points(4 * round(shape.circumference / rng.uniform(3, 13) / 4))
    if is_line:
        outline = np.linspace(outline[0], outline[len(outline) // 2], len(outline) // 2)
    points = (outline - outline[rng.integers(len(outline))] + anchor).round().astype(int)
    dash_fraction = rng.choice([0, 0, 0.3, 0.5, 1])  # Dots, dashes or a solid line.
    ends = (
        (points + dash_fraction * np.diff(points, axis=0, append=points[-1:])).round().astype(int)
    )
    cv2.polylines(
        mask, list(np.stack([points, ends], 1).astype(np.int32)), False, (255,), thickness
    )
    marker, size = int(rng.integers(2)), int(rng.integers(7, 18))
    for point in points[[0, -1]] if is_line else points[:: len(points) // 4]:
        cv2.drawMarker(mask, point.tolist(), (255,), marker, size, thickness)
