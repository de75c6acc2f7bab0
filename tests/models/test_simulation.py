import json

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.clips import open_clip
from sonoskill.errors import InputError
from sonoskill_models.simulation.cohort import simulate_cohort
from sonoskill_models.simulation.geometry import Ellipsoid, Plane, compute_rotation
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.probe import IMU_RATE_HZ, ProbeMotionStyle, plan_path
from sonoskill_models.simulation.scan import SimulatedScan
from sonoskill_models.simulation.volume import VOXEL_MM, HeadVolume
from support import get_phantom

rotations = st.tuples(*[st.floats(-90, 90)] * 3).map(
    lambda vector: compute_rotation(np.array(vector))
)


@given(rotations, rotations, st.floats(-19, 19))
def test_compute_section_any_plane_lies_on_ellipsoid(orientation, axes, offset_mm):
    body = Ellipsoid(np.zeros(3), np.array([40.0, 30, 20]), orientation)
    plane = Plane(axes[:, 2] * offset_mm + axes[:, 0] * 5, axes)
    points = plane.compute_body_coordinates(*body.compute_section(plane).sample_points(8).T)
    radii = np.linalg.norm(orientation @ points / body.semi_axes_mm[:, None], axis=0)
    assert radii == pytest.approx(1, abs=1e-4)


def test_compute_delta_offset_plane_returns_relative_circumference_error():
    anatomy = get_phantom().anatomy
    assert anatomy.compute_delta(
        Plane(anatomy.surface.semi_axes_mm * [0, 0, 0.6])
    ) == pytest.approx(0.2)


@pytest.mark.parametrize("style", ProbeMotionStyle)
def test_simulate_gyroscope_integrated_matches_path(style):
    rng = np.random.default_rng(1)
    path = plan_path(6, 0.3, style, rng)
    axes = path.get_plane(0).axes
    for gyro_dps in path.simulate_gyroscope(rng).gyro_dps[1:801]:
        axes = axes @ compute_rotation(gyro_dps / IMU_RATE_HZ)
    assert axes == pytest.approx(path.get_plane(2).axes, abs=0.015)


def test_simulated_scan_higher_skill_has_more_frames_on_plane():
    def compute_on_plane_fraction(skill):
        rngs = map(np.random.default_rng, range(8))
        scans = [SimulatedScan(get_phantom(), rng, skill=skill) for rng in rngs]
        assert all(6 <= len(scan.planes) / 30 <= 12 for scan in scans)
        assert all(scan.diagnostic_frame is not None for scan in scans)
        return np.mean([np.mean(scan.acceptable & (scan.delta <= 0.03)) for scan in scans])

    assert compute_on_plane_fraction(0.95) > compute_on_plane_fraction(0.1) + 0.2


def test_simulate_cohort_every_frame_has_motion_and_ground_truth(head_clip):
    with open_clip(head_clip) as clip:
        frames = list(clip.frames())
    assert len(frames) == len(clip.info.simulated.delta) == 180
    assert all(clip.motion.get_angular_velocity(frame.time_s) is not None for frame in frames)


def test_simulate_cohort_existing_clip_raises_input_error(head_clip):
    with pytest.raises(InputError, match="already exists"):
        next(simulate_cohort(head_clip.parent, clips=1, operators=1, tasks=["ac"]))


def test_head_volume_tilted_slice_matches_outline(tmp_path):
    centre, semi_axes = np.array([50, 40, 45]), np.array([40, 30, 35])
    radius = np.linalg.norm((np.indices((100, 80, 90)).T - centre) / semi_axes, axis=-1).T
    nibabel.save(
        nibabel.Nifti1Image((radius < 1) * np.uint8(200), np.eye(4)), tmp_path / "a.nii.gz"
    )
    skull = {"centre_voxels": centre, "semi_axes_voxels": semi_axes, "axis_directions": np.eye(3)}
    (tmp_path / "skull_ellipsoids.json").write_text(
        json.dumps({"a": skull}, default=np.ndarray.tolist)
    )
    head, plane = (
        HeadVolume(tmp_path / "a.nii.gz"),
        Plane(np.array([3, 2, 15 * VOXEL_MM]), compute_rotation([10, 5, 20])),
    )
    inside = (
        head.compute_outline(plane).compute_signed_distance(
            *np.meshgrid(np.arange(240), np.arange(180))
        )
        > 0
    )
    assert np.mean((head.render_image(plane) > 100) != inside) < 0.003


def test_phantom_unknown_task_raises_input_error():
    with pytest.raises(InputError, match="no phantom for 'spine'"):
        Phantom("spine", 0)
