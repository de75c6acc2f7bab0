"""The chosen frame, the parts of the score, guidance, and the probe's handling."""

import cv2
import numpy as np
import pytest

from sonoskill.clips import Setup
from sonoskill.motion import Motion
from sonoskill.record import ScanRecord
from sonoskill_models.scoring.attempt_score import compute_score_components
from sonoskill_models.scoring.motion_metrics import OrientationTracker, compute_motion_metrics
from sonoskill_models.simulation.geometry import Plane
from sonoskill_models.simulation.organs import compute_cerebellar_plane
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.scan import SimulatedScan
from support import (
    add_speckle_noise,
    create_cine_scroll,
    create_frames,
    create_video,
    freeze_last_image,
    get_phantom,
    render_search,
    score_frames,
)

SEARCH = render_search(-13.0, -7.0, 0.0, 0.0)
TIMES_S = np.arange(61) / 30
MINIMUM_JERK = 30 * (TIMES_S / 2) ** 2 * (1 - TIMES_S / 2) ** 2 / 2


def render_sweep(start_mm, end_mm, task="hc", frames=30):
    planes = (Plane(np.array([0, 0, mm])) for mm in np.linspace(start_mm, end_mm, frames))
    return create_frames(
        add_speckle_noise(get_phantom(task).render_image(plane), n)
        for n, plane in enumerate(planes)
    )


@pytest.mark.parametrize(("early", "steadiness"), [(1, 1), (2, 1), (10, 0.25)])
def test_attempt_overshoot_is_unsteady_but_isolated_flag_is_not(early, steadiness):
    flags = np.repeat([False, True, False, True], [20, early, 40, 30])
    assert compute_score_components(flags, None, 0.03, is_found=True).steadiness == steadiness


def test_attempt_off_plane_freeze_scores_at_most_half(models):
    (on,), (off,) = (
        score_frames(models, freeze_last_image(order))[1] for order in (SEARCH, SEARCH[::-1])
    )
    assert (on.chosen.frame, on.chosen.positive, on.parts.choice, on.fault) == (79, True, 1, None)
    assert (off.chosen.positive, off.chosen.hint, off.fault) == (False, "off_plane", "poor_choice")
    assert off.chosen.delta == pytest.approx(
        get_phantom().anatomy.compute_delta(Plane(np.array([0, 0, -13.0]))), abs=0.02
    )
    assert 0 < off.score <= on.score / 2
    assert on.score == pytest.approx(on.parts.finding * on.parts.steadiness, abs=1e-3)
    assert (on.acc_observed > 0.7, off.acc_observed) == (True, None)

    record = ScanRecord(attempts=[on, off])
    assert record.best == {"hc": 0}
    on.discarded = True
    assert record.best == {"hc": 1}


@pytest.mark.parametrize("task", [None, "hc"])
def test_attempt_cine_scroll_selects_chosen_frame(models, task):
    (attempt,) = score_frames(models, create_cine_scroll(), Setup(task=task))[1]
    assert (attempt.chosen.frame, attempt.chosen.positive, attempt.frames) == (25, True, 60)


def test_attempt_without_freeze_has_no_chosen_frame(models):
    (attempt,) = score_frames(models, create_frames(SEARCH))[1]
    assert (attempt.chosen, attempt.parts.choice, attempt.acc_observed) == (None,) * 3


def test_freeze_is_assigned_to_visible_anatomy(models):
    head, trunk = score_frames(
        models, freeze_last_image(render_search(0.0) + render_search(0.0, task="ac"))
    )[1]
    assert (head.chosen, trunk.chosen.positive) == (None, True)


@pytest.mark.parametrize("freezes", [True, False])
def test_attempt_cerebellar_view_does_not_start_one(models, freezes):
    view = get_phantom().render_image(compute_cerebellar_plane(get_phantom().anatomy))
    images = render_search(-13.0) + [frame.pixels for frame in create_video((view, 30))]
    scores, attempts = score_frames(
        models, freeze_last_image(images) if freezes else create_frames(images)
    )
    assert (scores[-1].view_name, attempts) == ("cerebellar", [])


