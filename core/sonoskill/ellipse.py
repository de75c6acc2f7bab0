"""The ellipse with which a head or an abdomen is measured."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from sonoskill.arrays import FloatArray


@dataclass(frozen=True, slots=True)
class Ellipse:
    """An ellipse in pixels, where (0, 0) is the centre of the top left pixel.

    `a` and `b` are the semi-axes. `angle` is the direction of `a` in degrees, turning from the
    x axis towards the y axis: clockwise on screen.
    """

    cx: float
    cy: float
    a: float
    b: float
    angle: float

    @classmethod
    def from_axes(cls, centre: FloatArray, axes: FloatArray) -> Self:
        """Return the unit circle under u ↦ `centre` + `axes` @ u, for (2, 2) `axes`."""
        (p, q), (r, s) = axes.tolist()
        # The matrix is a rotation plus a reflection, whose sizes add up along one axis.
        rotation, reflection = complex(p + s, r - q) / 2, complex(p - s, r + q) / 2
        a, b = abs(rotation) + abs(reflection), abs(abs(rotation) - abs(reflection))
        # Not cmath.phase, which raises OverflowError if the angle is subnormal.
        angle = math.degrees(sum(math.atan2(z.imag, z.real) for z in (rotation, reflection))) / 2
        return cls(float(centre[0]), float(centre[1]), a, b, _normalise_angle(angle))

    @classmethod
    def from_points(cls, points: FloatArray) -> Self:
        """Return the least-squares ellipse through (n, 2) `points` of x and y, with n ≥ 5."""
        (cx, cy), (width, height), angle = cv2.fitEllipseDirect(points.astype(np.float32))
        if width < height:
            width, height, angle = height, width, angle + 90
        return cls(cx, cy, width / 2, height / 2, _normalise_angle(angle))

    @property
    def centre(self) -> FloatArray:
        return np.array([self.cx, self.cy])

    @property
    def axes(self) -> FloatArray:
        """The symmetric (2, 2) matrix that stretches the unit circle to this shape."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        excess = self.a - self.b
        shear = excess * cos * sin
        return np.array([[self.b + excess * cos**2, shear], [shear, self.b + excess * sin**2]])

    @property
    def circumference(self) -> float:
        """Ramanujan's π(a + b)(1 + 3h / (10 + √(4 − 3h))), with h = ((a − b) / (a + b))²."""
        h = ((self.a - self.b) / (self.a + self.b)) ** 2
        return math.pi * (self.a + self.b) * (1 + 3 * h / (10 + math.sqrt(4 - 3 * h)))

    @property
    def size(self) -> float:
        return self.circumference

    @property
    def region(self) -> Self:
        """The image region that the outline measures."""
        return self

    def apply_offset(self, dx: float, dy: float) -> Self:
        """Return this ellipse translated by `dx` and `dy` pixels."""
        return type(self)(self.cx + dx, self.cy + dy, self.a, self.b, self.angle)

    def apply_affine(self, affine: FloatArray) -> Self:
        """Return this ellipse under the (2, 3) map `affine`, as `cv2.warpAffine` takes it."""
        linear = affine[:, :2]
        return self.from_axes(linear @ self.centre + affine[:, 2], linear @ self.axes)

    def map_onto(self, other: Self) -> FloatArray:
        """Return the (2, 3) affine map that stretches and translates this ellipse onto `other`."""
        linear = other.axes @ np.linalg.inv(self.axes)
        return np.column_stack([linear, other.centre - linear @ self.centre])

    def average_with(self, other: Self) -> Self:
        """Return the ellipse with the mean centre and the mean axes of this one and `other`."""
        return self.from_axes((self.centre + other.centre) / 2, (self.axes + other.axes) / 2)

    def apply_scale(self, factor: float) -> Self:
        """Return this ellipse scaled by `factor` about its centre."""
        return type(self)(self.cx, self.cy, self.a * factor, self.b * factor, self.angle)

    def sample_points(self, count: int) -> FloatArray:
        """Return (`count`, 2) points of x and y on the outline."""
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        points: FloatArray = (
            np.column_stack([np.cos(angles), np.sin(angles)]) @ self.axes + self.centre
        )
        return points

    def compute_signed_distance(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the distance in pixels from the outline to each (`x`, `y`), positive inside.

        With r the point's radius in units of the ellipse, this is (1 − r) / ‖∇r‖, which is exact on
        the outline.
        """
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        dx, dy = x - self.cx, y - self.cy
        u, v = (dx * cos + dy * sin) / self.a + 1e-6, (dy * cos - dx * sin) / self.b
        radius = np.hypot(u, v)
        depth: FloatArray = (1 - radius) * radius / np.hypot(u / self.a, v / self.b)
        return depth

    def to_rotated_rect(self) -> tuple[tuple[float, float], tuple[float, float], float]:
        """Return the rotated rectangle that `cv2.ellipse` takes."""
        return (self.cx, self.cy), (2 * self.a, 2 * self.b), self.angle


def _normalise_angle(angle: float) -> float:
    """Return the axis direction `angle`, in degrees, wrapped to [-90, 90)."""
    return (angle + 90) % 180 - 90
