"""Scan planes and the ellipsoids that they cut.

Body coordinates are millimetres along lateral, depth and elevation. The origin is the centre of
the anatomy, and the diagnostic plane is the one at zero elevation.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.ellipse import Ellipse


def compute_rotation(vector_deg: FloatArray) -> FloatArray:
    """Return the (3, 3) rotation about the axis `vector_deg`, whose norm is the angle."""
    return np.asarray(cv2.Rodrigues(np.radians(np.asarray(vector_deg, np.float64)))[0])


@dataclass(frozen=True)
class Plane:
    """A scan plane. The columns of `axes` are the image's x, its y and its normal."""

    centre_mm: FloatArray = field(default_factory=lambda: np.zeros(3))
    axes: FloatArray = field(default_factory=lambda: np.eye(3))

    @property
    def offset_mm(self) -> float:
        """Signed distance from the anatomy's centre, positive towards the feet."""
        return float(self.centre_mm @ self.axes[:, 2])

    @property
    def tilt_deg(self) -> float:
        """The angle to the diagnostic plane."""
        return math.degrees(math.acos(min(abs(self.axes[2, 2]), 1)))

    def compute_body_coordinates(self, x_mm: FloatArray, y_mm: FloatArray) -> FloatArray:
        """Return (3, *shape) float32 body coordinates of `x_mm`, `y_mm` from the image centre."""
        return np.stack(
            [
                float(origin) + float(along_x) * x_mm + float(along_y) * y_mm
                for origin, (along_x, along_y, _) in zip(self.centre_mm, self.axes, strict=True)
            ],
            dtype=np.float32,
        )


@dataclass(frozen=True)
class Ellipsoid:
    """The points x with ‖U (x − centre) / semi_axes‖ ≤ 1, where U's rows are `directions`."""

    centre_mm: FloatArray
    semi_axes_mm: FloatArray
    directions: FloatArray = field(default_factory=lambda: np.eye(3))

    def compute_section(self, plane: Plane) -> Ellipse | None:
        """Return the intersection with `plane` in millimetres from the image centre, or None."""
        to_sphere = self.directions / self.semi_axes_mm[:, None]
        span = to_sphere @ plane.axes[:, :2]
        start = to_sphere @ (plane.centre_mm - self.centre_mm)
        shape = np.linalg.inv(span.T @ span)
        centre = -shape @ span.T @ start
        radius_squared = 1 - np.sum((start + span @ centre) ** 2)
        if radius_squared <= 1e-9:
            return None
        return Ellipse.from_axes(centre, np.linalg.cholesky(shape * radius_squared))


@dataclass(frozen=True)
class ImageGeometry:
    """The size and scale of a plane's image."""

    width: int
    height: int
    mm_per_px: float

    @property
    def from_mm(self) -> FloatArray:
        """The (2, 3) affine map from millimetres about the centre to pixels."""
        scale = 1 / self.mm_per_px
        return np.array([[scale, 0, (self.width - 1) / 2], [0, scale, (self.height - 1) / 2]])

    def compute_grid_mm(self) -> tuple[FloatArray, FloatArray]:
        """Return each pixel's offset from the centre: x as (1, width) and y as (height, 1)."""
        x = (np.arange(self.width, dtype=np.float32) - (self.width - 1) / 2) * self.mm_per_px
        y = (np.arange(self.height, dtype=np.float32) - (self.height - 1) / 2) * self.mm_per_px
        return x[None, :], y[:, None]
