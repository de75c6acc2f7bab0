"""Artefacts that make a section unfit to measure. Each label follows from the artefact's extent."""

from dataclasses import replace

import cv2
import numpy as np

from sonoskill.arrays import ImageArray, NumericArray
from sonoskill.segment import MAX_STEEPNESS_DEG, Segment
from sonoskill.shapes import Outline
from sonoskill_models.inference.letterbox import create_resize_affine
from sonoskill_models.inference.outputs import ImageArtefact
from sonoskill_models.training.samples.example import (
    HEIGHT,
    UNKNOWN,
    WIDTH,
    Example,
    compute_ramp,
    generate_smooth_noise,
)

_X = np.arange(WIDTH, dtype=np.float32)[None, :]
_Y = np.arange(HEIGHT, dtype=np.float32)[:, None]


def label_framing(example: Example, visible: ImageArray | None = None) -> Example:
    """Return `example` relabelled if its outline is too small, too steep or cut off.

    `visible` is a mask of the imaged pixels, and defaults to the whole image.
    """
    if example.outline is None:
        return example
    hidden_fraction = _compute_hidden_fraction(example.outline, visible)
    framing_quality = compute_ramp(example.region.a, 20, 27)
    if isinstance(example.outline, Segment):
        framing_quality *= compute_ramp(
            example.outline.steepness_deg, MAX_STEEPNESS_DEG + 7, MAX_STEEPNESS_DEG - 5
        )
    example = example.label_artefact(
        ImageArtefact.CUT_OFF, compute_ramp(hidden_fraction, 0.15, 0.3)
    )
    return replace(
        example,
        fit=example.fit * framing_quality,
        in_view=example.in_view if hidden_fraction < 0.55 else UNKNOWN,
    )


def apply_fan_mask(example: Example, rng: np.random.Generator, *, narrow: bool) -> Example:
    """Return `example` masked by a random fan. A `narrow` fan is likely to cut the outline."""
    apex_x = WIDTH / 2 + rng.normal(0, 45 if narrow else 8)
    apex_y = -float(rng.choice([rng.uniform(30, 200), rng.uniform(200, 900)], p=[0.8, 0.2]))
    half_width = rng.uniform(45, 100) if narrow else rng.uniform(105, 170)
    half_angle = np.degrees(np.arctan(half_width / (HEIGHT / 2 - apex_y)))
    far = round(HEIGHT * rng.uniform(0.65 if narrow else 0.97, 1.2) - apex_y)
    apex = (round(apex_x), round(apex_y))
    visible = np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.ellipse(visible, apex, (far, far), 90, -half_angle, half_angle, (1,), cv2.FILLED)
    cv2.circle(visible, apex, round(rng.uniform(-10, 18) - apex_y), (0,), cv2.FILLED)
    return label_framing(replace(example, pixels=example.pixels * visible), visible)


def add_shadow(example: Example, rng: np.random.Generator) -> Example:
    """Return `example` with a random acoustic shadow, as from a bone or lost probe contact."""
    apex_y = -float(rng.uniform(50, 300))
    beam_x = (_X - WIDTH / 2) * (HEIGHT / 2 - apex_y) / (_Y - apex_y)
    centre_x, half_width = float(rng.normal(0, 50)), float(rng.uniform(6, 75))
    lateral_mask = np.clip(
        (half_width - np.abs(beam_x - centre_x)) / float(rng.uniform(4, 20)), 0, 1
    )
    depth_mask = np.clip((_Y - float(rng.uniform(-70, 70))) / 20, 0, 1)
    transmission = 1 - float(rng.uniform(0.88, 1)) * lateral_mask * depth_mask
    noise_floor = rng.integers(0, rng.integers(1, 12), (HEIGHT, WIDTH), np.uint8)
    pixels = (example.pixels * transmission + (1 - transmission) * noise_floor).astype(np.uint8)
    hidden_fraction = (
        _compute_hidden_fraction(example.outline, transmission > 0.25) if example.outline else 0.0
    )
    return replace(example, pixels=pixels).label_artefact(
        ImageArtefact.SHADOWED, compute_ramp(hidden_fraction, 0.15, 0.33)
    )


def add_motion_blur(example: Example, rng: np.random.Generator) -> Example:
    """Return `example` with random motion blur, as from frame averaging under a moving probe."""
    length = rng.uniform(3, 26)
    angle = rng.normal(0, 0.5) if rng.random() < 0.6 else rng.uniform(0, np.pi)
    offsets = np.linspace(-0.5, 0.5, rng.choice([4, 6, 40, 40])) * length
    kernel = np.zeros((27, 27), np.float32)
    rows, columns = np.rint(13 + np.outer([np.sin(angle), np.cos(angle)], offsets)).astype(int)
    np.add.at(kernel, (rows, columns), 1 / len(offsets))
    pixels = cv2.filter2D(example.pixels, -1, kernel)
    return replace(example, pixels=pixels).label_artefact(
        ImageArtefact.BLURRED, compute_ramp(length, 6, 11)
    )


def add_doppler_box(example: Example, rng: np.random.Generator) -> Example:
    """Return `example` with a random colour Doppler box, converted to grey."""
    corner, size = example.region.centre + rng.normal(0, 10, 2), rng.uniform(25, 65, 2)
    (left, top), (right, bottom) = np.maximum([corner - size, corner + size], 0).astype(int)
    box = np.zeros((HEIGHT, WIDTH), bool)
    box[top:bottom, left:right] = True
    flow = generate_smooth_noise(rng, int(rng.integers(14, 32)), box.shape)
    grey_level = np.clip(
        rng.uniform(70, 170) + 45 * generate_smooth_noise(rng, 30, box.shape), 30, 255
    )
    pixels = np.where(box & (flow > rng.uniform(0.3, 1)), grey_level, example.pixels).astype(
        np.uint8
    )
    cv2.rectangle(pixels, (left, top), (right, bottom), (int(rng.integers(120, 256)),))
    return replace(example, pixels=pixels).label_artefact(ImageArtefact.DOPPLER, 1)


def compose_split_screen(first: Example, second: Example, rng: np.random.Generator) -> Example:
    """Return `first` and `second` side by side or stacked, labelled by the first with anatomy."""
    is_stacked = rng.random() < 0.15
    size = (WIDTH, HEIGHT // 2) if is_stacked else (WIDTH // 2, HEIGHT)
    scale = 0.5 if is_stacked or rng.random() < 0.5 else rng.uniform(0.5, 0.9)
    in_pane = create_resize_affine(
        scale, scale, (size[0] - scale * WIDTH) / 2, (size[1] - scale * HEIGHT) / 2
    )
    panes = [half.apply_affine(in_pane, size) for half in (first, second)]
    pixels = np.concatenate([pane.pixels for pane in panes], axis=0 if is_stacked else 1)
    labelled_pane = panes[0]
    if labelled_pane.task is None:
        labelled_pane = panes[1].apply_affine(
            create_resize_affine(1, 1, WIDTH - size[0], HEIGHT - size[1])
        )
    return replace(labelled_pane, pixels=pixels, view=None).label_artefact(
        ImageArtefact.SPLIT_SCREEN, 1
    )


def _compute_hidden_fraction(outline: Outline, visible: NumericArray | None) -> float:
    x, y = np.rint(outline.region.sample_points(48)).astype(int).T
    is_visible = (x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT)
    if visible is not None:
        is_visible &= visible[y.clip(0, HEIGHT - 1), x.clip(0, WIDTH - 1)] > 0
    return 1 - float(is_visible.mean())
