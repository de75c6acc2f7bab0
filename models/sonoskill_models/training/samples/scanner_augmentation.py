"""Augmentations that simulate another scanner. None of them changes the anatomy."""

import string
from dataclasses import replace

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.ellipse import Ellipse
from sonoskill.images import decode_image, encode_jpeg
from sonoskill.segment import Segment
from sonoskill.shapes import Outline
from sonoskill.tasks import AC
from sonoskill_models.training.samples.example import HEIGHT, WIDTH, Example, generate_smooth_noise

_PRESETS = ["Cardiac", "2. Trim.", "3. Trim.", "Routine", "OB", "Har-mid", "Gn -3", "HC", "AC"]
_NOISE_FIELD = np.random.default_rng(0).standard_normal((2 * HEIGHT, 2 * WIDTH), dtype=np.float32)


def augment_framing(example: Example, rng: np.random.Generator, *, is_extreme: bool) -> Example:
    """Return `example` at the network's input size, randomly zoomed, rotated, flipped and shifted.

    `is_extreme` widens the ranges of the zoom and the shift.
    """
    height, width = example.pixels.shape
    zoom = float(np.exp(rng.normal(-0.04, 0.14)))
    shift = rng.normal(0, 9, 2)
    if is_extreme and rng.random() < 0.5:
        zoom = rng.uniform(0.22, 0.7)
    elif is_extreme:
        zoom, shift = rng.uniform(0.9, 1.6), rng.normal(0, 50, 2)
    rotation_rad = float(np.radians(rng.normal(0, 22 if example.task == AC.name else 10)))
    if isinstance(example.outline, Segment) and rng.random() < 0.25:
        rotation_rad = rng.uniform(-1, 1) * np.pi / 2
    flips = [rng.choice([1, -1]), rng.choice([1, -1], p=[0.9, 0.1])]
    linear = np.array(
        [
            [np.cos(rotation_rad), -np.sin(rotation_rad)],
            [np.sin(rotation_rad), np.cos(rotation_rad)],
        ]
    )
    linear = (
        linear * flips * rng.uniform(0.95, 1.05, 2) * zoom * min(WIDTH / width, HEIGHT / height)
    )
    shift += np.array([WIDTH, HEIGHT]) / 2 - linear @ np.array([width, height]) / 2
    if zoom < 0.7:
        example = replace(example, pixels=cv2.GaussianBlur(example.pixels, (0, 0), 0.45 / zoom))
    return example.apply_affine(np.column_stack([linear, shift]))


def embed_in_background(
    example: Example, background: ImageArray, rng: np.random.Generator
) -> Example:
    """Return `example` downscaled, at a random position in `background`."""
    region = example.region
    zoom = min(rng.uniform(24, 62) / region.a, 1)
    position = rng.uniform([55, 45], [WIDTH - 55, HEIGHT - 40])
    affine = np.column_stack([zoom * np.eye(2), position - zoom * region.centre])
    softened = cv2.GaussianBlur(example.pixels, (0, 0), 0.45 / zoom)
    small = replace(example, pixels=softened).apply_affine(affine)
    surroundings = replace(region, b=max(region.b, 0.7 * region.a)).apply_scale(
        rng.uniform(1.3, 1.8)
    )
    mask: ImageArray = np.zeros(background.shape, np.float32)
    cv2.ellipse(mask, surroundings.to_rotated_rect(), (1,), cv2.FILLED)
    mask = cv2.blur(cv2.warpAffine(mask, affine, (WIDTH, HEIGHT)), (9, 9))
    return replace(small, pixels=cv2.blendLinear(small.pixels, background, mask, 1 - mask))


