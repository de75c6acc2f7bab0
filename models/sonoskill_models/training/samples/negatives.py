"""Images with no fetus: test signals, drawings, and scans of synthetic tissue."""

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.ellipse import Ellipse
from sonoskill_models.simulation.beam import Fan
from sonoskill_models.simulation.geometry import ImageGeometry, Plane
from sonoskill_models.training.samples.example import (
    HEIGHT,
    UNKNOWN,
    WIDTH,
    Example,
    generate_smooth_noise,
)
from sonoskill_models.training.samples.scanner_augmentation import draw_random_text
from sonoskill_models.training.samples.stills import ViewClass

_SHAPE = (HEIGHT, WIDTH)


def draw_non_ultrasound(rng: np.random.Generator) -> Example:
    """Return a blank, noise, bars, a menu or a drawing, with randomness from `rng`."""
    draw = [_draw_blank, _draw_noise, _draw_bars, _draw_menu, _draw_shapes, _draw_shapes][
        rng.integers(6)
    ]
    return Example(draw(rng), is_ultrasound=UNKNOWN if draw is _draw_shapes else 0.0)


def draw_no_signal(rng: np.random.Generator) -> ImageArray:
    """Return what a grabber sends without a signal: a blank, noise or bars, chosen by `rng`."""
    return [_draw_blank, _draw_noise, _draw_bars][rng.integers(3)](rng)


def draw_non_fetal_tissue(rng: np.random.Generator) -> Example:
    """Return random layers, reverberation, cysts and masses, as in a lung, an eye or a thyroid."""
    layers = rng.uniform(0.05, 0.6, (rng.integers(3, 40), rng.integers(2, 9))).astype(np.float32)
    echoes = cv2.resize(layers, (WIDTH, HEIGHT))
    if rng.random() < 0.35:
        spacing = int(rng.integers(20, 60))
        for echo, row in enumerate(range(spacing, HEIGHT, spacing), 1):
            echoes[row : row + 3] = 2.5 / echo
    for _ in range(rng.integers(0, 4)):
        mass = _sample_ellipse(rng)
        cv2.ellipse(
            echoes, mass.to_rotated_rect(), (float(rng.choice([0.01, rng.uniform(0.03, 0.7)])),), -1
        )
        if rng.random() < 0.4:
            cv2.ellipse(
                echoes, mass.to_rotated_rect(), (rng.uniform(0.5, 1.6),), int(rng.integers(1, 7))
            )
    displacement = [rng.uniform(0, 7) * generate_smooth_noise(rng, 6, _SHAPE) for _ in "xy"]
    x, y = np.meshgrid(np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32))
    echoes = cv2.remap(echoes, x + displacement[0], y + displacement[1], cv2.INTER_LINEAR)
    fan = Fan(ImageGeometry(WIDTH, HEIGHT, rng.uniform(0.25, 0.6)), rng)
    return Example(fan.render_echoes(echoes, Plane(rng.uniform(-30, 30, 3))), view=ViewClass.OTHER)


def _draw_blank(rng: np.random.Generator) -> ImageArray:
    slope = int(rng.choice([0, 1])) * rng.uniform(0, 60) * generate_smooth_noise(rng, 2, _SHAPE)
    return np.asarray(cv2.convertScaleAbs(float(rng.choice([0, rng.uniform(0, 255)])) + slope))


def _draw_noise(rng: np.random.Generator) -> ImageArray:
    grain = generate_smooth_noise(rng, int(rng.integers(120, 400)), _SHAPE)
    return np.asarray(cv2.convertScaleAbs(rng.uniform(0, 160) + rng.uniform(2, 80) * grain))


def _draw_bars(rng: np.random.Generator) -> ImageArray:
    grey_levels = rng.integers(0, 256, (rng.choice([1, 1, 2, 3, 8]), rng.integers(2, 12)), np.uint8)
    if rng.random() < 0.5:
        grey_levels.sort(axis=1)
    return np.asarray(cv2.resize(grey_levels, (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST))


def _draw_menu(rng: np.random.Generator) -> ImageArray:
    pixels = _draw_blank(rng)
    for _ in range(rng.integers(1, 14)):
        x, y, width, height = rng.integers([0, 0, 20, 6], [WIDTH - 20, HEIGHT, 200, 60]).tolist()
        grey_level = (int(rng.integers(256)),)
        cv2.rectangle(pixels, (x, y), (x + width, y + height), grey_level, int(rng.choice([-1, 1])))
        draw_random_text(pixels, x, y, int(rng.integers(1, 5)), rng)
    return pixels if rng.random() < 0.6 else 255 - pixels


def _draw_shapes(rng: np.random.Generator) -> ImageArray:
    """Return rings and discs that resemble a head, some with a midline or blobs."""
    pixels = _draw_noise(rng) // 2 if rng.random() < 0.4 else _draw_blank(rng) // 2
    for _ in range(rng.integers(1, 3)):
        shape, grey_level = _sample_ellipse(rng), (int(rng.integers(90, 256)),)
        if rng.random() < 0.5:
            cv2.ellipse(pixels, shape.to_rotated_rect(), (int(rng.integers(0, 200)),), cv2.FILLED)
        cv2.ellipse(
            pixels, shape.to_rotated_rect(), grey_level, int(rng.integers(1, 10)), cv2.LINE_AA
        )
        if rng.random() < 0.4:
            start, end = shape.sample_points(2).astype(int).tolist()
            cv2.line(pixels, start, end, grey_level, int(rng.integers(1, 4)))
        for centre in (
            shape.apply_scale(rng.uniform(0.2, 0.7))
            .sample_points(int(rng.integers(0, 3)))
            .astype(int)
        ):
            cv2.circle(
                pixels, centre.tolist(), int(rng.integers(4, 20)), (rng.uniform(0, 255),), -1
            )
    if rng.random() < 0.5:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 3))
    if rng.random() < 0.4:
        grain = generate_smooth_noise(rng, int(rng.integers(100, 300)), _SHAPE)
        pixels = cv2.convertScaleAbs(pixels * (1 + rng.uniform(0.1, 0.4) * grain))
    return pixels


def _sample_ellipse(rng: np.random.Generator) -> Ellipse:
    cx, cy, a, roundness = rng.uniform([90, 70, 20, 0.55], [200, 150, 110, 1])
    return Ellipse(cx, cy, a, a * roundness, rng.normal(0, 35))
