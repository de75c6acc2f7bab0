"""Real 3D head volumes as subjects."""

import json
from pathlib import Path

import cv2
import nibabel
import numpy as np
from scipy.ndimage import map_coordinates

from sonoskill.arrays import ImageArray
from sonoskill.errors import InputError
from sonoskill.tasks import HC
from sonoskill_models.simulation.geometry import Ellipsoid, ImageGeometry, Plane
from sonoskill_models.simulation.subject import Anatomy, Subject

VOXEL_MM = 0.5012
SKULLS_FILE = "skull_ellipsoids.json"
CEREBELLUM_MM = 10 * VOXEL_MM
"""Past this offset towards the skull base, the cerebellum comes into view."""

_NATIVE_GEOMETRY = ImageGeometry(240, 180, VOXEL_MM)


class HeadVolume(Subject):
    """The NIfTI volume at `path`, with axes lateral, depth and elevation.

    `width` is the image width in pixels. Raise `InputError` if the volume is unreadable or
    `SKULLS_FILE` beside it does not describe it.
    """

    def __init__(self, path: Path, *, width: int = _NATIVE_GEOMETRY.width) -> None:
        self.name = path.name.split(".")[0]
        try:
            skull = json.loads(path.with_name(SKULLS_FILE).read_bytes())[self.name]
            self._centre_voxels = np.array(skull["centre_voxels"], np.float32).reshape(3, 1, 1)
            semi_axes_mm = np.array(skull["semi_axes_voxels"], float).reshape(3) * VOXEL_MM
            directions = np.array(skull["axis_directions"], float).reshape(3, 3)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path}: {SKULLS_FILE} beside the volume must describe '{self.name}' ({error})"
            ) from error
        try:
            self._voxels = np.asarray(nibabel.Nifti1Image.from_filename(path).dataobj, np.uint8)
        except (OSError, EOFError, nibabel.filebasedimages.ImageFileError) as error:
            raise InputError(f"{path} is not a readable NIfTI volume ({error})") from error
        surface = Ellipsoid(np.zeros(3), semi_axes_mm, directions)
        self.anatomy = Anatomy(HC.name, surface, (-np.inf, CEREBELLUM_MM))
        self.geometry = ImageGeometry(
            width, width * 3 // 4, VOXEL_MM * _NATIVE_GEOMETRY.width / width
        )

    def render_image(self, plane: Plane) -> ImageArray:
        """Return the (height, width) uint8 slice of the volume in `plane`."""
        voxels = (
            plane.compute_body_coordinates(*_NATIVE_GEOMETRY.compute_grid_mm()) / VOXEL_MM
            + self._centre_voxels
        )
        section: ImageArray = map_coordinates(self._voxels, voxels, order=1)
        size = (self.geometry.width, self.geometry.height)
        return np.asarray(cv2.resize(section, size, interpolation=cv2.INTER_CUBIC))
