"""A curvilinear probe's image of an echo map: speckle, shadows and the fan."""

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill_models.simulation.geometry import ImageGeometry, Plane

_BEAM_COUNT, _SAMPLE_COUNT = 160, 256
_SCATTERER_MM = 0.45
_SCATTERERS = np.random.default_rng(0).standard_normal((64**3, 2), dtype=np.float32)
"""A repeating block of complex amplitudes. It is fixed in the body, so speckle moves with it."""


class Fan:
    """The beam geometry and scanner settings for an image of `geometry`, sampled from `rng`."""

    def __init__(self, geometry: ImageGeometry, rng: np.random.Generator) -> None:
        depth_mm = geometry.height * geometry.mm_per_px
        near_mm = float(rng.uniform(0.5, 0.9)) * depth_mm
        half_angle = float(np.radians(rng.uniform(30, 38)))
        apex_mm = -0.46 * depth_mm - near_mm
        range_mm = 0.95 * depth_mm

        angle = np.linspace(-half_angle, half_angle, _BEAM_COUNT, dtype=np.float32)[None, :]
        radius = np.linspace(near_mm, near_mm + range_mm, _SAMPLE_COUNT, dtype=np.float32)[:, None]
        self._x_mm, self._y_mm = radius * np.sin(angle), radius * np.cos(angle) + apex_mm
        self._to_beams = (
            self._x_mm / geometry.mm_per_px + (geometry.width - 1) / 2,
            self._y_mm / geometry.mm_per_px + (geometry.height - 1) / 2,
        )
        x, y = geometry.compute_grid_mm()
        self._to_screen = (
            (np.arctan2(x, y - apex_mm) / half_angle + 1) * (_BEAM_COUNT - 1) / 2,
            (np.hypot(x, y - apex_mm) - near_mm) / range_mm * (_SAMPLE_COUNT - 1),
        )
        self._gain = float(rng.uniform(170, 250))
        self._compression = float(rng.uniform(0.65, 0.9))

    def render_echoes(self, echoes: FloatArray, plane: Plane) -> ImageArray:
        """Return the (height, width) uint8 image of `echoes`, a float32 amplitude map.

        `plane` is the position of the map in the body, which determines the speckle.
        """
        beams = cv2.remap(echoes, *self._to_beams, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        # Bone reflects most at normal incidence, and attenuates the beam behind it.
        bone = np.maximum(beams - 1, 0)
        transmission = np.exp(-0.022 * np.cumsum(bone, axis=0))
        specular_echo = cv2.blur(np.abs(cv2.Sobel(bone, cv2.CV_32F, 0, 1)), (3, 7))
        beams = (np.minimum(beams, 0.75) + 0.33 * specular_echo) * transmission

        cells = (
            plane.compute_body_coordinates(self._x_mm, self._y_mm) / _SCATTERER_MM + 4096
        ).astype(np.int32) & 63
        scatter = _SCATTERERS.take(cells[0] << 12 | cells[1] << 6 | cells[2], axis=0)
        wave = cv2.GaussianBlur(scatter, (5, 3), sigmaX=1.0, sigmaY=0.6)
        speckle = 0.4 + 1.15 * np.hypot(wave[..., 0], wave[..., 1])
        beams = cv2.GaussianBlur(beams, (5, 3), sigmaX=1.1, sigmaY=0.7) * speckle
        grey = cv2.convertScaleAbs(beams**self._compression, alpha=self._gain)
        return np.asarray(cv2.remap(grey, *self._to_screen, cv2.INTER_LINEAR))
