import gc
from dataclasses import replace
from fractions import Fraction
from itertools import islice

import cv2
import numpy as np
import pytest

from sonoskill.clips import Setup, open_clip
from sonoskill.errors import InputError
from sonoskill.frames import Frame
from sonoskill.framing import Framing
from sonoskill.messages import Attempt, Score
from sonoskill.motion import Motion
from sonoskill_models.batch import score_clip
from sonoskill_models.scorer import Scorer
from sonoskill_models.simulation.cohort import simulate_cohort
from sonoskill_models.simulation.screens import embed_in_screen
from support import create_video, render_section, score_frames, write_video, zoom_image

ON_PLANE, OFF_PLANE, ABDOMEN = render_section(), render_section("hc", -15.0), render_section("ac")
OUT_OF_VIEW, BLANK = render_section("hc", 60.0), np.zeros_like(ON_PLANE)


@pytest.mark.slow
def test_flags_simulated_clip_follow_true_error(models, head_clip):
    with open_clip(head_clip) as clip:
        *scores, attempt = score_clip(clip, models)
    delta, flagged = np.array(clip.info.simulated.delta), np.array([s.hc.positive for s in scores])
    assert flagged[delta < 0.01].mean() > 0.9
    assert not flagged[delta > 0.06].any()
    assert (delta > 0.06).sum() > 10
    truth_mm = clip.info.annotations[clip.info.diagnostic_frame].circumference * clip.info.mm_per_px
    assert attempt.measurement.circumference_mm == pytest.approx(truth_mm, rel=0.015)
    assert attempt.measurement.interval_mm[0] < truth_mm < attempt.measurement.interval_mm[1]


@pytest.mark.slow
def test_score_clip_thread_count_changes_nothing(models, head_clip):
    with open_clip(head_clip) as clip:
        one, several = (list(score_clip(clip, models, threads=n)) for n in (1, 3))
    assert one == several
    assert {type(message) for message in one} == {Score, Attempt}


def test_skill_is_none_until_window_fills_and_pos_is_exact(models):
    scores, _ = score_frames(
        models, create_video((OFF_PLANE, 60), (ON_PLANE, 70)), Setup(task="hc")
    )
    skills = [score.hc.skill for score in scores]
    assert [skill.pos is None for skill in skills] == [True] * 3 + [False] * 127
    assert [skill.acc is None for skill in skills] == [True] * 119 + [False] * 11
    assert skills[61].pos == pytest.approx(
        np.mean([s.hc.probability for s in scores[58:62]]), abs=1e-4
    )
    assert skills[-1].pos_predicted == pytest.approx(skills[-1].pos, abs=0.05)
    assert all(score.ac.skill.pos is None for score in scores)


@pytest.mark.slow
def test_skill_imu_orientation_changes_nothing(models):
    time_s = np.arange(1800) / 400
    gyro_dps = 60 * np.sin(np.outer(time_s, [1, 2, 3]))
    turned = gyro_dps @ cv2.Rodrigues(np.array([1.0, 2, 0.5]))[0]
    frames = create_video((OFF_PLANE, 60), (ON_PLANE, 20), (OFF_PLANE, 50))
    first, second, without = (
        score_frames(models, frames, motion=motion)[0][-1]
        for motion in (Motion(time_s, gyro_dps), Motion(time_s, turned), None)
    )
    assert (first.motion, without.motion) == (True, False)
    assert first.hc.skill.acc == pytest.approx(second.hc.skill.acc, abs=1e-4)
    assert first.hc.angle_to_best_deg == second.hc.angle_to_best_deg > 1
    assert without.hc.angle_to_best_deg is None


@pytest.mark.parametrize(("speed_dps", "hint"), [(55, "off_plane"), (65, "too_fast")])
def test_hint_fast_probe_is_too_fast(models, speed_dps, hint):
    motion = Motion(np.zeros(1), speed_dps * np.array([[0.6, 0, 0.8]]))
    (off,), (on,) = (
        score_frames(models, [Frame(0, 0, p)], motion=motion)[0] for p in (OFF_PLANE, ON_PLANE)
    )
    assert (off.hc.hint, on.hc.hint) == (hint, None)


@pytest.mark.slow
def test_attempt_after_five_minutes_ends(models):
    slow = [replace(frame, time_s=0.5 * frame.number) for frame in create_video((ON_PLANE, 620))]
    first, second = score_frames(models, slow)[1]
    assert (first.start, first.end, second.start) == (0, 300, 300.5)


