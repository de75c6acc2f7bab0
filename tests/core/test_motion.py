import numpy as np
import pytest

from sonoskill.motion import Motion


def create_ramp_motion(rate_hz):
    times_s = np.arange(2 * rate_hz) / rate_hz
    return Motion.from_rows(np.column_stack([times_s] * 4))


def test_motion_frame_value_is_mean_over_its_period():
    assert create_ramp_motion(400).get_angular_velocity(1.0) == pytest.approx(
        [1 - 1 / 60] * 3, abs=2e-3
    )


def test_motion_future_samples_are_ignored():
    motion = Motion.from_rows(np.array([[1.0, 5, 5, 5], [1.02, 900, 900, 900]]))
    assert motion.get_angular_velocity(1.01).tolist() == [5, 5, 5]
    assert motion.get_angular_velocity(0.99) is None


def test_motion_sample_expires_after_100_ms():
    motion = Motion.from_rows(np.array([[1.0, 5, 5, 5]]))
    assert motion.get_angular_velocity(1.09).tolist() == [5, 5, 5]
    assert motion.get_angular_velocity(1.11) is None


def test_motion_invalid_samples_are_dropped_and_rest_sorted():
    rows = np.array([[3, 1, 1, 1], [2, np.nan, 0, 0], [2, 1e30, 0, 0], [1, 2, 2, 2]])
    assert Motion.from_rows(rows).time_s.tolist() == [1, 3]
