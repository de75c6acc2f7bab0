"""Metrics of the probe's rotation. None depends on how the IMU is mounted."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill.messages import MotionMetrics
from sonoskill.motion import MIN_MOTION_COVERAGE


@dataclass(frozen=True)
class MotionMetricsConfig:
    steadiness_window_s: float = 0.5
    min_peak_dps: float = 2.0
    """Below this peak speed, smoothness is undefined."""


_CONFIG = MotionMetricsConfig()


class OrientationTracker:
    """The probe's rotation since a reference frame: R ← R exp(ω dt), with ω in its own axes."""

    def __init__(self) -> None:
        self._rotation: FloatArray | None = None

    def mark_reference(self) -> None:
        """Make the current orientation the reference."""
        self._rotation = np.eye(3)

    def integrate_rotation(self, gyro_dps: FloatArray | None, elapsed_s: float) -> None:
        """Rotate by the (3,) `gyro_dps` for `elapsed_s`. If it is None, drop the reference."""
        if self._rotation is None or gyro_dps is None:
            self._rotation = None
        else:
            self._rotation = self._rotation @ cv2.Rodrigues(np.radians(gyro_dps) * elapsed_s)[0]

    @property
    def angle_deg(self) -> float | None:
        if self._rotation is None:
            return None
        return round(math.degrees(math.acos(min(max((self._rotation.trace() - 1) / 2, -1), 1))), 1)


def compute_motion_metrics(
    times_s: FloatArray, gyro_dps: FloatArray, *, froze: bool
) -> MotionMetrics | None:
    """Return the metrics of the frames at (n,) `times_s`, or None if too few have motion.

    `gyro_dps` is (n, 3), and NaN where unknown. `froze` is whether the attempt ended in a freeze.
    """
    has_motion = np.isfinite(gyro_dps[:, 0])
    if has_motion.mean() < MIN_MOTION_COVERAGE:
        return None
    # A slow video repeats frames, whose steps would add spurious jerk.
    sampled_s, first_indices = np.unique(times_s[has_motion], return_index=True)
    uniform_times_s = np.arange(sampled_s[0], sampled_s[-1] + 1e-3, 1 / FRAME_RATE_HZ)
    omega = np.column_stack(
        [
            np.interp(uniform_times_s, sampled_s, axis)
            for axis in gyro_dps[has_motion][first_indices].T
        ]
    )
    speeds = np.linalg.norm(omega, axis=1)
    final_speeds = speeds[-round(_CONFIG.steadiness_window_s * FRAME_RATE_HZ) :]
    return MotionMetrics(
        rotation_deg=round(float(speeds.sum()) / FRAME_RATE_HZ, 1),
        smoothness=_compute_log_dimensionless_jerk(omega, float(speeds.max())),
        steadiness_dps=round(float(np.sqrt(np.mean(final_speeds**2))), 2)
        if froze and has_motion[-1]
        else None,
    )


def _compute_log_dimensionless_jerk(omega: FloatArray, peak_dps: float) -> float | None:
    """Return −ln(T³ / `peak_dps`² × ∫ ‖d²ω/dt²‖² dt), for a movement `omega` of T seconds."""
    if peak_dps < _CONFIG.min_peak_dps or len(omega) < FRAME_RATE_HZ // 2:
        return None
    jerk = np.diff(omega, 2, axis=0) * FRAME_RATE_HZ**2
    duration_s = (len(omega) - 1) / FRAME_RATE_HZ
    cost = duration_s**3 / peak_dps**2 * float(np.sum(jerk**2)) / FRAME_RATE_HZ
    return round(-math.log(max(cost, 1)), 2)