@pytest.mark.parametrize(
    "adjusted",
    [cv2.convertScaleAbs(ON_PLANE, alpha=1.2), zoom_image(ON_PLANE, 1.2)],
    ids=["gain", "zoom"],
)
def test_attempt_adjusted_frozen_image_starts_no_other(models, adjusted):
    scores, attempts = score_frames(
        models, create_video((OFF_PLANE, 30), (ON_PLANE, 25, False), (adjusted, 40, False))
    )
    assert [(attempt.frames, attempt.reached) for attempt in attempts] == [(31, False)]
    assert {score.state for score in scores[45:]} == {"frozen"}


def test_attempt_video_stopping_on_held_image_ends_in_freeze(models):
    (attempt,) = score_frames(models, create_video((OFF_PLANE, 30), (ON_PLANE, 15, False)))[1]
    assert (attempt.frames, attempt.reached) == (31, False)


def test_freeze_file_without_repeated_frames_is_detected(models, tmp_path):
    marked = cv2.ellipse(ON_PLANE.copy(), ((240, 180), (200, 150), 0), 255)
    frames = create_video(
        (OFF_PLANE, 30), (ON_PLANE, 25, False), (marked, 10, False), (ON_PLANE, 20)
    )
    stored_frames = [*frames[:31], frames[55], *frames[65:]]
    times_ms = [round(1000 * frame.time_s) for frame in stored_frames]
    images, tick = [frame.pixels for frame in stored_frames], Fraction(1, 1000)
    with open_clip(
        write_video(tmp_path / "a.mkv", images, times_ms=times_ms, time_base=tick)
    ) as clip:
        scores, attempts = score_frames(models, clip.frames(), clip.info)
    assert scores[31].state == "frozen"
    assert (
        [(a.frames, a.reached) for a in attempts]
        == [(a.frames, a.reached) for a in score_frames(models, frames)[1]]
        == [(31, False), (20, True)]
    )


@pytest.mark.parametrize("factor", [0.7, 0.94, 1.04, 1.2, 1.5])
@pytest.mark.parametrize("live", [True, False])
def test_fixed_scale_after_zoom_expires(models, factor, live):
    frames = create_video((ON_PLANE, 25, live), (zoom_image(ON_PLANE, factor), 10, live))
    scores, attempts = score_frames(models, frames, Setup(mm_per_px=0.3))
    assert [score.scale is not None for score in scores] == [True] * 25 + [False] * 10
    assert not any(score.hc.size_mm for score in scores[25:])
    assert not any(attempt.measurement.size_mm for attempt in attempts if attempt.end > 1)


def test_freeze_stalled_live_source_is_not_detected(models):
    frames = create_video((ON_PLANE, 70))
    assert len(score_frames(models, frames[:20] + frames[50:])[1]) == 1


def test_measurement_across_scaled_zoom_is_pooled_in_millimetres(models):
    frames = create_video((ON_PLANE, 30), (zoom_image(ON_PLANE, 1.2), 30))
    scaled = [replace(f, framing=Framing(mm_per_px=0.3 if f.number < 30 else 0.25)) for f in frames]
    scores, (attempt,) = score_frames(models, scaled)
    assert [s.scale.model_dump() for s in scores[29:31]] == [
        {"mm_per_px": mm, "source": "given"} for mm in (0.3, 0.25)
    ]
    assert attempt.measurement.frames == 60
    assert attempt.measurement.size_mm == pytest.approx(scores[0].hc.size_mm, rel=0.01)
    scaled[5] = replace(scaled[5], framing=Framing())
    scores, (attempt,) = score_frames(models, scaled, Setup(mm_per_px=0.3))
    assert (scores[5].scale, scores[5].hc.size_mm, attempt.measurement.size_mm) == (None,) * 3


@pytest.mark.slow
def test_attempt_spans_first_to_last_frame_in_view(models):
    frames = create_video(
        (OUT_OF_VIEW, 30), (OFF_PLANE, 30), (ON_PLANE, 30), (OUT_OF_VIEW, 70), (ABDOMEN, 30)
    )
    scores, (head, abdomen) = score_frames(models, frames)
    assert (head.task, head.start, head.end, head.time_to_plane_s) == ("hc", 1, 89 / 30, 1)
    assert (abdomen.task, abdomen.reached, abdomen.bundle) == ("ac", True, models.bundle.identity)
    assert scores[20].hc.skill.pos is None
    assert scores[-1].hc.skill.pos is None


def test_attempt_brief_view_or_stray_flag_counts_for_nothing(models):
    assert (
        score_frames(models, create_video((OUT_OF_VIEW, 10), (ON_PLANE, 2), (OUT_OF_VIEW, 10)))[1]
        == []
    )
    (attempt,) = score_frames(
        models, create_video((OFF_PLANE, 20), (ON_PLANE, 2), (OFF_PLANE, 20))
    )[1]
    assert (attempt.reached, attempt.measurement, attempt.score) == (False, None, 0)