@pytest.mark.slow
def test_attempt_score_of_novice_is_below_expert(models):
    def compute_mean_score(skill):
        scans = (
            SimulatedScan(Phantom("hc", n, width=320), np.random.default_rng(n), skill=skill)
            for n in range(3)
        )
        return np.mean(
            [score_frames(models, s.frames(), Setup(task="hc"))[1][0].score for s in scans]
        )

    assert compute_mean_score(0.9) - compute_mean_score(0.15) > 0.3


@pytest.mark.parametrize(
    ("start_mm", "end_mm", "side", "guide"),
    [
        (-19, -10, "crown", "keep_going"),
        (-10, -19, "crown", "go_back"),
        (19, 10, "base", "keep_going"),
    ],
)
def test_guidance_head_offset_gives_side_and_direction(models, start_mm, end_mm, side, guide):
    scores = [score.hc for score in score_frames(models, render_sweep(start_mm, end_mm))[0][10:]]
    assert {found.side for found in scores} == {side}
    assert {found.guide for found in scores} - {None} == {guide}


def test_guidance_on_plane_holds_and_at_rest_off_plane_is_absent(models):
    scores = score_frames(models, create_frames(render_search(-14.0, 0.0, frames=30)))[0]
    assert {score.hc.guide for score in scores[:30]} == {None}
    assert (scores[-1].hc.guide, scores[-1].hc.side) == ("hold", None)


def test_guidance_is_given_for_every_task(models):
    assert score_frames(models, render_sweep(32, 20, "ac"))[0][-1].ac.guide == "keep_going"


@pytest.mark.parametrize("mounting", [[0, 0, 0], [1, 2, 0.5]])
def test_orientation_two_orthogonal_quarter_turns_give_120_degrees(mounting):
    bearing, axes = OrientationTracker(), cv2.Rodrigues(np.array(mounting, float))[0]
    bearing.mark_reference()
    for axis in axes[:2].repeat(30, axis=0):
        bearing.integrate_rotation(90 * axis, 1 / 30)
    assert bearing.angle_deg == 120
    bearing.integrate_rotation(None, 1 / 30)
    assert bearing.angle_deg is None


def test_orientation_angle_is_relative_to_best_frame(models):
    turning = Motion(np.arange(800) / 400, np.tile([12.0, 0, 16], (800, 1)))
    scores, (attempt,) = score_frames(
        models, create_frames(render_search(0.0, -13.0)), motion=turning
    )
    turned_s = scores[-1].time - attempt.best_frame.time
    assert scores[-1].hc.angle_to_best_deg == pytest.approx(20 * turned_s, abs=0.1)
    assert attempt.handling.rotation_deg == pytest.approx(20 * 40 / 30, abs=0.1)


def test_motion_metrics_minimum_jerk_turn_match_known_values():
    smooth = np.outer(40 * MINIMUM_JERK, [0.6, 0, 0.8])
    found = compute_motion_metrics(TIMES_S, smooth, froze=False)
    assert (found.rotation_deg, found.steadiness_dps) == (40, None)
    assert found.smoothness == pytest.approx(-np.log(204.8), abs=0.12)
    shaky = smooth + np.outer(3 * np.sin(40 * TIMES_S), [0, 1, 0])
    assert compute_motion_metrics(TIMES_S, shaky, froze=False).smoothness < found.smoothness - 2


def test_steadiness_uses_speed_before_freeze_and_requires_motion():
    gyro_dps = np.where(TIMES_S[:, None] < 1.4, 50, [3.0, 4, 0])
    assert compute_motion_metrics(TIMES_S, gyro_dps, froze=True).steadiness_dps == 5
    gyro_dps[:30] = np.nan
    assert compute_motion_metrics(TIMES_S, gyro_dps, froze=True) is None
