from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoskill.crop import Crop
from sonoskill.segment import Segment
from sonoskill.shapes import Shape, compute_delta, get_outline_parameters

PLACES = st.floats(-500, 500)
CROPS = st.builds(Crop, *[st.integers(0, 30)] * 2, *[st.integers(1, 30)] * 2)


@given(st.builds(Segment, PLACES, PLACES, PLACES, PLACES), st.floats(0.1, 5), PLACES, PLACES)
def test_segment_size_scales_with_zoom_and_ignores_translation(segment, zoom, right, down):
    moved = segment.apply_affine(np.array([[zoom, 0, right], [0, zoom, down]]))
    assert moved.size == pytest.approx(zoom * segment.size, abs=1e-6)
    shift = np.array([[1, 0, right], [0, 1, down]])
    assert astuple(segment.apply_offset(right, down)) == pytest.approx(
        astuple(segment.apply_affine(shift))
    )
    assert Shape.SEGMENT.create_outline([*get_outline_parameters(segment), np.nan]) == segment


@given(CROPS, CROPS)
def test_shape_overlap_counts_common_pixels(first, second):
    covered = np.zeros((60, 60), np.uint8)
    first.crop_image(covered)[:] += 1
    second.crop_image(covered)[:] += 1
    both = first.intersect_with(second)
    assert both.area == np.sum(covered == 2) == np.sum(both.crop_image(covered) == 2)


def test_delta_is_relative_to_diagnostic_size():
    assert (compute_delta(150, 200), compute_delta(250, 200)) == (0.25, 0.25)