def test_attempt_sweep_with_three_fit_frames_has_a_measurement(models):
    scores, (attempt,) = score_frames(models, create_video((OUT_OF_VIEW, 10), (ON_PLANE, 3)))
    sizes_px = sorted(score.hc.circumference_px for score in scores[-3:])
    assert (attempt.reached, attempt.fault) == (False, "unsteady")
    assert (attempt.measurement.frames, attempt.measurement.circumference_px) == (3, sizes_px[1])


def test_attempt_freeze_ends_it_and_frozen_frames_do_not_count(models):
    frames = create_video((OFF_PLANE, 30), (ON_PLANE, 40, False), (ON_PLANE, 20))
    scores, (before, after) = score_frames(models, frames)
    assert (before.frames, before.reached) == (31, False)
    assert (scores[60].state, scores[60].hc.positive, scores[60].hc.skill.pos) == (
        "frozen",
        True,
        None,
    )
    assert (after.start, after.reached) == (70 / 30, True)


def test_attempt_blank_frames_do_not_count(models):
    scores, (attempt,) = score_frames(
        models, create_video((ON_PLANE, 20), (BLANK, 30), (ON_PLANE, 20))
    )
    assert {score.state for score in scores[20:50]} == {"no_signal"}
    assert attempt.frames == 40


def test_video_clock_restart_or_resize_starts_new_attempt(models):
    larger = [
        replace(f, time_s=f.time_s + 1) for f in create_video((render_section(width=640), 20))
    ]
    scores, attempts = score_frames(
        models,
        create_video((ON_PLANE, 20)) + create_video((ON_PLANE, 20)) + larger,
        Setup(mm_per_px=0.3),
    )
    assert [attempt.frames for attempt in attempts] == [20, 20, 20]
    assert scores[0].hc.circumference_mm == pytest.approx(
        0.3 * scores[0].hc.circumference_px, abs=0.01
    )
    assert scores[-1].hc.circumference_mm is None


@pytest.mark.slow
def test_attempt_score_in_long_scan_ranks_expert_first(models):
    def score_attempt(*scenes):
        (only_attempt,) = score_frames(
            models, create_video((OUT_OF_VIEW, 150), *scenes, (OUT_OF_VIEW, 90))
        )[1]
        return only_attempt

    expert = score_attempt((OFF_PLANE, 45), (ON_PLANE, 70))
    unsteady_operator = score_attempt(*[(OFF_PLANE, 70), (ON_PLANE, 15)] * 4)
    slow_operator = score_attempt((OFF_PLANE, 45), (ON_PLANE, 400))
    unsuccessful_operator = score_attempt((OFF_PLANE, 120))
    assert (
        expert.score
        > max(unsteady_operator.score, slow_operator.score)
        > unsuccessful_operator.score
    )
    assert slow_operator.skill.pos > expert.skill.pos


def test_ellipse_on_whole_screen_is_in_screen_pixels(models):
    screen, area, _ = embed_in_screen(ON_PLANE, 1)
    (alone,), (whole,) = (
        score_frames(models, [Frame(0, 0, pixels)])[0] for pixels in (ON_PLANE, screen)
    )
    scale = area.width / 480
    assert whole.hc.circumference_px == pytest.approx(scale * alone.hc.circumference_px, rel=0.015)
    assert whole.hc.ellipse.centre == pytest.approx(
        scale * alone.hc.ellipse.centre + area[:2], abs=6
    )


def test_scorer_unknown_task_is_rejected(models):
    with pytest.raises(InputError, match="know hc, ac, fl"):
        Scorer(models, Setup(task="spine"))


@pytest.mark.slow
def test_attempt_long_adds_no_tracked_objects(models):
    scorer = Scorer(models)
    preprocessed_frames = [scorer.preprocess_frame(frame) for frame in create_video((ON_PLANE, 10))]
    predictions = [
        scorer.run_task_model(preprocessed_frame) for preprocessed_frame in preprocessed_frames
    ]

    def count_objects_after(numbers):
        for n in numbers:
            preprocessed_frame = preprocessed_frames[n % 10]._replace(
                frame=Frame(n, n / 30, ON_PLANE)
            )
            scorer.update_scan_state(preprocessed_frame, predictions[n % 10], Motion())
        gc.collect()
        return len(gc.get_objects())

    baseline_count = count_objects_after(range(1000))
    assert count_objects_after(range(1000, 3000)) - baseline_count < 500
    assert [attempt.frames for attempt in scorer.finish()] == [3000]


@pytest.mark.slow
def test_fixed_scale_narrow_video_without_zoom_is_retained(models, tmp_path):
    options = {"clips": 1, "operators": 4, "tasks": ["hc", "ac", "fl"], "width": 256}
    with open_clip(next(simulate_cohort(tmp_path, **options))) as clip:
        scores, _ = score_frames(models, islice(clip.frames(), 40), clip.info)
    assert all(score.scale for score in scores)
