"""Reading of the depth ruler at the side of the image area."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, ImageArray
from sonoskill.crop import Crop
from sonoskill.framing import RulerReading
from sonoskill.images import to_grey
from sonoskill_models.screen.backoff import is_retry_due
from sonoskill_models.screen.tick_detection import TickPattern, find_tick_patterns

_LONG_TICK_SPACING_MM = 50.0


@dataclass(frozen=True)
class RulerConfig:
    strips: tuple[tuple[float, float], ...] = ((-0.08, 0.11), (0.89, 1.08), (-0.35, -0.06))
    """The x ranges searched, in image area widths. Beside a narrow fan the ruler is far left."""
    min_long_to_dash_ratio: float = 1.6
    min_dash_to_dot_ratio: float = 1.35
    max_dash_to_dash_ratio: float = 1.2
    min_ticks_per_class: int = 3
    pitch_tolerance: float = 0.003
    """The relative change of pitch below which the previous reading is retained."""


_CONFIG = RulerConfig()


class _TrackedRuler(NamedTuple):
    strip: Crop
    pattern: TickPattern
    is_wide: BoolArray
    reading: RulerReading

    def is_confirmed_by(self, screen: ImageArray) -> bool:
        """Return whether `screen` shows the same ticks, with the long ones in the same rows."""
        is_wide = self.pattern.confirm_ticks(self.strip.crop_image(screen))
        # At half or twice the zoom, only every fifth tick from a long one would differ.
        indices = slice(int(self.pattern.lengths.argmax()) % 5, None, 5)
        return is_wide is not None and np.array_equal(is_wide[indices], self.is_wide[indices])


class RulerTracker:
    """Tracks one video's ruler: confirms the ticks on every frame, and searches if they moved."""

    def __init__(self) -> None:
        self._tracked: _TrackedRuler | None = None
        self._screen_shape: tuple[int, ...] = ()
        self._miss_count = 0

    def read_ruler(self, screen: ImageArray, area: Crop) -> RulerReading | None:
        """Return the ruler beside the image `area` of `screen`, or None if there is none."""
        tracked = self._tracked if screen.shape[:2] == self._screen_shape else None
        if tracked and tracked.is_confirmed_by(screen):
            self._miss_count = 0
            return tracked.reading
        is_due = is_retry_due(self._miss_count)
        self._miss_count += 1
        if not is_due or (ruler := _find_ruler(screen, area)) is None:
            return None
        if tracked and _are_readings_equal(tracked.reading, ruler.reading):
            ruler = ruler._replace(reading=tracked.reading)
        self._tracked, self._screen_shape, self._miss_count = ruler, screen.shape[:2], 0
        return ruler.reading


def _classify_pattern(pattern: TickPattern, *, is_at_left: bool) -> RulerReading:
    """Return the pitch and the period of `pattern`, and its unit if the pattern proves one.

    Long ticks are 50 mm apart, with four dashes between them, or with a dot after each dash too.
    Mistaking dashes for dots would halve or double every size, so the ticks must fit one of these
    two patterns and not the other. A Butterfly draws four dashes 2 mm apart at the right, so that
    pattern has a unit only if `is_at_left`, where a Voluson draws it.
    """
    lengths, indices = pattern.lengths, np.arange(len(pattern.rows))
    is_present = lengths > 0
    dash_length = np.percentile(lengths[is_present], 70)
    is_long = lengths >= max(_CONFIG.min_long_to_dash_ratio * dash_length, 0.7 * lengths.max())
    offsets = indices - int(is_long.argmax())

    def has_period(period: int) -> bool:
        return bool(is_long.any() and np.array_equal(is_long, is_present & (offsets % period == 0)))

    sizes = np.sqrt(lengths * pattern.intensities)
    even, odd = (sizes[is_present & ~is_long & (offsets % 2 == parity)] for parity in (0, 1))
    if has_period(10) and _are_larger(even, odd):
        unit_mm = _LONG_TICK_SPACING_MM / 10
        return RulerReading(pitch_px=pattern.pitch_px, period=10, unit_mm=unit_mm)
    if has_period(5) and is_long.sum() > 1 and _are_similar(even, odd):
        unit_at_left_mm = _LONG_TICK_SPACING_MM / 5 if is_at_left else None
        return RulerReading(pitch_px=pattern.pitch_px, period=5, unit_mm=unit_at_left_mm)
    is_alternating = not is_long.any() and (_are_larger(even, odd) or _are_larger(odd, even))
    return RulerReading(pitch_px=pattern.pitch_px, period=2 if is_alternating else 1)


def _are_larger(dashes: FloatArray, dots: FloatArray) -> bool:
    """Compare tick sizes by quantiles, so that one tick that touches text does not decide."""
    return bool(
        min(len(dashes), len(dots)) >= _CONFIG.min_ticks_per_class
        and np.median(dashes) >= _CONFIG.min_dash_to_dot_ratio * np.median(dots)
        and np.percentile(dashes, 25) > _CONFIG.max_dash_to_dash_ratio * np.median(dots)
    )


def _are_similar(first: FloatArray, second: FloatArray) -> bool:
    limit = _CONFIG.max_dash_to_dash_ratio
    return bool(
        len(first) and len(second) and 1 / limit <= np.median(first) / np.median(second) <= limit
    )


def _find_ruler(screen: ImageArray, area: Crop) -> _TrackedRuler | None:
    """Return the first ruler whose pattern proves its unit, or else the first of any pattern."""
    fallback = None
    for start, end in _CONFIG.strips:
        left, width = area.x + round(start * area.width), round((end - start) * area.width)
        strip = Crop(left, area.y, width, area.height).intersect_with(Crop.from_image(screen))
        if not strip.area:
            continue
        for pattern in find_tick_patterns(np.ascontiguousarray(to_grey(strip.crop_image(screen)))):
            if (is_wide := pattern.confirm_ticks(strip.crop_image(screen))) is None:
                continue
            reading = _classify_pattern(pattern, is_at_left=start < 0)
            ruler = _TrackedRuler(strip, pattern, is_wide, reading)
            if reading.unit_mm:
                return ruler
            fallback = fallback or ruler
    return fallback


def _are_readings_equal(first: RulerReading, second: RulerReading) -> bool:
    is_same_pattern = (first.period, first.unit_mm) == (second.period, second.unit_mm)
    return is_same_pattern and abs(first.pitch_px / second.pitch_px - 1) <= _CONFIG.pitch_tolerance
