"""Pooling of an attempt's positive frames into one measurement."""

import math
import statistics
from dataclasses import dataclass

import numpy as np

from sonoskill.arrays import FloatArray, IndexArray
from sonoskill.messages import Measurement
from sonoskill.shapes import Shape


@dataclass(frozen=True)
class MeasurementConfig:
    recent_frame_count: int = 15
    """The latest size is the median of this many frames."""
    same_zoom_tolerance: float = 0.045
    """The relative spread of positive frames at one zoom: δ_min plus the outline's error."""
    zoom_run_length: int = 8
    """This many frames of another size indicate another zoom."""
    min_agreeing_count: int = 3


MEASUREMENT_CONFIG = MeasurementConfig()
_MAD_TO_95 = 1.96 * 1.4826


def convert_to_last_scale(
    sizes_px: FloatArray, mm_per_px: FloatArray
) -> tuple[FloatArray, float | None]:
    """Return the (n,) `sizes_px` in pixels of the last of the (n,) `mm_per_px`, and that scale.

    If any frame has no scale, return `sizes_px` unchanged and None.
    """
    if np.isnan(mm_per_px).any():
        return sizes_px, None
    return sizes_px * (mm_per_px / mm_per_px[-1]), float(mm_per_px[-1])


def find_last_zoom_indices(sizes_px: FloatArray) -> IndexArray:
    """Return the indices of the (n,) `sizes_px` that agree with the latest ones.

    A zoom that the scale does not report appears only as a run of other sizes. Every size before
    such a run is dropped, even at the same zoom, because the fetus may be a twin.
    """
    latest_px = statistics.median_low(sizes_px[-MEASUREMENT_CONFIG.recent_frame_count :])
    agreeing = np.flatnonzero(
        np.abs(sizes_px / latest_px - 1) <= MEASUREMENT_CONFIG.same_zoom_tolerance
    )
    last_run = np.flatnonzero(np.diff(agreeing) > MEASUREMENT_CONFIG.zoom_run_length).max(
        initial=-1
    )
    return agreeing[last_run + 1 :]


def has_agreeing_sizes(sizes_px: FloatArray) -> bool:
    """Return whether at least three different images, and most of `sizes_px`, agree on a size.

    A frame that the scanner repeats has exactly the same size, so it counts once.
    """
    agreeing_count = len(np.unique(sizes_px[find_last_zoom_indices(sizes_px)]))
    return agreeing_count >= max(
        MEASUREMENT_CONFIG.min_agreeing_count, len(np.unique(sizes_px)) / 2
    )


def pool_sizes(
    shape: Shape, sizes_px: FloatArray, *, error_95: float | None, mm_per_px: float | None
) -> Measurement:
    """Return the median of the (n,) `sizes_px` at the last zoom, ± √(`error_95`² + spread²).

    `error_95` is relative. Without it there is no interval. Neighbouring frames have correlated
    errors, so the interval does not shrink with their count. If the sizes disagree at one
    `mm_per_px`, that scale is wrong for some, and the result has no millimetres.
    """
    retained_px = sizes_px[find_last_zoom_indices(sizes_px)]
    median = float(np.median(retained_px))
    if (
        np.sum(np.abs(sizes_px / median - 1) > MEASUREMENT_CONFIG.same_zoom_tolerance)
        >= MEASUREMENT_CONFIG.zoom_run_length
    ):
        mm_per_px = None
    measurement = Measurement(frames=len(retained_px), **shape.to_size_fields(median, mm_per_px))
    if error_95:
        spread = _MAD_TO_95 * float(np.median(np.abs(retained_px - median)))
        margin = math.hypot(error_95 * median, spread)
        low, high = math.floor(10 * (median - margin)) / 10, math.ceil(10 * (median + margin)) / 10
        measurement.interval_px = low, high
        if mm_per_px:
            measurement.interval_mm = round(low * mm_per_px, 2), round(high * mm_per_px, 2)
    return measurement
