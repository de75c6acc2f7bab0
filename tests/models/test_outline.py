import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.ellipse import Ellipse
from sonoskill.segment import Segment
from sonoskill_models.inference.letterbox import compute_inverse_letterbox, letterbox_image
from sonoskill_models.scoring.outline import fit_ends, fit_outline

X, Y = np.meshgrid(np.arange(72.0), np.arange(56.0))


@given(
    st.floats(15, 55), st.floats(20, 36), st.floats(10, 25), st.floats(0.6, 1), st.floats(-90, 90)
)
def test_outline_clipped_or_whole_has_subcell_accuracy(cx, cy, a, roundness, angle):
    truth = Ellipse(cx, cy, a, a * roundness, angle)
    assert fit_outline(truth.compute_signed_distance(X, Y)).circumference == pytest.approx(
        truth.circumference, rel=2e-3
    )


def test_outline_isolated_blob_is_ignored():
    head, blob = Ellipse(30, 28, 20, 15, 0), Ellipse(65, 8, 4, 4, 0)
    assert fit_outline(
        np.maximum(head.compute_signed_distance(X, Y), blob.compute_signed_distance(X, Y))
    ).a == pytest.approx(20, abs=0.05)


@pytest.mark.parametrize("logits", [-np.ones((56, 72)), np.ones((56, 72)), X - 30.5])
def test_outline_without_evidence_gives_no_ellipse(logits):
    assert fit_outline(logits) is None


@given(st.integers(300, 1400), st.integers(300, 1100))
def test_letterbox_inverse_maps_to_image_coordinates(width, height):
    image = np.zeros((height, width), np.uint8)
    image[100:200, 150:250] = 255
    canvas = letterbox_image(image, 288, 224).astype(float)
    centre = [np.average(index, weights=canvas) for index in np.indices(canvas.shape)[::-1]]
    back = compute_inverse_letterbox(image.shape, 288, 224) @ [*centre, 1]
    assert back == pytest.approx([199.5, 149.5], abs=1.5)


def test_outline_head_touching_trunk_excludes_trunk():
    head, trunk = Ellipse(24, 28, 15, 13, 0), Ellipse(50, 30, 13, 11, 0)
    x, y = np.meshgrid(np.arange(72.0), np.arange(56.0))
    found = fit_outline(
        np.maximum(head.compute_signed_distance(x, y), 0.6 * trunk.compute_signed_distance(x, y))
    )
    assert found.size == pytest.approx(head.size, rel=0.03)


def test_fit_ends_highest_peaks_on_two_bones_keeps_to_one_bone():
    def draw_peaks(*peaks):
        return np.max(
            [height - ((X - x) ** 2 + (Y - y) ** 2) / 2 for x, y, height in peaks], axis=0
        )

    upper, lower = Segment(10, 15, 45, 15), Segment(25, 38, 60, 38)
    heat = np.array([draw_peaks((10, 15, 9), (25, 38, 5)), draw_peaks((45, 15, 7), (60, 38, 8))])
    region = np.maximum(*(2 * bone.region.compute_signed_distance(X, Y) for bone in (upper, lower)))
    assert fit_ends(heat).ends == pytest.approx(np.array([[10, 15], [60, 38]]), abs=0.01)
    assert fit_ends(heat, region).ends == pytest.approx(upper.ends, abs=0.01)
