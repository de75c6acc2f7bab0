"""Probe motion from a tracker's poses."""

import cv2
import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.motion import Motion

_ORTHOGONALITY_TOLERANCE = 0.05


def compute_motion(times_s: FloatArray, poses: FloatArray) -> Motion:
    """Compute what a gyroscope on the probe would read, from (n, 4, 4) `poses` at (n,) `times_s`.

    With R the rotation of a pose, the angular velocity in the probe's axes over each interval is
    rotvec(R[i - 1].T @ R[i]) / (t[i] - t[i - 1]), and is timestamped t[i]. A pose may include a
    scale. An interval gives no sample if it is empty, or if either pose is NaN or not a rotation.
    """
    with np.errstate(all="ignore"):
        rotations = poses[:, :3, :3] / np.linalg.norm(poses[:, :3, :3], axis=1, keepdims=True)
        errors = np.abs(rotations.mT @ rotations - np.eye(3)).max(axis=(1, 2))
    is_valid, intervals_s = errors < _ORTHOGONALITY_TOLERANCE, np.diff(times_s)
    rows = []
    for index in np.flatnonzero(is_valid[:-1] & is_valid[1:] & (intervals_s > 0)):
        rotation_rad = cv2.Rodrigues(rotations[index].T @ rotations[index + 1])[0].ravel()
        rows.append([times_s[index + 1], *np.degrees(rotation_rad) / intervals_s[index]])
    return Motion.from_rows(np.reshape(rows, (-1, 4)))
