"""A rectangle within a frame."""

from typing import NamedTuple, Self

from pydantic import NonNegativeInt, PositiveInt

from sonoskill.arrays import ImageArray


class Crop(NamedTuple):
    """In pixels, from the frame's top left corner."""

    x: NonNegativeInt
    y: NonNegativeInt
    width: PositiveInt
    height: PositiveInt

    @classmethod
    def from_image(cls, pixels: ImageArray) -> Self:
        """Return the crop that covers all of `pixels`."""
        return cls(0, 0, pixels.shape[1], pixels.shape[0])

    @property
    def area(self) -> int:
        return self.width * self.height

    def crop_image(self, pixels: ImageArray) -> ImageArray:
        """Return this rectangle of `pixels`, as a view."""
        return pixels[self.y : self.y + self.height, self.x : self.x + self.width]

    def intersect_with(self, other: Crop) -> Crop:
        """Return the intersection with `other`. Its area is 0 if they are disjoint."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Crop(x, y, max(right - x, 0), max(bottom - y, 0))
