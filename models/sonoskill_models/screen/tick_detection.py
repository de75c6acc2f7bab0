"""Detection of a column of thin, evenly spaced ticks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from statistics import fmean

import cv2
import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, ImageArray, IndexArray


@dataclass(frozen=True)
class TickDetectionConfig:
    reference_height_px: int = 700
    """The `_px` lengths below apply to a strip of this height, and grow with a taller one."""
    max_thickness_px: int = 7
    max_length_px: int = 14
    min_contrast: int = 14
    """Grey levels by which a tick exceeds the pixels above and below it."""
    candidate_column_count: int = 4
    min_tick_count: int = 6
    max_tick_count: int = 64
    max_rms_residual_px: float = 0.55
    """Of the ticks' rows from the fitted grid. Rounding to whole pixels alone gives 0.3."""
    min_present_fraction: float = 0.8
    min_span_fraction: float = 0.55
    """The distance from the first tick to the last, as a fraction of the strip's height."""
    min_confirmed_fraction: float = 0.6
    """Of the ticks in each half of a pattern, for a later frame to confirm the pattern."""


_CONFIG = TickDetectionConfig()
_CANDIDATE_TICK_COUNTS = np.exp(np.arange(np.log(5), np.log(50), 0.004), dtype=np.float32)


@dataclass(frozen=True)
class TickPattern:
    strip_shape: tuple[int, ...]
    column: int
    rows: IndexArray
    """The row of each grid position, from the first tick to the last."""
    pitch_px: float
    lengths: FloatArray
    """The length in pixels of the tick at each grid position, or 0 if there is none."""
    intensities: FloatArray
    """Each tick's summed contrast, which distinguishes a dot from a dash when both are blurred."""

    def confirm_ticks(self, strip: ImageArray) -> BoolArray | None:
        """Return which ticks are wide in the `strip` of a later frame.

        Return None if ticks are missing from their rows, or if there are new ones between them.
        """
        channel = strip[..., 1] if strip.ndim == 3 else strip
        samples = channel[self._sample_indices].astype(np.int16)
        left, right, *centres = samples[2:].max(axis=0) - samples[:2].max(axis=0)
        centre, tick_count = np.maximum.reduce(centres), len(self.rows)
        is_visible = (centre >= _CONFIG.min_contrast).tolist()
        confirmed = list(compress(is_visible, self.lengths))
        # A zoom about the top moves only the lower ticks, so each half is tested separately.
        upper, lower = confirmed[: len(confirmed) // 2], confirmed[len(confirmed) // 2 :]
        if (
            min(fmean(upper), fmean(lower)) < _CONFIG.min_confirmed_fraction
            or fmean(is_visible[tick_count:]) > 0.5
        ):
            return None
        is_wide: BoolArray = np.maximum(left, right) > 0.6 * centre.clip(_CONFIG.min_contrast)
        return is_wide[:tick_count]

    @cached_property
    def _sample_indices(self) -> tuple[IndexArray, IndexArray]:
        """Index each tick and each gap, as (2 + 3 rows, 2 tips + 3 columns, positions)."""
        height, width = self.strip_shape[:2]
        size_factor = _compute_size_factor(height)
        margin, tip = round(_CONFIG.max_thickness_px * size_factor / 2), round(5 * size_factor)
        positions = np.concatenate([self.rows, (self.rows[1:] + self.rows[:-1]) // 2])
        rows = positions + np.array([-margin, margin, -1, 0, 1])[:, None, None]
        columns = self.column + np.array([[-tip], [tip], [-1], [0], [1]])
        return rows.clip(0, height - 1), columns.clip(0, width - 1)


def find_tick_patterns(strip: ImageArray) -> Iterator[TickPattern]:
    """Yield the patterns in a grey `strip` as high as the image area, strongest first."""
    thickness_px = _CONFIG.max_thickness_px * _compute_size_factor(len(strip))
    background = cv2.morphologyEx(strip, cv2.MORPH_OPEN, _make_vertical_kernel(thickness_px))
    contrast = cv2.subtract(strip, background)
    # Speckle has contrast too, but in proportion to its background.
    response = cv2.dilate(cv2.subtract(contrast, background // 2), np.ones((1, 3), np.uint8))
    neighbourhood = _make_vertical_kernel(len(strip) / _CANDIDATE_TICK_COUNTS[-1] * 1.5)
    is_peak: BoolArray = response == cv2.dilate(response, neighbourhood)
    is_peak &= response >= _CONFIG.min_contrast
    is_peak[1:] &= ~is_peak[:-1]
    peak_counts = is_peak.sum(axis=0)
    scores = np.sqrt(response * is_peak, dtype=np.float32).sum(axis=0)
    scores[(peak_counts < _CONFIG.min_tick_count) | (peak_counts > _CONFIG.max_tick_count)] = 0
    for _ in range(_CONFIG.candidate_column_count):
        if not scores[column := int(scores.argmax())]:
            return
        scores[max(column - 2, 0) : column + 3] = 0
        rows = np.flatnonzero(is_peak[:, column])
        weights = np.sqrt(response[rows, column], dtype=np.float32)
        if pattern := _fit_pattern(contrast, column, *_estimate_grid(rows, weights, len(strip))):
            # Faint dots between the dashes are easily missed. If present, they set the pitch.
            finer = _fit_pattern(contrast, pattern.column, pattern.pitch_px / 2, pattern.rows[0])
            yield finer or pattern


def _estimate_grid(rows: IndexArray, weights: FloatArray, height: int) -> tuple[float, float]:
    """Return the pitch and the offset, in pixels, of the grid that best fits `rows`."""
    angles = rows.astype(np.float32) * np.float32(2 * np.pi / height)
    phases = np.outer(_CANDIDATE_TICK_COUNTS, angles)
    spectrum = np.cos(phases) @ weights + 1j * (np.sin(phases) @ weights)
    # Every harmonic fits equally well, so take the first peak of nearly full magnitude.
    first_index = int(np.argmax(abs(spectrum) >= 0.85 * abs(spectrum).max()))
    peak_index = first_index + int(abs(spectrum[first_index : first_index + 16]).argmax())
    pitch_px = height / float(_CANDIDATE_TICK_COUNTS[peak_index])
    return pitch_px, float(np.angle(spectrum[peak_index])) / (2 * np.pi) * pitch_px


def _fit_pattern(
    contrast: ImageArray, column: int, pitch_px: float, offset_px: float
) -> TickPattern | None:
    """Refine a grid near `column` by least squares. Return None if the ticks do not fit it."""
    height, width = contrast.shape
    size_factor = _compute_size_factor(height)
    grid = np.arange(offset_px % pitch_px, height, pitch_px)
    columns = np.arange(max(column - 3, 0), min(column + 4, width))
    rows = np.rint(grid[:, None] + np.arange(-2, 3)).astype(int).clip(0, height - 1)
    column_scores = np.sqrt(contrast[rows[..., None], columns].max(axis=1)).sum(axis=0)
    column = int(columns[column_scores.argmax()])
    for radius in (round(3 * size_factor), round(2 * size_factor)):
        centres, peaks = _locate_ticks(contrast, column, grid, radius)
        is_present = peaks >= max(_CONFIG.min_contrast, 0.2 * float(np.percentile(peaks, 75)))
        is_present &= abs(centres - grid) <= radius
        if is_present.sum() < _CONFIG.min_tick_count:
            return None
        indices = np.arange(len(grid))
        pitch_px, offset_px = np.polyfit(indices[is_present], centres[is_present], 1)
        grid = offset_px + pitch_px * indices
    span = slice(is_present.argmax(), len(is_present) - is_present[::-1].argmax())
    rms_residual_px = np.sqrt(np.mean((centres - grid)[is_present] ** 2))
    if (
        rms_residual_px > _CONFIG.max_rms_residual_px * size_factor
        or is_present[span].mean() < _CONFIG.min_present_fraction
        or np.ptp(grid[span]) < _CONFIG.min_span_fraction * height
    ):
        return None
    tick_rows = np.rint(grid[span]).astype(int).clip(0, height - 1)
    lengths, intensities = (
        values * is_present[span] for values in _measure_ticks(contrast, column, tick_rows)
    )
    return TickPattern(contrast.shape, column, tick_rows, float(pitch_px), lengths, intensities)


def _locate_ticks(
    contrast: ImageArray, column: int, grid: FloatArray, radius: int
) -> tuple[FloatArray, FloatArray]:
    """Return the sub-pixel row and the contrast of the peak within `radius` of each `grid` row."""
    profile = contrast[:, max(column - 1, 0) : column + 2].max(axis=1).astype(np.float32)
    rows = np.rint(grid).astype(int)[:, None] + np.arange(-radius - 1, radius + 2)
    windows = profile.take(rows, mode="clip")
    weights = (windows - 0.6 * windows.max(axis=1, keepdims=True)).clip(0) + 1e-6
    return (rows * weights).sum(axis=1) / weights.sum(axis=1), windows[:, 1:-1].max(axis=1)


def _measure_ticks(
    contrast: ImageArray, column: int, rows: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return each tick's contiguous length at half maximum, in pixels, and its summed contrast."""
    size_factor = _compute_size_factor(len(contrast))
    radius, half_height = round(_CONFIG.max_length_px * size_factor), round(1.4 * size_factor)
    padded = np.pad(contrast, ((half_height, half_height), (radius, radius)))
    patch_rows = rows[:, None] + np.arange(2 * half_height + 1)
    patches = padded[patch_rows, column : column + 2 * radius + 1]
    profiles = patches.max(axis=1).astype(np.float32)
    peaks = profiles[:, radius - 1 : radius + 2].max(axis=1, keepdims=True) + 1e-3
    is_bright = profiles >= 0.5 * peaks
    is_bright[:, radius - 1 : radius + 2] = True
    left, right = (
        np.minimum.accumulate(side, axis=1)
        for side in (is_bright[:, radius::-1], is_bright[:, radius:])
    )
    is_connected = np.hstack([left[:, :0:-1], right])
    lengths = (np.minimum(profiles / peaks, 1) * is_connected).sum(axis=1)
    return lengths, (patches.sum(axis=1) * is_connected).sum(axis=1).astype(np.float32)


def _compute_size_factor(height_px: int) -> float:
    return max(height_px / _CONFIG.reference_height_px, 1)


def _make_vertical_kernel(length_px: float) -> ImageArray:
    """Return a structuring element one pixel wide, with `length_px` rounded to an odd number."""
    return np.ones((round(length_px) | 1, 1), np.uint8)
