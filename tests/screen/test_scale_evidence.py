"""Millimetres need evidence for both axes. The aspect network is trained on the phantom's font."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from sonoskill.clips import Setup
from sonoskill.crop import Crop
from sonoskill.framing import RulerReading
from sonoskill_models.screen.lettering import load_aspect_network
from sonoskill_models.screen.lettering_tracker import LetteringTracker
from sonoskill_models.simulation.distortion import photograph_screen, stretch_screen
from sonoskill_models.simulation.screens import draw_ruler
from support import (
    create_frames,
    create_video,
    get_phantom,
    render_section,
    score_frames,
    zoom_image,
)

HEAD, MM_PER_PX = render_section(width=800), get_phantom(width=800).geometry.mm_per_px
LETTERED, UNLETTERED = (draw_ruler(HEAD, MM_PER_PX, lettering=flag) for flag in (True, False))
HC_MM = pytest.approx(get_phantom().anatomy.diagnostic_size_mm, rel=0.025)


def score_still(models, pixels, **setup):
    (score,), _ = score_frames(models, create_frames([pixels]), Setup(**setup))
    return score


@pytest.mark.parametrize("stretch", [1, 1.2, 4 / 3, 15 / 16])
def test_scorer_square_or_known_stretch_measures_correctly(models, stretch):
    score = score_still(models, stretch_screen(LETTERED, stretch))
    assert (score.hc.size_mm, score.scale_problem) == (HC_MM, None)


@pytest.mark.parametrize("stretch", [0.75, 0.9, 1.05, 1.125, 1.27])
def test_scorer_unknown_stretch_gives_no_millimetres(models, stretch):
    score = score_still(models, stretch_screen(LETTERED, stretch))
    assert (score.scale, score.hc.size_mm, score.scale_problem) == (None, None, "unknown_aspect")


@pytest.mark.parametrize("yaw_deg", [-20, -8, 8, 14])
@pytest.mark.parametrize("distance", [1.2, 2.5])
def test_scorer_photographed_screen_gives_no_millimetres(models, yaw_deg, distance):
    assert score_still(models, photograph_screen(LETTERED, yaw_deg, distance)).scale is None


@pytest.mark.parametrize("setup", [{"pixel_aspect": 1}, {"mm_per_px": MM_PER_PX}])
def test_scorer_dual_screen_gives_no_millimetres(models, setup):
    dual = np.zeros_like(HEAD)
    for left, gain in ((30, 0.5), (410, 1)):
        pane = cv2.resize(HEAD[:, 100:700], (370, 370))
        dual[100:470, left : left + 370] = cv2.convertScaleAbs(pane, alpha=gain)
    score = score_still(models, draw_ruler(dual, MM_PER_PX), crop=Crop.from_image(dual), **setup)
    assert (score.scale, score.scale_problem, score.hc.positive) == (None, "conflict", False)


def test_scorer_no_lettering_needs_another_source_of_the_aspect(models):
    assert score_still(models, UNLETTERED).scale_problem == "unknown_aspect"
    assert score_still(models, UNLETTERED, aspect_declared=True).hc.size_mm == HC_MM
    stretched = stretch_screen(UNLETTERED, 1.25)
    assert score_still(models, stretched, pixel_aspect=0.8).hc.size_mm == HC_MM


def test_scorer_declared_aspect_that_lettering_contradicts_is_a_conflict(models):
    score = score_still(models, stretch_screen(LETTERED, 1.125), aspect_declared=True)
    assert (score.scale, score.scale_problem) == (None, "conflict")


def test_scorer_missing_scale_names_its_problem(models):
    plain_ticks = HEAD.copy()
    plain_ticks[5::40, 20:24] = 255
    assert score_still(models, HEAD).scale_problem == "no_ruler"
    assert score_still(models, plain_ticks).scale_problem == "unknown_unit"
    scores, _ = score_frames(
        models, create_video((HEAD, 3), (zoom_image(HEAD, 1.2), 3)), Setup(mm_per_px=MM_PER_PX)
    )
    assert [scores[0].scale_problem, scores[-1].scale_problem] == [None, "zoom_changed"]


def test_scorer_lettering_of_earlier_frames_holds_until_the_size_changes(models):
    frames = create_frames([LETTERED, UNLETTERED, stretch_screen(UNLETTERED, 1.05)])
    scores, _ = score_frames(models, frames)
    assert [score.scale_problem for score in scores] == [None, None, "unknown_aspect"]


def test_scorer_hidden_ruler_does_not_interrupt_a_corrected_video(models):
    frames = [
        replace(frame, pixels=stretch_screen(pixels, 4 / 3))
        for frame in create_video((HEAD, 20))
        for pixels in [frame.pixels if frame.number == 9 else draw_ruler(frame.pixels, MM_PER_PX)]
    ]
    _, (attempt,) = score_frames(models, frames)
    assert attempt.measurement.size_mm == HC_MM


def test_lettering_tracker_settled_evidence_stops_the_network_until_the_ruler_changes(models):
    inputs, network = [], load_aspect_network(models.bundle)
    tracker = LetteringTracker(lambda feed: inputs.append(feed) or network(feed))
    area, ruler = Crop.from_image(LETTERED), RulerReading(pitch_px=20)
    readings = [tracker.read_lettering(LETTERED, area, ruler) for _ in range(20)]
    inputs.clear()
    assert all(tracker.read_lettering(LETTERED, area, ruler) == readings[-1] for _ in range(200))
    assert inputs == []
    stretched = stretch_screen(LETTERED, 1.125)[:, -800:]
    reading = tracker.read_lettering(stretched, area, RulerReading(pitch_px=25))
    assert reading.stretch == pytest.approx(1.125, rel=0.025)
