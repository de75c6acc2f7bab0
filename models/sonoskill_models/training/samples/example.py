"""One training image and its labels."""

from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.criteria import Criterion
from sonoskill.ellipse import Ellipse
from sonoskill.shapes import Outline
from sonoskill_models.inference.outputs import ImageArtefact
from sonoskill_models.training.samples.stills import ViewClass

WIDTH, HEIGHT = 288, 224
OFFSET_UNIT_MM = 10.0
UNKNOWN = float("nan")
"""A target that is borderline or not known. It adds nothing to the loss."""


@dataclass(frozen=True)
class Example:
    pixels: ImageArray
    task: str | None = None
    """The task whose anatomy the image shows, if any."""
    in_view: float = 1.0
    fit: float = 0.0
    """The probability that the image is fit to measure."""
    outline: Outline | None = None
    outline_weight: float = 1.0
    flaws: dict[ImageArtefact, float] = field(default_factory=dict)
    is_ultrasound: float = 1.0
    view: ViewClass | None = None
    pose: tuple[float, float, float] = (UNKNOWN, UNKNOWN, UNKNOWN)
    """Offset, tilt and δ of a slice, each scaled to about 1. Learning them sharpens `fit`."""
    criteria: dict[Criterion, bool] = field(default_factory=dict)
    criterion_weights: dict[Criterion, float] = field(default_factory=dict)
    """The loss weight of each label in `criteria`; 1 by default."""
    cavum_px: tuple[float, float] = (UNKNOWN, UNKNOWN)
    """The centre of the cavum septi pellucidi."""

    @property
    def region(self) -> Ellipse:
        """The measured region or, without an outline, the centre of the image."""
        if self.outline:
            return self.outline.region
        height, width = self.pixels.shape
        return Ellipse(width / 2, height / 2, 0.45 * height, 0.45 * height, 0)

    def apply_affine(self, affine: FloatArray, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Self:
        """Return a copy mapped by the (2, 3) `affine` onto `size`, (width, height) in pixels."""
        return replace(
            self,
            pixels=cv2.warpAffine(self.pixels, affine, size),
            outline=self.outline.apply_affine(affine) if self.outline else None,
            cavum_px=tuple((affine @ [*self.cavum_px, 1]).tolist()),
        )

    def label_artefact(self, artefact: ImageArtefact, severity: float) -> Self:
        """Return a copy labelled with `artefact`. `severity` runs from 0, harmless, to 1, unfit."""
        if severity <= self.flaws.get(artefact, 0):
            return self
        return replace(
            self,
            flaws={**self.flaws, artefact: severity},
            fit=self.fit * (1 - severity) if severity < 1 else 0.0,
            outline_weight=self.outline_weight * (1 - 0.8 * severity),
            pose=(UNKNOWN, UNKNOWN, UNKNOWN) if severity > 0.5 else self.pose,
            criteria={} if severity > 0.3 else self.criteria,
        )


def compute_ramp(value: float, start: float, end: float) -> float:
    """Return `value` mapped linearly from `start` and `end` to 0 and 1, clipped to that range."""
    return min(max((value - start) / (end - start), 0.0), 1.0)


def generate_smooth_noise(
    rng: np.random.Generator, cell_count: int, shape: tuple[int, ...]
) -> FloatArray:
    """Return float32 noise of `shape` and about unit variance, with `cell_count` cells a side."""
    coarse = rng.standard_normal((cell_count, cell_count), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC))
