"""The line with which a bone is measured."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.ellipse import Ellipse

MAX_STEEPNESS_DEG = 45.0
"""A bone at a larger angle to the horizontal is measured too short."""


@dataclass(frozen=True, slots=True)
class Segment:
    """Its two ends in pixels, where (0, 0) is the centre of the top left pixel."""

    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def from_major_axis(cls, ellipse: Ellipse) -> Self:
        """Return the major axis of `ellipse`, from left to right."""
        angle_rad = math.radians(ellipse.angle)
        dx, dy = ellipse.a * math.cos(angle_rad), ellipse.a * math.sin(angle_rad)
        return cls(ellipse.cx - dx, ellipse.cy - dy, ellipse.cx + dx, ellipse.cy + dy)

    @property
    def ends(self) -> FloatArray:
        """(2, 2): the left end's x and y, then the right end's."""
        return np.array(sorted([(self.x1, self.y1), (self.x2, self.y2)]))

    @property
    def steepness_deg(self) -> float:
        """The angle to the horizontal, from 0 to 90."""
        return math.degrees(math.atan2(abs(self.y2 - self.y1), abs(self.x2 - self.x1)))

    @property
    def size(self) -> float:
        """The length."""
        return math.hypot(self.x2 - self.x1, self.y2 - self.y1)

    @property
    def region(self) -> Ellipse:
        """The image region that the outline measures: a narrow ellipse from end to end."""
        (left, left_y), (right, right_y) = self.ends.tolist()
        angle = math.degrees(math.atan2(right_y - left_y, right - left))
        middle = (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2
        return Ellipse(*middle, self.size / 2, self.size / 6, angle)

    def apply_affine(self, affine: FloatArray) -> Self:
        """Return this segment under the (2, 3) map `affine`, as `cv2.warpAffine` takes it."""
        ends = np.array([[self.x1, self.y1, 1], [self.x2, self.y2, 1]]) @ affine.T
        return type(self)(*ends.ravel().tolist())

    def apply_offset(self, dx: float, dy: float) -> Self:
        """Return this segment translated by `dx` and `dy` pixels."""
        return type(self)(self.x1 + dx, self.y1 + dy, self.x2 + dx, self.y2 + dy)
