"""Pooling of the lettering's measurements over the frames of one video."""

import math
from dataclasses import dataclass

from sonoskill.arrays import ImageArray
from sonoskill.crop import Crop
from sonoskill.framing import LetteringReading, RulerReading
from sonoskill.pixel_aspect import compute_log_distance
from sonoskill_models.inference.runtime import Network
from sonoskill_models.screen.backoff import is_retry_due
from sonoskill_models.screen.lettering import LetteringMeasurement, measure_lettering


@dataclass(frozen=True)
class LetteringPoolConfig:
    max_expected_error: float = 0.04
    """A measurement with a larger `expected_error` is illegible, and is discarded."""
    settled_precision: float = 10_000
    """The sum of 1 / `expected_error`² at which the network stops: about four clear frames."""
    max_replacement_error: float = 0.025
    """A measurement with a larger `expected_error` cannot replace the pool."""
    max_stretch_change: float = 0.05
    """A measurement further than this from the pool, in log stretch, replaces the pool."""
    max_slope_change: float = 0.015
    max_area_shape_change: float = 0.1
    """A larger change of the image area's width over its height clears the pool."""


_CONFIG = LetteringPoolConfig()


class LetteringTracker:
    """Measures the lettering until the evidence is settled, and again if the screen changes."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._measurements: list[LetteringMeasurement] = []
        self._reading: LetteringReading | None = None
        self._screen_shape: tuple[int, ...] = ()
        self._area_shape = 1.0
        self._layout: tuple[Crop, RulerReading] | None = None
        self._frame_count = 0

    def read_lettering(
        self, screen: ImageArray, area: Crop, ruler: RulerReading
    ) -> LetteringReading | None:
        """Return the pooled reading up to this `screen`, or None if no frame had legible lettering.

        `screen` is as it was captured, with no stretch corrected. A change of its image `area` or
        of its `ruler` causes one more measurement, because the video may have been cut there.
        """
        area_shape = area.width / area.height
        if (
            screen.shape[:2] != self._screen_shape
            or compute_log_distance(area_shape, self._area_shape) > _CONFIG.max_area_shape_change
        ):
            self._screen_shape, self._area_shape = screen.shape[:2], area_shape
            self._clear_pool()
        is_settled = self._is_settled()
        if (area, ruler) != self._layout or (not is_settled and is_retry_due(self._frame_count)):
            self._add_measurement(measure_lettering(self._network, screen, area))
        self._layout = area, ruler
        self._frame_count += 1
        return self._reading

    def _is_settled(self) -> bool:
        precision = sum(measurement.expected_error**-2 for measurement in self._measurements)
        return precision >= _CONFIG.settled_precision

    def _clear_pool(self) -> None:
        self._measurements, self._reading, self._frame_count = [], None, 0

    def _add_measurement(self, measurement: LetteringMeasurement) -> None:
        if measurement.expected_error > _CONFIG.max_expected_error:
            return
        is_precise = measurement.expected_error <= _CONFIG.max_replacement_error
        if is_precise and self._reading and not _is_consistent(measurement, self._reading):
            self._clear_pool()
        if not self._is_settled():
            self._measurements.append(measurement)
            pooled = LetteringMeasurement.from_pooled(self._measurements)
            self._reading = LetteringReading(
                stretch=round(math.exp(pooled.log_stretch), 4), slope=round(pooled.slope, 4)
            )


def _is_consistent(measurement: LetteringMeasurement, reading: LetteringReading) -> bool:
    return (
        abs(measurement.log_stretch - math.log(reading.stretch)) <= _CONFIG.max_stretch_change
        and abs(measurement.slope - reading.slope) <= _CONFIG.max_slope_change
    )