def augment_scanner_settings(pixels: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Return `pixels` with a random resolution, speckle filter, depth gain, gain and contrast."""
    if rng.random() < 0.25:
        coarse = rng.uniform(0.5, 0.9)
        small = cv2.resize(pixels, None, fx=coarse, fy=coarse, interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(small, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    elif rng.random() < 0.12:
        pixels = cv2.medianBlur(pixels, 3)
    elif rng.random() < 0.3:
        amount = rng.uniform(0.3, 1.5)
        pixels = cv2.addWeighted(pixels, 1 + amount, cv2.blur(pixels, (3, 3)), -amount, 0)
    gain = 1 + float(rng.uniform(0, 0.22)) * generate_smooth_noise(
        rng, int(rng.integers(2, 7)), pixels.shape
    )
    if rng.random() < 0.4:
        top, left = rng.integers(HEIGHT), rng.integers(WIDTH)
        speckle = _NOISE_FIELD[top : top + HEIGHT, left : left + int(WIDTH * rng.uniform(0.35, 1))]
        gain += float(rng.uniform(0.04, 0.25)) * cv2.resize(speckle, (WIDTH, HEIGHT))
    pixels = cv2.convertScaleAbs(pixels * gain)

    level = (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.27)) * np.exp(rng.normal(0.03, 0.25))
    level += rng.normal(0, 0.05) * np.sin(2 * np.pi * np.minimum(level, 1))
    if rng.random() < 0.25:
        level += rng.uniform(-0.07, 0.14)
    return np.asarray(cv2.LUT(pixels, (255 * level).clip(0, 255).astype(np.uint8)))


def add_ui_elements(
    pixels: ImageArray, outline: Outline | None, rng: np.random.Generator
) -> ImageArray:
    """Return `pixels` with random text, black boxes, a banner, borders and calipers.

    Some calipers follow `outline`.
    """
    pixels = pixels.copy()
    if rng.random() < 0.3:
        rows = int(rng.integers(4, 26))
        pixels[:rows] = pixels[HEIGHT - rows :] = 0
    if rng.random() < 0.2:
        x, y = rng.choice([0, WIDTH]), rng.choice([0, HEIGHT])
        size = rng.integers([20, 12], [65, 45])
        cv2.rectangle(pixels, (x - size[0], y - size[1]), (x + size[0], y + size[1]), (0,), -1)
    if rng.random() < 0.12:
        rows = int(rng.integers(10, 26))
        pixels[:rows] = rng.integers(0, 110)
        for x in rng.integers(0, WIDTH - 40, 4):
            draw_random_text(pixels, int(x), 0, rows // 9, rng)
    for _ in range(rng.choice(4, p=[0.45, 0.25, 0.2, 0.1])):
        x = rng.choice([rng.integers(0, 20), rng.integers(WIDTH - 60, WIDTH - 25)])
        draw_random_text(
            pixels, int(x), int(rng.choice([0, 15, HEIGHT - 35])), int(rng.integers(1, 6)), rng
        )
    if rng.random() < 0.12:
        _draw_calipers(pixels, outline, rng)
    return pixels


def add_capture_noise(pixels: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Return `pixels` with a frame grabber's random noise and JPEG compression."""
    if rng.random() < 0.2:
        top, left = rng.integers(HEIGHT), rng.integers(WIDTH)
        noise = _NOISE_FIELD[top : top + HEIGHT, left : left + WIDTH] * float(rng.uniform(1, 7))
        pixels = cv2.convertScaleAbs(pixels + noise)
    if rng.random() < 0.2:
        pixels = decode_image(encode_jpeg(pixels, int(rng.integers(25, 90))))
    return pixels


def draw_random_text(
    pixels: ImageArray, x: int, y: int, line_count: int, rng: np.random.Generator
) -> None:
    """Draw `line_count` lines of preset names and random text on `pixels` below (`x`, `y`)."""
    scale, grey_level = rng.uniform(0.18, 0.36), int(rng.integers(130, 256))
    for line in range(1, line_count + 1):
        random_text = "".join(
            rng.choice(list(string.ascii_letters + string.digits), rng.integers(3, 11))
        )
        text = str(rng.choice(_PRESETS)) if rng.random() < 0.5 else random_text
        origin = (x, y + round(line * 28 * scale))
        cv2.putText(
            pixels, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (grey_level,), 1, cv2.LINE_AA
        )


def _draw_calipers(pixels: ImageArray, outline: Outline | None, rng: np.random.Generator) -> None:
    """Draw calipers near `outline` or at random, so they do not predict it."""
    if outline is None or rng.random() < 0.4:
        cx, cy, a, b, angle = rng.uniform([100, 80, 45, 40, -90], [190, 140, 100, 75, 90])
        outline = Ellipse(cx, cy, a, b, angle)
    caliper_outline = outline.region.apply_scale(rng.normal(1, 0.04))
    if isinstance(outline, Segment) or rng.random() < 0.15:
        caliper_outline = replace(caliper_outline, b=0)
    points = np.rint(caliper_outline.sample_points(64)).astype(int).tolist()
    grey_level = (int(rng.integers(150, 256)),)
    for point in points[::16]:
        cv2.drawMarker(pixels, point, grey_level, cv2.MARKER_CROSS, int(rng.integers(3, 8)))
    for point in points if rng.random() < 0.7 else []:
        cv2.circle(pixels, point, 0, grey_level)
