"""An image area at a normalised size, so that frames compare across crops and video modes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.crop import Crop
from sonoskill.images import resize_image, to_grey
from sonoskill_models.inference.letterbox import create_resize_affine

_NORMALISED_SIZE = (288, 216)


class AreaGeometry(NamedTuple):
    area: Crop
    frame_size: tuple[int, int]

    def generate_transforms(self, target: AreaGeometry) -> Iterator[FloatArray]:
        """Yield (3, 3) maps from this normalised image to `target`'s, if both show one screen.

        A new video mode stretches the screen to the frame, or scales it evenly between black bars.
        """
        size, target_size = np.array(self.frame_size), np.array(target.frame_size)
        x_ratio, y_ratio = (target_size / size).tolist()
        for scales in dict.fromkeys([(x_ratio, y_ratio), (y_ratio, y_ratio), (x_ratio, x_ratio)]):
            left, top = (target_size - size * scales) / 2
            frame_map = create_scaling(*scales, left, top)
            yield np.linalg.inv(target._create_frame_map()) @ frame_map @ self._create_frame_map()

    def _create_frame_map(self) -> FloatArray:
        scale_x, scale_y = np.divide(self.area[2:], _NORMALISED_SIZE)
        return create_scaling(scale_x, scale_y, self.area.x, self.area.y)


class AreaImage(NamedTuple):
    pixels: ImageArray
    """(216, 288) uint8, whatever the size and the aspect of the image area."""
    geometry: AreaGeometry


def normalise_area(pixels: ImageArray, area: Crop, frame_size: tuple[int, int]) -> AreaImage:
    """Resize `pixels`, the content of `area` in a frame of width and height `frame_size`."""
    return AreaImage(
        resize_image(to_grey(pixels), *_NORMALISED_SIZE), AreaGeometry(area, frame_size)
    )


def create_scaling(scale_x: float, scale_y: float, left: float = 0, top: float = 0) -> FloatArray:
    """Return the (3, 3) map of a resize followed by a shift."""
    return np.vstack([create_resize_affine(scale_x, scale_y, left, top), [0, 0, 1]])
