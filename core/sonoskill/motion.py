"""The probe's angular velocity, and its resampling to the frames."""

import logging
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.frames import FRAME_RATE_HZ

MAX_AGE_S = 0.1
"""A frame has motion only if a sample lies at most this long before it."""

_MAX_PERIOD_S = 0.5

MIN_MOTION_COVERAGE = 0.8
"""If a smaller fraction of the frames has motion, no motion metric is reported."""

MAX_GYRO_DPS = 4000.0
"""Twice the NGIMU's range. Anything beyond is a corrupt value."""


@dataclass(frozen=True)
class Motion:
    """Samples in order of time: `time_s` is (n,), and `gyro_dps` is (n, 3) in degrees a second.

    >>> Motion.from_rows(np.array([[0.000, 1.5, -0.2, 0.0], [0.0025, 1.6, -0.2, 0.1]]))
    """

    time_s: FloatArray = field(default_factory=lambda: np.empty(0))
    gyro_dps: FloatArray = field(default_factory=lambda: np.empty((0, 3)))

    @classmethod
    def from_rows(cls, rows: FloatArray) -> Self:
        """Return the motion in unsorted (n, 4) `rows` of seconds and x, y, z in degrees a second.

        Rows that are not finite or exceed `MAX_GYRO_DPS` are dropped.
        """
        rows = rows[np.isfinite(rows[:, 0]) & (np.abs(rows[:, 1:]) <= MAX_GYRO_DPS).all(axis=1)]
        rows = rows[rows[:, 0].argsort(kind="stable")]
        return cls(np.ascontiguousarray(rows[:, 0]), rows[:, 1:])

    @property
    def rows(self) -> FloatArray:
        return np.column_stack([self.time_s, self.gyro_dps])

    def compute_coverage(self, times_s: FloatArray) -> float:
        """Return the fraction of the frames at `times_s` that have motion."""
        edges = [self.time_s.searchsorted(times_s + 1e-6 - age, "right") for age in (MAX_AGE_S, 0)]
        return float(np.mean(edges[0] < edges[1]))

    def get_angular_velocity(
        self, frame_time_s: float, since_s: float | None = None
    ) -> FloatArray | None:
        """Return the (3,) degrees a second at `frame_time_s`, or None without a recent sample.

        It is the mean since the previous frame at `since_s`, by default 1/30 s earlier, or else the
        last sample. No later sample is used, so a live frame never waits and batch scoring agrees
        with it.
        """
        period_s = (
            1 / FRAME_RATE_HZ if since_s is None else min(frame_time_s - since_s, _MAX_PERIOD_S)
        )
        edges_s = [frame_time_s + 1e-6 - age_s for age_s in (MAX_AGE_S, period_s, 0)]
        oldest_index, start_index, end_index = self.time_s.searchsorted(
            edges_s, side="right"
        ).tolist()
        if oldest_index == end_index:
            return None
        samples = self.gyro_dps[min(start_index, end_index - 1) : end_index]
        mean: FloatArray = samples.sum(axis=0) / len(samples)
        return mean


def warn_low_coverage(motion: Motion, coverage: float) -> None:
    """Log a warning if `motion` has samples, but `coverage` is under `MIN_MOTION_COVERAGE`."""
    if len(motion.time_s) and coverage < MIN_MOTION_COVERAGE:
        logging.getLogger(__name__).warning(
            "the motion covers only %.0f%% of a clip's frames;"
            " if its log is on another clock, `sonoskill sync` finds the offset",
            100 * coverage,
        )
