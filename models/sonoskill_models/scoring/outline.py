"""Sub-pixel fitting of an outline to the network's coarse maps of the anatomy."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, IndexArray
from sonoskill.ellipse import Ellipse
from sonoskill.segment import Segment

END_RADIUS_CELLS = 3.5
"""An end is the mean of its heat map within this radius, so a second bone cannot pull it."""


@dataclass(frozen=True)
class OutlineFitConfig:
    peak_count: int = 4
    gap_penalty: float = 6.0
    """The weight of a segment's mean loss for lying outside the bone's region."""
    coincidence_penalty: float = 1000.0
    """The cost of two ends within `END_RADIUS_CELLS` of each other."""
    min_point_count: int = 16
    """A region with a shorter edge is noise."""
    min_axis_ratio: float = 0.3
    """No section of a head or a trunk has a lower ratio of its axes."""
    max_residual: float = 0.08
    """The edge's mean distance from its ellipse, as a fraction of the minor semi-axis."""
    core_logit_fraction: float = 0.6
    """The threshold of a region's core, as a fraction of the maximum logit."""
    core_rim_cells: float = 4.0


_CONFIG = OutlineFitConfig()
_LINE_FRACTIONS = np.linspace(0.15, 0.85, 15)


def fit_outline(logits: FloatArray) -> Ellipse | None:
    """Return the ellipse, in cells, of the largest positive region of 2D `logits`, or None.

    The points are the zero crossings between neighbouring cells. The map's own border gives
    none, so an outline that leaves the image is not flattened against it.
    """
    points = _find_edge_points(logits)
    if len(points) < _CONFIG.min_point_count:
        return None
    ellipse = Ellipse.from_points(points)
    if (
        _compute_residual(ellipse, points) > _CONFIG.max_residual
        and len(core := _find_edge_points(logits - logits.max() * _CONFIG.core_logit_fraction))
        >= _CONFIG.min_point_count
    ):
        # Touching regions, such as an early head and its trunk, separate at a higher threshold.
        distances = Ellipse.from_points(core).compute_signed_distance(*points.T)
        points = points[distances > distances.max() - _CONFIG.core_rim_cells]
        ellipse = Ellipse.from_points(points) if len(points) >= _CONFIG.min_point_count else ellipse
    # A short arc fits an ellipse of any size.
    is_plausible = 0 < _CONFIG.min_axis_ratio * ellipse.a < ellipse.b and ellipse.a < max(
        logits.shape
    )
    return ellipse if is_plausible else None


def _compute_residual(ellipse: Ellipse, points: FloatArray) -> float:
    return (
        float(np.abs(ellipse.compute_signed_distance(*points.T)).mean()) / ellipse.b
        if ellipse.b > 0
        else 0
    )


def _find_edge_points(logits: FloatArray) -> FloatArray:
    """Return (n, 2) points around the largest region where `logits` are above 0."""
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    if label_count < 2:
        return np.empty((0, 2))
    region = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    return np.concatenate(
        [_find_zero_crossings(logits, region), _find_zero_crossings(logits.T, region.T)[:, ::-1]]
    )


def fit_ends(heat_maps: FloatArray, region: FloatArray | None = None) -> Segment:
    """Return the segment, in cells, from (2, height, width) logits of each end's position.

    With several bones in view, each map has several peaks. The pair is chosen jointly, by the
    peaks' heights and by how much of the line between them lies in the bone's `region`, given as
    (height, width) logits. An upright bone has no left end, so a pair must lie apart.
    """
    (first, first_logits), (second, second_logits) = map(_find_peaks, heat_maps)
    spans = second[None] - first[:, None]
    scores = first_logits[:, None] + second_logits[None]
    scores -= _CONFIG.coincidence_penalty * (np.linalg.norm(spans, axis=2) <= END_RADIUS_CELLS)
    if region is not None and region.shape == heat_maps.shape[1:]:
        lines = first[:, None, None] + spans[:, :, None] * _LINE_FRACTIONS[:, None]
        rows, columns = np.moveaxis(np.rint(lines).astype(int), -1, 0)
        scores -= _CONFIG.gap_penalty * np.logaddexp(0, -region[rows, columns]).mean(axis=2)
    first_index, second_index = divmod(int(scores.argmax()), len(second))
    return Segment(
        *_refine_peak(heat_maps[0], *first[first_index]),
        *_refine_peak(heat_maps[1], *second[second_index]),
    )


def _find_peaks(logits: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return the (n, 2) rows and columns of the highest local maxima, and their (n,) logits."""
    is_peak = logits >= cv2.dilate(logits, np.ones((5, 5), np.uint8))
    highest = np.argsort(-logits[is_peak])[: _CONFIG.peak_count]
    return np.argwhere(is_peak)[highest], logits[is_peak][highest]


def _refine_peak(logits: FloatArray, row: int, column: int) -> tuple[float, float]:
    """Return the mean x and y of the softmax of `logits` near the peak at `row` and `column`."""
    rows, columns = np.ogrid[: logits.shape[0], : logits.shape[1]]
    y, x = np.nonzero((rows - row) ** 2 + (columns - column) ** 2 <= END_RADIUS_CELLS**2)
    weights = np.exp(logits[y, x] - logits[row, column])
    return float(weights @ x / weights.sum()), float(weights @ y / weights.sum())


def _find_zero_crossings(logits: FloatArray, region: BoolArray) -> FloatArray:
    """Return the (n, 2) interpolated points where each row enters or leaves `region`."""
    y, x = np.nonzero(region[:, :-1] != region[:, 1:])
    left, right = logits[y, x], logits[y, x + 1]
    return np.column_stack([x + left / (left - right), y])
