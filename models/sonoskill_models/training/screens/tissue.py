"""The ultrasound images that composed screens show."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.images import decode_image, resize_image, to_grey
from sonoskill.tasks import TASKS
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.subject import Subject
from sonoskill_models.training.samples import sections
from sonoskill_models.training.samples.example import generate_smooth_noise
from sonoskill_models.training.samples.stills import Still, ViewClass

_Rng = np.random.Generator
_STORED_WIDTH = 480
_FULL_SCREEN_DATASET = "plus_phantom"
_DATASETS_WITH_TEXT = ("sagittal", "busi_breast", "busbra_breast")
"""Data sets with text in the centre of the image, which would be learnt as tissue."""


class TissueImage(NamedTuple):
    pixels: ImageArray
    scanned_mask: ImageArray
    """255 where the beam reaches, dark fluid included, and 0 around it."""


class TissueSampler:
    """Real stills, other organs, and slices of volumes and phantoms."""

    def __init__(self, sources: Iterable[tuple[str, ImageArray]]) -> None:
        self._images: list[TissueImage] = []
        self._centre_crops: list[ImageArray] = []
        self._near_fields: list[ImageArray] = []
        for dataset, pixels in sources:
            height, width = pixels.shape
            small = resize_image(pixels, _STORED_WIDTH, round(height * _STORED_WIDTH / width))
            self._images.append(TissueImage(small, find_scanned_region(small)))
            if dataset not in _DATASETS_WITH_TEXT:
                crop = pixels[height // 7 : -height // 8, width // 6 : -width // 6]
                self._centre_crops.append(crop.copy())
                self._near_fields.append(pixels[: height // 3, width * 3 // 8 : -width // 5].copy())

    def draw_image(self, rng: _Rng) -> TissueImage:
        """Return a random whole image: as stored, or within another probe's field of view."""
        pixels, scanned_mask = self._images[rng.integers(len(self._images))]
        if rng.random() < 0.45:
            size = (round(360 * rng.uniform(0.7, 1.7)), 360)
            crop = self._centre_crops[rng.integers(len(self._centre_crops))]
            scanned_mask = draw_field_of_view(size, rng)
            pixels = resize_image(crop, *size) & scanned_mask
        if rng.random() < 0.5:
            pixels, scanned_mask = cv2.flip(pixels, 1), cv2.flip(scanned_mask, 1)
        if rng.random() < 0.2:  # Fluid, shadow or lost contact.
            gain = rng.uniform(0.2, 1.6) + generate_smooth_noise(
                rng, int(rng.integers(3, 7)), pixels.shape
            )
            pixels = cv2.convertScaleAbs(pixels * gain.clip(0.02, 1))
        return TissueImage(augment_grey_levels(pixels, rng), scanned_mask)

    def draw_patch(self, size: tuple[int, int], rng: _Rng) -> ImageArray:
        """Return random tissue with no text, of `size`, (width, height), at a random zoom."""
        parts = self._centre_crops if rng.random() < 0.75 else self._near_fields
        crop = parts[rng.integers(len(parts))]
        zoom = np.exp(rng.uniform(-0.9, 0.8))
        centre = rng.uniform(0.15, 0.85, 2) * crop.shape[::-1]
        affine = np.column_stack([zoom * np.eye(2), np.array(size) / 2 - zoom * centre])
        pixels = cv2.warpAffine(crop, affine, size, borderMode=cv2.BORDER_REFLECT)
        if rng.random() < 0.25:
            amount = rng.uniform(0.3, 2)
            pixels = cv2.addWeighted(pixels, 1 + amount, cv2.blur(pixels, (3, 3)), -amount, 0)
        if rng.random() < 0.2:
            grain = generate_smooth_noise(rng, int(rng.integers(30, 120)), pixels.shape)
            pixels = cv2.convertScaleAbs(pixels * (1 + rng.uniform(0.05, 0.3) * grain))
        if rng.random() < 0.08:  # A palette of few greys.
            step = np.uint8(rng.integers(3, 14))
            pixels = pixels // step * step
        return augment_grey_levels(pixels, rng)


def generate_tissue_images(
    stills: Sequence[Still], organs_directory: Path, heads: Sequence[Subject], slice_count: int
) -> Iterator[tuple[str, ImageArray]]:
    """Yield each source image with the name of its data set.

    The sources are `stills`, the JPEG files under `organs_directory`, and `slice_count` slices each
    of `heads` and of phantoms.
    """
    yield from (
        (still.dataset, still.read_image())
        for still in stills
        if still.view is not ViewClass.OTHER_ORGAN
    )
    for path in sorted(organs_directory.glob("*/*.jpg")):
        if path.parent.name != _FULL_SCREEN_DATASET:
            yield path.parent.name, to_grey(decode_image(path.read_bytes()))
    rng = np.random.default_rng(0)
    for index in range(slice_count):
        phantom = Phantom(
            list(TASKS)[index % len(TASKS)], 5000 + index, width=int(rng.integers(320, 900))
        )
        yield "phantom", phantom.render_image(sections.sample_plane(rng, reach_mm=45))
        head = heads[index % len(heads)].render_image(sections.sample_plane(rng, reach_mm=26))
        yield "head", cv2.resize(head, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)


def find_scanned_region(pixels: ImageArray) -> ImageArray:
    """Return a mask, 255 in the convex hull of the large bright regions of the grey `pixels`.

    Text is too thin to count as a region.
    """
    black = int(np.percentile(pixels, 1))
    bright_mask = (cv2.medianBlur(pixels, 3) > black + 2).view(np.uint8)
    cores = cv2.morphologyEx(bright_mask, cv2.MORPH_OPEN, np.ones((13, 13), np.uint8))
    outlines, _ = cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large_outlines = [
        outline for outline in outlines if cv2.contourArea(outline) > 0.025 * pixels.size
    ]
    region = np.zeros_like(pixels)
    if large_outlines:
        cv2.fillConvexPoly(region, cv2.convexHull(np.vstack(large_outlines)), (255,))
    return region


def draw_field_of_view(size: tuple[int, int], rng: _Rng) -> ImageArray:
    """Return a mask of `size`, (width, height), that is 255 in a random rectangle or fan."""
    width, height = size
    field = np.zeros((height, width), np.uint8)
    if rng.random() < 0.3:
        margin = int(rng.choice([0, rng.uniform(0, 0.3)]) * width)
        field[:, margin : width - margin] = 255
        return field
    near = rng.choice([0, rng.uniform(0.05, 0.9)], p=[0.2, 0.8]) * height
    far = near + rng.uniform(0.85, 1.25) * height
    angles = np.radians(rng.uniform(22, 60)) * np.linspace(-1, 1, 24)
    rays = np.column_stack([np.sin(angles), np.cos(angles)])
    apex = [width / 2, rng.uniform(-0.15, 0.06) * height - near * np.cos(angles[0])]
    corners = np.vstack([near * rays, far * rays[::-1]]) + apex
    return np.asarray(cv2.fillPoly(field, [corners.astype(np.int32)], (255,)))


def augment_grey_levels(pixels: ImageArray, rng: _Rng) -> ImageArray:
    """Return `pixels` with a gain and a gamma drawn from `rng`."""
    level = (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.25)) * np.exp(rng.normal(0.05, 0.3))
    return np.asarray(cv2.LUT(pixels, (255 * level).clip(0, 255).astype(np.uint8)))
