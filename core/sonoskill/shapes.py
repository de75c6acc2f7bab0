"""The shapes that a task can measure. Each has a size, and δ is defined on that size."""

from dataclasses import fields
from enum import StrEnum
from typing import Any

from sonoskill.ellipse import Ellipse
from sonoskill.segment import Segment

type Outline = Ellipse | Segment


class Shape(StrEnum):
    ELLIPSE = "ellipse"
    SEGMENT = "segment"
    NONE = "none"

    def to_outline_fields(self, outline: Outline) -> dict[str, Any]:
        """Return the message field that holds `outline`, by name."""
        return {self.value: outline}

    def to_size_fields(self, size_px: float, mm_per_px: float | None) -> dict[str, Any]:
        """Return the message fields for `size_px`. Millimetres are None if `mm_per_px` is None."""
        size_mm = round(size_px * mm_per_px, 2) if mm_per_px else None
        return dict(zip(self.size_names, (round(size_px, 2), size_mm), strict=True))

    @property
    def size_names(self) -> tuple[str, ...]:
        """The names of the size's message fields, for pixels and then millimetres."""
        return _SIZE_NAMES[self]

    def convert_section(self, section: Ellipse) -> Outline:
        """Return the outline that is measured on `section`, a section through an ellipsoid."""
        return Segment.from_major_axis(section) if self is Shape.SEGMENT else section

    def create_outline(self, parameters: list[float]) -> Outline:
        """Return the outline of this shape with `parameters`. Surplus ones are ignored."""
        outline_type = Ellipse if self is Shape.ELLIPSE else Segment
        return outline_type(*parameters[: len(fields(outline_type))])


_SIZE_NAMES = {
    Shape.ELLIPSE: ("circumference_px", "circumference_mm"),
    Shape.SEGMENT: ("length_px", "length_mm"),
    Shape.NONE: (),
}


def get_outline_parameters(outline: Outline) -> list[float]:
    """Return the fields of `outline` in order, as `Shape.create_outline` takes them."""
    return [getattr(outline, name) for name in outline.__slots__]


def compute_delta(size: float, diagnostic_size: float) -> float:
    """Return δ = |b − b*| / b*, where b is `size` and b* is `diagnostic_size`."""
    return abs(size / diagnostic_size - 1)
