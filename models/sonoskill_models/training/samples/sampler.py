"""The mixture of augmented images that the task network learns from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.criteria import Criterion
from sonoskill.images import resize_image
from sonoskill.tasks import HC
from sonoskill_models.simulation.geometry import Plane, compute_rotation
from sonoskill_models.simulation.organs import compute_cerebellar_plane
from sonoskill_models.simulation.subject import Subject
from sonoskill_models.training.samples import (
    artefact_augmentation,
    negatives,
    scanner_augmentation,
    sections,
)
from sonoskill_models.training.samples.example import HEIGHT, WIDTH, Example
from sonoskill_models.training.samples.stills import ViewClass, remove_corner_text
from sonoskill_models.training.samples.sweep_sampler import SweepSampler
from sonoskill_models.training.samples.training_examples import TrainingExamples

type _Rng = np.random.Generator
type _Source = Callable[[_Rng], Example]

_VIEW_WEIGHTS = {
    None: 22,  # HC18
    ViewClass.THALAMIC: 16,
    ViewClass.VENTRICULAR: 11,
    ViewClass.CEREBELLAR: 15,
    ViewClass.OTHER_BRAIN: 3,
    ViewClass.ABDOMEN: 26,
    ViewClass.FEMUR: 27,
    ViewClass.THORAX: 12,
    ViewClass.CERVIX: 2,
    ViewClass.PROFILE: 2,
    ViewClass.OTHER: 14,
    ViewClass.OTHER_ORGAN: 14,
    ViewClass.KIDNEYS: 8,
    ViewClass.SPINE: 6,
    ViewClass.FACE: 7,
    ViewClass.OUTFLOW: 4,
    ViewClass.BLADDER: 4,
    ViewClass.EXTREMITY: 5,
    ViewClass.OTHER_LONG_BONE: 12,
}
_BACKGROUND_VIEWS = (ViewClass.OTHER_ORGAN, ViewClass.CERVIX, ViewClass.OTHER, ViewClass.THORAX)
"""Tissue to set small anatomy into."""
_CLOSE_UP_VIEWS = (
    *(ViewClass.PROFILE, ViewClass.FACE, ViewClass.SPINE, ViewClass.THORAX, ViewClass.OTHER),
    *[ViewClass.OTHER_ORGAN] * 4,
)


class Sampler:
    """Draws augmented examples from `examples`, slices of `heads`, and drawn negatives."""

    def __init__(self, examples: TrainingExamples, heads: Sequence[Subject]) -> None:
        self._examples, self._stills, self._heads = examples, examples.stills, heads
        weights: list[tuple[_Source, float]] = [
            *(
                (partial(self._draw_still, [view]), weight)
                for view, weight in _VIEW_WEIGHTS.items()
                if view in self._stills
            ),
            (self._draw_oblique_abdomen, 1.5),
            (self._draw_partial_femur, 2.5),
            (self._draw_head_slice, 60 if heads else 0),
            (self._draw_phantom_slice, 12),
            (self._draw_tissue_patch, 3),
            (self._draw_close_up, 12),
            (negatives.draw_non_fetal_tissue, 2),
            (negatives.draw_non_ultrasound, 3),
        ]
        if examples.sweep_cases:
            sweeps = SweepSampler(examples.sweep_cases)
            weights += [
                (sweeps.draw_frame, 44),
                (sweeps.draw_background, 6),
                (lambda rng: sweeps.draw_composite(self._draw_still(_VIEW_WEIGHTS, rng), rng), 11),
            ]
        self._sources = [source for source, _ in weights]
        self._probabilities = np.array([weight for _, weight in weights], float)
        self._probabilities /= self._probabilities.sum()

    def draw_example(self, rng: _Rng) -> Example:
        """Return one example at the network's input size, with randomness from `rng` alone."""
        example = self._draw_scene(rng)
        if example.is_ultrasound == 1 and rng.random() < 0.02:
            other = example if rng.random() < 0.3 else self._draw_scene(rng)
            example = artefact_augmentation.compose_split_screen(example, other, rng)
        pixels = example.pixels
        if rng.random() < 0.9:
            pixels = scanner_augmentation.augment_scanner_settings(pixels, rng)
        pixels = scanner_augmentation.add_capture_noise(
            scanner_augmentation.add_ui_elements(pixels, example.outline, rng), rng
        )
        return replace(example, pixels=pixels)

    def _draw_scene(self, rng: _Rng) -> Example:
        example = self._sources[rng.choice(len(self._sources), p=self._probabilities)](rng)
        if example.is_ultrasound != 1:
            return example
        # Without an outline, an artefact's effect on a positive label is unknown.
        can_add_artefact = example.outline is not None or example.fit == 0
        example = scanner_augmentation.augment_framing(
            example, rng, is_extreme=can_add_artefact and rng.random() < 0.08
        )
        # Negatives are set into other tissue too, so that the seam does not predict the label.
        if can_add_artefact and rng.random() < 0.17:
            example = scanner_augmentation.embed_in_background(
                example, self._draw_background(rng), rng
            )
        sample = rng.random()
        if sample < 0.04:
            example = artefact_augmentation.add_motion_blur(example, rng)
        elif sample < 0.055:
            example = artefact_augmentation.add_doppler_box(example, rng)
        elif sample < 0.12 and can_add_artefact:
            example = artefact_augmentation.add_shadow(example, rng)
        if can_add_artefact and rng.random() < 0.28:
            return artefact_augmentation.apply_fan_mask(example, rng, narrow=rng.random() < 0.17)
        return artefact_augmentation.label_framing(example)

    def _draw_still(self, views: Iterable[ViewClass | None], rng: _Rng) -> Example:
        """Return a still of one of `views`, usually without the corner text that names it."""
        available = [self._stills[view] for view in views if view in self._stills]
        stills = available[int(rng.integers(len(available)))]
        example = stills[int(rng.integers(len(stills)))]
        if rng.random() < 0.25:
            return example
        return replace(example, pixels=remove_corner_text(example.pixels))

    def _draw_background(self, rng: _Rng) -> ImageArray:
        pixels = resize_image(self._draw_still(_BACKGROUND_VIEWS, rng).pixels, WIDTH, HEIGHT)
        return np.asarray(cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.4, 1.1)))

    def _draw_oblique_abdomen(self, rng: _Rng) -> Example:
        example = self._draw_still([ViewClass.ABDOMEN], rng)
        tilt_deg, direction = rng.uniform([30, 0], [55, np.pi])
        return (
            sections.simulate_oblique_section(example, tilt_deg, direction)
            if example.outline
            else example
        )

    def _draw_partial_femur(self, rng: _Rng) -> Example:
        example = self._draw_still([ViewClass.FEMUR], rng)
        return sections.truncate_femur(example, rng) if example.outline else example

    def _draw_head_slice(self, rng: _Rng) -> Example:
        """Return a head slice, randomly blended with another, set into a still and deformed."""
        plane = sections.sample_plane(rng, reach_mm=26)
        first, second = rng.choice(len(self._heads), 2).tolist()
        example = sections.slice_subject(self._heads[first], plane)
        if example.outline and first != second and rng.random() < 0.5:
            other = sections.slice_subject(self._heads[second], plane)
            if other.outline:
                opacity = rng.uniform(0.2, 0.5)
                pixels = sections.transplant_region(
                    example.pixels, example.region, other.pixels, other.region,
                    reach=1.15, opacity=opacity,
                )  # fmt: skip
                example = replace(
                    example, pixels=pixels, fit=(1 - opacity) * example.fit + opacity * other.fit
                )
        if example.outline and rng.random() < 0.7:
            example = sections.augment_brain_contrast(example, rng)
        if example.outline and rng.random() < 0.25:
            host = self._draw_still([None], rng)
            pixels = sections.transplant_region(
                host.pixels, host.region, example.pixels, example.region, reach=1.2, opacity=1
            )
            example = replace(example, pixels=pixels, outline=host.outline)
        return sections.deform_example(example, rng) if rng.random() < 0.6 else example

    def _draw_phantom_slice(self, rng: _Rng) -> Example:
        phantom = self._examples.phantoms[rng.integers(len(self._examples.phantoms))]
        anatomy = phantom.anatomy
        if anatomy.task == HC.name and rng.random() < 0.1:
            axes = compute_cerebellar_plane(anatomy).axes @ compute_rotation(rng.normal(0, 2.5, 3))
            section = sections.slice_subject(phantom, Plane(rng.normal(0, 1.2, 3), axes))
            return replace(
                section, view=ViewClass.CEREBELLAR, criteria={Criterion.CEREBELLUM_ABSENT: False}
            )
        reach_mm = 0.9 * float(anatomy.surface.semi_axes_mm[2])
        return sections.slice_subject(phantom, sections.sample_plane(rng, reach_mm=reach_mm))

    def _draw_close_up(self, rng: _Rng) -> Example:
        """Magnify another view: a face, a spine, ribs or a cyst can resemble a task's anatomy."""
        pixels = self._draw_still(_CLOSE_UP_VIEWS, rng).pixels
        height, width = pixels.shape
        centre = rng.uniform([0.3 * width, 0.3 * height], [0.7 * width, 0.7 * height])
        affine = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 35), rng.uniform(1.1, 2.2))
        affine[:, 2] += np.array([width, height]) / 2 - centre
        return Example(pixels).apply_affine(affine, (width, height))

    def _draw_tissue_patch(self, rng: _Rng) -> Example:
        """Magnify a part of a still that is too small to hold a whole organ."""
        pixels = self._draw_still(self._stills, rng).pixels
        height, width = pixels.shape
        top, left = int(rng.uniform(0, 0.65) * height), int(rng.uniform(0.15, 0.55) * width)
        patch = pixels[top : top + height // 3, left : left + int(width * rng.uniform(0.2, 0.3))]
        magnified = cv2.resize(patch, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
        return Example(magnified, view=ViewClass.OTHER)
