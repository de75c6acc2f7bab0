from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonoskill.clips import Setup
from sonoskill.crop import Crop
from sonoskill.images import decode_image, encode_jpeg
from sonoskill_models.screen.ruler import RulerTracker
from sonoskill_models.simulation.screens import draw_ruler
from support import create_video, get_phantom, render_section, score_frames, zoom_image

HEAD, MM_PER_PX = render_section(width=800), get_phantom(width=800).geometry.mm_per_px


def read_scale(image, ruler=None):
    reading = (ruler or RulerTracker()).read_ruler(image, Crop.from_image(image))
    return reading.unit_mm / reading.pitch_px if reading and reading.unit_mm else None


def make_ruled_frames(*scenes):
    """Live frames from (zoom, count) scenes."""
    frames = create_video(*((zoom_image(HEAD, zoom), count) for zoom, count in scenes))
    zooms = [zoom for zoom, count in scenes for _ in range(count)]
    return [replace(f, pixels=draw_ruler(f.pixels, MM_PER_PX / zooms[f.number])) for f in frames]


@given(st.floats(0.1, 0.3), st.integers(70, 95))
@settings(max_examples=40)
def test_ruler_tracker_any_depth_reads_the_scale(mm_per_px, quality):
    image = decode_image(encode_jpeg(draw_ruler(HEAD, mm_per_px, dots=mm_per_px < 0.2), quality))
    assert read_scale(image) == pytest.approx(mm_per_px, rel=0.005)


@given(st.floats(0.03, 0.5), st.booleans(), st.integers(0, 300), st.integers(0, 99))
@settings(max_examples=80)
def test_ruler_tracker_partly_hidden_ruler_gives_the_right_scale_or_none(
    mm_per_px, dots, top, seed
):
    image, rng = draw_ruler(HEAD, mm_per_px, dots=dots), np.random.default_rng(seed)
    image[:top] = HEAD[:top]
    for row in rng.integers(len(HEAD), size=3):
        image[row : row + 3, 20 : 20 + rng.integers(12)] = rng.choice([0, 255])
    assert read_scale(image) in (None, pytest.approx(mm_per_px, rel=0.01))


def test_ruler_tracker_ambiguous_pattern_gives_no_unit():
    plain = HEAD.copy()
    plain[5::40, 20:24] = 255
    at_the_right = draw_ruler(HEAD, 0.2, dots=False)[:, ::-1].copy()
    assert [read_scale(image) for image in (HEAD, plain, at_the_right)] == [None] * 3


def test_ruler_tracker_dashes_in_the_rows_of_dots_double_the_scale():
    ruler = RulerTracker()
    assert read_scale(draw_ruler(HEAD, 0.125), ruler) == pytest.approx(0.125, rel=0.005)
    assert read_scale(draw_ruler(HEAD, 0.25, dots=False), ruler) == pytest.approx(0.25, rel=0.005)


def test_scorer_zoom_change_updates_the_scale_on_its_first_frame(models):
    scores, (attempt,) = score_frames(models, make_ruled_frames((1, 12), (1.02, 3), (0.85, 12)))
    expected = [MM_PER_PX] * 12 + [MM_PER_PX / 1.02] * 3 + [MM_PER_PX / 0.85] * 12
    assert [score.scale.mm_per_px for score in scores] == pytest.approx(expected, rel=0.004)
    assert {score.scale.source for score in scores} == {"ruler"}
    truth_mm = get_phantom().anatomy.diagnostic_size_mm
    assert attempt.measurement.size_mm == pytest.approx(truth_mm, rel=0.02)
    short, long = attempt.measurement.diameters_mm
    assert [long, short] == pytest.approx(
        2 * get_phantom().anatomy.surface.semi_axes_mm[:2], rel=0.03
    )


def test_scorer_briefly_hidden_ruler_loses_only_those_frames(models):
    frames = make_ruled_frames((1, 20))
    frames[9] = replace(frames[9], pixels=create_video((HEAD, 1))[0].pixels)
    scores, (attempt,) = score_frames(models, frames)
    assert [score.frame for score in scores if score.scale is None] == [9]
    assert (attempt.measurement.frames, attempt.measurement.size_mm > 0) == (19, True)


@pytest.mark.parametrize(("error", "source"), [(1.01, "dicom"), (1.05, None)])
def test_scorer_dicom_region_holds_only_if_the_ruler_agrees(models, error, source):
    setup = Setup(mm_per_px=MM_PER_PX * error, scale_source="dicom")
    (score,), _ = score_frames(models, make_ruled_frames((1, 1)), setup)
    assert (score.scale and score.scale.source) == source


def test_ruler_tracker_noise_of_any_size_gives_no_scale():
    rng = np.random.default_rng(0)
    for height, width in rng.integers(16, 900, (40, 2)):
        noise = cv2.resize(
            rng.integers(0, 256, (height // 2, width // 2), np.uint8), (width, height)
        )
        assert read_scale(noise) is None
