"""The path of the probe, and the gyroscope readings that this path implies."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.motion import Motion
from sonoskill_models.simulation.geometry import Plane, compute_rotation

IMU_RATE_HZ = 400
_LEVER_MM = 45.0
"""The distance from the probe's face, which is the pivot, to the image centre."""
# A pose is a slide along lateral, depth and elevation in mm, then a rotation vector in degrees.
_POSE_ERROR_SCALE = np.array([7.0, 2.5, 15.0, 9.0, 16.0, 6.0])
_TREMOR_SCALE = np.array([0.16, 0.1, 0.16, 0.14, 0.14, 0.12])


class ProbeMotionStyle(StrEnum):
    """The pattern of the probe's motion."""

    SEARCH = "search"
    """Corrections that overshoot, each smaller than the last, until it settles."""
    SWEEP = "sweep"
    """Oscillating through the plane, settling at the end."""
    WANDER = "wander"
    """Drifting around the anatomy, and never settling."""
    MISS = "miss"
    """Settling on the wrong plane."""


@dataclass(frozen=True)
class ProbePath:
    time_s: FloatArray
    """(n,) at the IMU's rate."""
    pose: FloatArray
    """(n, 6), zero at the diagnostic plane."""
    contact: FloatArray
    """(n,): 0 with the whole face on the skin; towards ±1 it lifts from the right or the left."""

    def get_plane(self, time_s: float) -> Plane:
        """Return the scan plane at `time_s`."""
        pose = self.pose[self._get_sample_index(time_s)]
        axes = compute_rotation(pose[3:])
        return Plane(pose[:3] + _LEVER_MM * (axes[:, 1] - [0, 1, 0]), axes)

    def get_contact(self, time_s: float) -> float:
        """Return `contact` at `time_s`."""
        return float(self.contact[self._get_sample_index(time_s)])

    def simulate_gyroscope(self, rng: np.random.Generator) -> Motion:
        """Return ω = log(R(t − dt)ᵀ R(t)) / dt in the probe's axes, in degrees per second.

        `rng` draws the sensor's bias and noise.
        """
        rotations = np.array([compute_rotation(vector) for vector in self.pose[:, 3:]])
        steps = rotations[:-1].transpose(0, 2, 1) @ rotations[1:]
        radians = (steps - steps.transpose(0, 2, 1))[:, [2, 0, 1], [1, 2, 0]] / 2
        gyro_dps = np.degrees(np.vstack([radians[:1], radians])) * IMU_RATE_HZ
        return Motion(
            self.time_s, gyro_dps + rng.normal(rng.normal(0, 0.15, 3), 0.1, gyro_dps.shape)
        )

    def _get_sample_index(self, time_s: float) -> int:
        return min(round(time_s * IMU_RATE_HZ), len(self.time_s) - 1)


def plan_path(
    duration_s: float,
    skill: float,
    style: ProbeMotionStyle,
    rng: np.random.Generator,
    aim_mm: float = 0,
    reach: float = 1,
) -> ProbePath:
    """Return a path of `duration_s` in `style`, with randomness from `rng`.

    `skill` runs from 0, a novice, to 1, an expert. `aim_mm` is the elevation at which the operator
    expects the plane. `reach` scales the search along the body's axis.
    """
    time_s = np.arange(round(duration_s * IMU_RATE_HZ) + 1) / IMU_RATE_HZ
    start = rng.normal(0, 0.6, 6) * _POSE_ERROR_SCALE
    start[2] = rng.choice([-1, 1]) * rng.uniform(1, 1.5) * _POSE_ERROR_SCALE[2]
    start[3] = abs(start[3]) * np.sign(start[2]) / 2  # Rocked away from the plane too.
    goal = rng.normal(0, 0.03 + 0.06 * (1 - skill), 6) * _POSE_ERROR_SCALE
    settled_s = duration_s * np.clip(rng.normal(0.85 - 0.55 * skill, 0.06), 0.2, 0.88)
    if style is ProbeMotionStyle.MISS:
        goal[2] = np.sign(start[2]) * rng.uniform(1, 1.2) * _POSE_ERROR_SCALE[2]
        goal[3] = 0
        start = goal + 0.2 * (start - goal) * [4, 4, 1, 1, 4, 4]

    if style is ProbeMotionStyle.WANDER:
        pose = _generate_drift(len(time_s), rng.uniform(0.35, 0.9), rng) * _POSE_ERROR_SCALE * 0.55
    elif style is ProbeMotionStyle.SWEEP:
        oscillation = np.cos(np.pi * time_s / settled_s * (rng.integers(1, 4) - 0.5))
        pose = goal + np.outer(oscillation * (time_s < settled_s), start - goal)
    else:
        pose = goal + _simulate_corrections(time_s, start - goal, settled_s, skill, rng)
    pose[:, 2] = reach * pose[:, 2] + aim_mm
    tremor_gain = 1 + 2 * (1 - skill)
    pose += (
        tremor_gain
        * _TREMOR_SCALE
        * (_generate_drift(len(time_s), 0.02, rng) / 3 + 2 * _generate_drift(len(time_s), 0.3, rng))
    )

    contact = np.zeros_like(time_s)
    for _ in range(rng.poisson(1.6 * (1 - skill))):
        lift = np.exp(-(((time_s - rng.uniform(0, 0.9) * settled_s) / rng.uniform(0.15, 0.4)) ** 2))
        contact += rng.choice([-1, 1]) * rng.uniform(0.4, 0.8) * lift
    return ProbePath(time_s, pose, contact.clip(-1, 1))


def _simulate_corrections(
    time_s: FloatArray, error: FloatArray, settled_s: float, skill: float, rng: np.random.Generator
) -> FloatArray:
    """Return minimum-jerk moves, 10u³ − 15u⁴ + 6u⁵, that each overshoot and reduce `error`."""
    move_count = max(round(settled_s / rng.uniform(0.9, 1.4)), 2)
    pose: FloatArray = np.tile(error, (len(time_s), 1))
    for move_index in range(move_count):
        overshoot_factor = -rng.uniform(0.7, 1.2) * (0.75 - 0.55 * skill)
        aiming_error = rng.normal(0, 0.3 * (1 - skill) + 0.03, 6) * _POSE_ERROR_SCALE
        target = (overshoot_factor * error + aiming_error) * (move_index < move_count - 1)
        u = np.clip(
            (time_s * move_count / settled_s - move_index - 0.1) / rng.uniform(0.65, 0.9), 0, 1
        )
        pose += np.outer(u**3 * (10 - 15 * u + 6 * u**2), target - error)
        error = target
    return pose


def _generate_drift(sample_count: int, smoothing_s: float, rng: np.random.Generator) -> FloatArray:
    """Return (`sample_count`, 6) noise of unit variance, smoothed over `smoothing_s`."""
    sigma = smoothing_s * IMU_RATE_HZ
    kernel = cv2.getGaussianKernel(round(8 * sigma) | 1, sigma).ravel()
    noise = rng.standard_normal((6, sample_count + len(kernel) - 1))
    smooth: FloatArray = np.column_stack([np.convolve(row, kernel, "valid") for row in noise])
    return smooth / float(np.linalg.norm(kernel))
