import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.ellipse import Ellipse

ellipses = st.builds(
    lambda cx, cy, a, roundness, angle: Ellipse(cx, cy, a, a * roundness, angle),
    *[st.floats(-500, 500)] * 2,
    st.floats(20, 400),
    st.floats(0.4, 0.98),
    st.floats(-89, 89),
)


def test_circumference_of_circle_equals_two_pi_r():
    assert Ellipse(0, 0, 10, 10, 0).circumference == pytest.approx(20 * np.pi)


def test_ellipse_positive_angle_rotates_clockwise():
    assert (
        Ellipse(0, 0, 10, 5, 45)
        .compute_signed_distance(np.array([6, 6]), np.array([6, -6]))
        .argmax()
        == 0
    )


@given(ellipses)
def test_circumference_equals_outline_length(ellipse):
    points = ellipse.sample_points(3000)
    length = np.linalg.norm(points - np.roll(points, 1, axis=0), axis=1).sum()
    assert ellipse.circumference == pytest.approx(length, rel=1e-5)


@given(ellipses)
def test_ellipse_fit_to_own_points_round_trips(ellipse):
    found = Ellipse.from_points(ellipse.sample_points(40))
    assert found.sample_points(12) == pytest.approx(ellipse.sample_points(12), abs=0.05)
    assert found.a >= found.b


@given(ellipses, ellipses)
def test_ellipse_transform_maps_onto_target(first, second):
    mapped = first.apply_affine(first.map_onto(second))
    assert np.abs(second.compute_signed_distance(*mapped.sample_points(12).T)).max() < 1e-2


@given(ellipses)
def test_ellipse_midpoint_of_smaller_and_larger_equals_original(ellipse):
    smaller, larger = (
        ellipse.apply_scale(0.9).apply_offset(-3, 5),
        ellipse.apply_scale(1.1).apply_offset(3, -5),
    )
    assert smaller.average_with(larger).sample_points(12) == pytest.approx(
        ellipse.sample_points(12), abs=1e-6
    )
