"""A procedural fetus that needs no data."""

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill_models.simulation import organs
from sonoskill_models.simulation.beam import Fan
from sonoskill_models.simulation.geometry import ImageGeometry, Plane
from sonoskill_models.simulation.subject import Subject


class Phantom(Subject):
    """A head (`hc`), a trunk (`ac`) or a thigh (`fl`).

    `seed` determines its orientation, the scanner settings and, unless `size_mm` is given, its
    size. `width` is the image width in pixels. Raise `InputError` for any other `task`.
    """

    def __init__(
        self, task: str, seed: int, *, width: int = 640, size_mm: float | None = None
    ) -> None:
        rng = np.random.default_rng(seed)
        self.name = f"phantom-{seed}"
        self.anatomy, self._organs = organs.build_body_part(task, rng, size_mm)
        self.geometry = ImageGeometry(width, width * 3 // 4, float(rng.uniform(115, 140)) / width)
        self._fan = Fan(self.geometry, rng)
        layers = rng.uniform(0.18, 0.5, (24, 5)).astype(np.float32)
        self._maternal_tissue = cv2.resize(layers, (self.geometry.width, self.geometry.height))

    def render_image(self, plane: Plane) -> ImageArray:
        """Return the (height, width) uint8 image of `plane`."""
        echoes = self._maternal_tissue.copy()
        for organ in self._organs:
            if section := organ.shape.compute_section(plane):
                box = section.apply_affine(self.geometry.from_mm).to_rotated_rect()
                cv2.ellipse(echoes, box, (organ.echo,), cv2.FILLED)
        return self._fan.render_echoes(echoes, plane)
