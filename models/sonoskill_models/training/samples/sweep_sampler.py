"""Training examples from sweep frames.

Every published frame shows an abdomen, so a network could learn that this scanner means an
abdomen. Composites therefore put other content inside the same fan.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.ellipse import Ellipse
from sonoskill.tasks import AC
from sonoskill_models.inference.outputs import ImageArtefact
from sonoskill_models.training.samples.dataset_files import read_grey_image
from sonoskill_models.training.samples.example import UNKNOWN, Example, compute_ramp
from sonoskill_models.training.samples.stills import ViewClass
from sonoskill_models.training.samples.sweep_frames import MAX_HIDDEN_FRACTION, SweepFrame

_OPTIMAL_PROBABILITY = 0.5
"""How often an optimal frame is drawn from a case that has one."""


def load_sweep_example(frame: SweepFrame) -> Example:
    """Return `frame` with soft labels. A suboptimal frame of the right size is borderline."""
    if frame.delta is None:
        fit, in_view = 0.15, 0.8
    elif frame.is_optimal:
        fit, in_view = compute_ramp(frame.delta, 0.08, 0.04), 1.0
    else:
        # Far from the plane the abdomen is barely visible, and would teach outlining any dim oval.
        fit, in_view = (
            0.5 * compute_ramp(frame.delta, 0.055, 0.025),
            1.0 if frame.delta < 0.1 else UNKNOWN,
        )
    example = Example(
        read_grey_image(frame.path),
        AC.name,
        in_view=in_view,
        fit=fit,
        outline=frame.outline,
        outline_weight=0.9 if frame.is_optimal else 0.6,
        view=ViewClass.ABDOMEN if frame.is_optimal else None,
        criteria=frame.criteria,
    )
    severity = compute_ramp(frame.hidden_fraction, MAX_HIDDEN_FRACTION, 0.38)
    return example.label_artefact(ImageArtefact.CUT_OFF, severity)


class SweepSampler:
    """Draws from `cases`, each of which holds one pregnancy's frames, with equal probability."""

    def __init__(self, cases: Sequence[Sequence[Example]]) -> None:
        self._cases = cases
        self._optimal = [[example for example in case if example.view] for case in cases]
        self._fan = np.mean([case[0].pixels > 4 for case in cases], axis=0) > 0.15
        self._size = (self._fan.shape[1], self._fan.shape[0])

    def draw_frame(self, rng: np.random.Generator) -> Example:
        """Return a frame, sometimes with a composite's seam or zoomed in on the abdomen."""
        example = self._choose_frame(rng)
        if rng.random() < 0.3:
            cx, cy, a, b = rng.uniform([0.2, 0.2, 0.1, 0.1], [0.8, 0.8, 0.2, 0.25]) * np.tile(
                self._size, 2
            )
            mask = _draw_mask(Ellipse(cx, cy, a, b, 0), self._fan.shape)
            mask = mask * (1 - _draw_mask(example.region.apply_scale(1.4), self._fan.shape))
            example = replace(example, pixels=self._cover_region(example.pixels, mask, rng, 1)[0])
        return self._zoom_randomly(example, example.region, rng)

    def draw_background(self, rng: np.random.Generator) -> Example:
        """Return a frame whose abdomen is covered by the same region of other frames."""
        example = self._choose_frame(rng)
        mask = _draw_mask(example.region.apply_scale(1.25), self._fan.shape)
        pixels, uncovered = self._cover_region(example.pixels, mask, rng, 4)
        if uncovered.sum() > 0.25 * mask.sum():
            return example
        return self._zoom_randomly(Example(pixels), example.region, rng)

    def draw_composite(self, donor: Example, rng: np.random.Generator) -> Example:
        """Return a frame with the still `donor`, and its labels, where the abdomen was."""
        host = self._choose_frame(rng)
        if host.flaws or (donor.task and not donor.outline):
            return host
        zoom = host.region.a / donor.region.a * rng.uniform(1, 1.15 if donor.outline else 1.8)
        shift = host.region.centre - zoom * donor.region.centre
        affine = np.column_stack([zoom * np.eye(2), shift])
        softened = cv2.GaussianBlur(donor.pixels, (0, 0), rng.uniform(0.4, 0.9) / min(zoom, 1))
        moved = replace(donor, pixels=softened).apply_affine(affine, self._size)
        regions = (host.region, donor.region.apply_affine(affine))
        mask = np.maximum(*(_draw_mask(r.apply_scale(1.18), self._fan.shape) for r in regions))
        mask = mask * self._fan
        gain = ((host.pixels * mask).sum() / ((moved.pixels * mask).sum() + 1)) ** 0.6
        graft = cv2.convertScaleAbs(moved.pixels, alpha=float(np.clip(gain, 0.5, 1.5)))
        pixels = cv2.blendLinear(graft, host.pixels, mask, 1 - mask)
        composite = replace(moved, pixels=pixels, outline_weight=0.3 * moved.outline_weight)
        return self._zoom_randomly(composite, host.region, rng)

    def _choose_frame(self, rng: np.random.Generator) -> Example:
        index = int(rng.integers(len(self._cases)))
        is_optimal = self._optimal[index] and rng.random() < _OPTIMAL_PROBABILITY
        frames = self._optimal[index] if is_optimal else self._cases[index]
        return frames[int(rng.integers(len(frames)))]

    def _cover_region(
        self, pixels: ImageArray, mask: FloatArray, rng: np.random.Generator, donor_count: int
    ) -> tuple[ImageArray, FloatArray]:
        """Return `pixels` with other frames' background under `mask`, and the uncovered mask."""
        for _ in range(donor_count):
            donor, step = self._choose_frame(rng), int(rng.choice([1, -1]))
            background = 1 - _draw_mask(donor.region.apply_scale(1.2), self._fan.shape)
            covered = mask * background[:, ::step]
            pixels = cv2.blendLinear(donor.pixels[:, ::step], pixels, covered, 1 - covered)
            mask = mask - covered
        return pixels, mask

    def _zoom_randomly(
        self, example: Example, region: Ellipse, rng: np.random.Generator
    ) -> Example:
        """Zoom in on `region` two times in five, as an operator or the second look does."""
        if rng.random() > 0.4:
            return example
        zoom = min(rng.uniform(0.55, 0.85) * self._size[1] / 2 / region.a, 3)
        centre = np.array(self._size) / 2 + rng.normal(0, 8, 2)
        affine = np.column_stack([zoom * np.eye(2), centre - zoom * region.centre])
        return example.apply_affine(affine, self._size)


def _draw_mask(region: Ellipse, shape: tuple[int, ...]) -> FloatArray:
    mask = cv2.ellipse(np.zeros(shape, np.float32), region.to_rotated_rect(), (1,), cv2.FILLED)
    return np.asarray(cv2.blur(mask, (15, 15)))
