import numpy as np
import pytest

from sonoskill.shapes import Shape
from sonoskill_models.scoring.measurement import has_agreeing_sizes, pool_sizes


def test_measurement_outlier_frames_are_ignored():
    found = pool_sizes(
        Shape.ELLIPSE,
        np.array([500.0] * 20 + [300, 900] + [502.0] * 5),
        error_95=0.03,
        mm_per_px=0.4,
    )
    assert (found.circumference_px, found.circumference_mm, found.frames) == (500, 200, 25)


@pytest.mark.parametrize("frames", [10, 1000])
def test_measurement_interval_is_at_least_validated_error(frames):
    assert pool_sizes(
        Shape.ELLIPSE, np.array([500.0] * frames), error_95=0.03, mm_per_px=None
    ).interval_px == (485, 515)


def test_measurement_scatter_widens_interval():
    assert (
        pool_sizes(
            Shape.ELLIPSE, np.array([495.0, 500, 505] * 10), error_95=0.03, mm_per_px=None
        ).interval_px[1]
        > 520
    )


@pytest.mark.parametrize("last_px", [470, 650])
def test_measurement_zoom_change_pools_last_zoom_without_scale(last_px):
    found = pool_sizes(
        Shape.ELLIPSE, np.array([500.0] * 90 + [last_px] * 20), error_95=0.03, mm_per_px=0.4
    )
    assert (found.circumference_px, found.frames, found.circumference_mm) == (last_px, 20, None)


@pytest.mark.parametrize(
    ("sizes_px", "expected"),
    [
        ([500, 504, 497], True),
        ([500, 504], False),
        ([500, 500, 500, 504], False),
        ([500, 560, 440], False),
        ([500, 504, 497, 560], True),
        ([380, 410, 440, 500, 504, 497, 560, 600], False),
    ],
)
def test_has_agreeing_sizes_needs_three_different_images_and_a_majority(sizes_px, expected):
    assert has_agreeing_sizes(np.array(sizes_px, float)) == expected
