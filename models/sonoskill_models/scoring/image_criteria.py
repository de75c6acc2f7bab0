"""Judging an image's criteria, from its outline's geometry and from the task network."""

from collections.abc import Mapping
from dataclasses import dataclass

from sonoskill.arrays import FloatArray
from sonoskill.criteria import TASK_CRITERIA, Criteria, Criterion
from sonoskill.ellipse import Ellipse
from sonoskill.segment import MAX_STEEPNESS_DEG, Segment
from sonoskill.shapes import Outline
from sonoskill_models.inference.manifest import CriterionSpec

_FEMUR_TO_DIAMETER = 1.4
"""The ratio of a head's or an abdomen's mean diameter to the same fetus's femur length."""


@dataclass(frozen=True)
class GeometricLimit:
    """The minimum of a geometric quantity. Within `margin` of it, the verdict is unsure."""

    minimum: float
    margin: float

    def classify_value(self, value: float) -> bool | None:
        """Return whether `value` reaches the minimum, or None if it is within the margin."""
        return None if abs(value - self.minimum) < self.margin else value > self.minimum


GEOMETRIC_LIMITS = {
    Criterion.MAGNIFICATION_OK: GeometricLimit(0.3, 0.02),
    Criterion.SHAPE_OK: GeometricLimit(0.75, 0.03),
    Criterion.ANGLE_OK: GeometricLimit(90 - MAX_STEEPNESS_DEG, 2.0),
}
"""For the quantities that `measure_geometry` returns."""


def measure_geometry(outline: Outline, image_shape: tuple[int, ...]) -> dict[Criterion, float]:
    """Return the quantity behind each geometric criterion that applies to `outline`.

    Magnification is the anatomy's diameter over the height of an image of `image_shape`. Shape
    is the ratio of an ellipse's axes. Angle is a segment's degrees from the vertical.
    """
    extent_px = max(image_shape[0], 0.75 * image_shape[1])
    match outline:
        case Ellipse(a=a, b=b):
            return {Criterion.MAGNIFICATION_OK: (a + b) / extent_px, Criterion.SHAPE_OK: b / a}
        case Segment():
            return {
                Criterion.MAGNIFICATION_OK: _FEMUR_TO_DIAMETER * outline.size / extent_px,
                Criterion.ANGLE_OK: 90 - outline.steepness_deg,
            }


def evaluate_criteria(
    task: str,
    geometry: Mapping[Criterion, float],
    probabilities: FloatArray | None,
    specs: Mapping[Criterion, CriterionSpec],
) -> Criteria | None:
    """Return the verdict on each criterion of `task`, or None if the task has no criteria.

    `geometry` is from `measure_geometry`, and `probabilities` is the output `criteria`.
    A learned criterion without validated thresholds in `specs` is None.
    """
    verdicts = {name: GEOMETRIC_LIMITS[name].classify_value(x) for name, x in geometry.items()}
    if probabilities is not None:
        for name, spec in specs.items():
            verdicts[name] = spec.classify_probability(float(probabilities[spec.column]))
    return {name: verdicts.get(name) for name in TASK_CRITERIA.get(task, ())} or None
