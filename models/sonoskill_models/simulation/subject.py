"""What a simulated probe scans, and the truth about each section of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from sonoskill.arrays import ImageArray
from sonoskill.shapes import Outline, compute_delta
from sonoskill.tasks import TASKS
from sonoskill_models.simulation.geometry import Ellipsoid, ImageGeometry, Plane

MAX_TILT_DEG = 20.0
"""A section further from axial is not accepted."""
TRUNK_REACH = 1.8
"""A trunk is about twice as long as a head."""


@dataclass(frozen=True)
class Anatomy:
    """An outline, and the offsets from its centre at which a section shows the right landmarks."""

    task: str
    surface: Ellipsoid
    accepted_offsets_mm: tuple[float, float]
    reach: float = 1.0
    """How far along the body it is searched for, compared with a head."""

    def compute_section(self, plane: Plane) -> Outline | None:
        """Return the outline in `plane`, in millimetres from the image centre, or None."""
        cut = self.surface.compute_section(plane)
        return cut and TASKS[self.task].shape.convert_section(cut)

    @cached_property
    def diagnostic_size_mm(self) -> float:
        section = self.compute_section(Plane())
        assert section is not None  # The diagnostic plane passes through the centre.
        return section.size

    def compute_delta(self, plane: Plane) -> float:
        """Return the δ of the section in `plane`, or 1 if there is no section."""
        section = self.compute_section(plane)
        return compute_delta(section.size, self.diagnostic_size_mm) if section else 1.0

    def accepts_plane(self, plane: Plane) -> bool:
        """Return whether the tilt and offset of `plane` are within limits, whatever its δ."""
        low, high = self.accepted_offsets_mm
        return plane.tilt_deg <= MAX_TILT_DEG and low <= plane.offset_mm <= high


class Subject(ABC):
    """Anatomy that can be imaged in any plane."""

    name: str
    anatomy: Anatomy
    geometry: ImageGeometry

    @abstractmethod
    def render_image(self, plane: Plane) -> ImageArray:
        """Return the uint8 image of `plane`, at the size of `geometry`."""

    def compute_outline(self, plane: Plane) -> Outline | None:
        """Return the true outline in `plane` in pixels, or None if there is no section."""
        section = self.anatomy.compute_section(plane)
        return section.apply_affine(self.geometry.from_mm) if section else None
