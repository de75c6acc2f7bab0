"""The shipped task model, on the phantom and on drawings."""

import cv2
import numpy as np
import pytest

from sonoskill.messages import Hint
from sonoskill_models.simulation.geometry import Plane
from support import get_phantom, render_section

HEAD = render_section()


def transform_section(scale=1.0, right=0):
    affine = cv2.getRotationMatrix2D((240, 180), 0, scale) + np.array([[0, 0, right], [0, 0, 0]])
    return cv2.warpAffine(cv2.GaussianBlur(HEAD, (0, 0), 0.3 / scale), affine, (480, 360))


def render_doppler():
    picture = cv2.cvtColor(HEAD, cv2.COLOR_GRAY2BGR)
    cv2.circle(picture, (220, 170), 13, (20, 20, 230), -1)
    return cv2.circle(picture, (270, 200), 13, (230, 90, 10), -1)


def render_shadow():
    picture = HEAD.copy()
    picture[40:, 130:300] //= 25
    return picture


@pytest.mark.parametrize(("task", "other"), [("hc", "ac"), ("ac", "fl"), ("fl", "hc")])
def test_task_model_standard_plane_is_flagged_and_measured(task_model, task, other):
    findings = task_model.predict_frame(render_section(task)).tasks
    truth = get_phantom(task).compute_outline(Plane())
    assert findings[task].positive
    assert findings[task].outline.size == pytest.approx(truth.size, rel=0.03)
    assert findings[task].outline.region.centre == pytest.approx(truth.region.centre, abs=3)
    assert findings[other].outline is None


@pytest.mark.parametrize(
    ("picture", "hint"),
    [
        (render_section("hc", -14.0), Hint.OFF_PLANE),
        (transform_section(scale=0.21), Hint.TOO_SMALL),
        (transform_section(right=190), Hint.CUT_OFF),
        (render_shadow(), Hint.SHADOWED),
        (cv2.blur(HEAD, (31, 1)), Hint.TOO_FAST),
        (render_doppler(), Hint.DOPPLER),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_task_model_degraded_frame_is_outlined_and_negative_with_reason(task_model, picture, hint):
    finding = task_model.predict_frame(picture).tasks["hc"]
    assert (finding.positive, finding.hint) == (False, hint)
    assert finding.outline is not None


def test_task_model_steep_femur_reports_reason(task_model):
    lie_deg = get_phantom("fl").compute_outline(Plane()).region.angle
    turn = cv2.getRotationMatrix2D((240, 180), lie_deg + 65, 1)
    finding = task_model.predict_frame(
        cv2.warpAffine(render_section("fl"), turn, (480, 360))
    ).tasks["fl"]
    assert (finding.positive, finding.hint) == (False, Hint.TOO_STEEP)


def test_task_model_split_screen_is_negative(task_model):
    findings = task_model.predict_frame(np.hstack([HEAD[:, 60:420], HEAD[:, 60:420]])).tasks
    assert not findings["hc"].positive


def test_task_model_tint_and_coloured_calipers_are_not_doppler(task_model):
    sepia = (HEAD[..., None] * [0.45, 0.8, 1]).astype(np.uint8)
    cv2.ellipse(sepia, get_phantom().compute_outline(Plane()).to_rotated_rect(), (0, 255, 0))
    assert task_model.predict_frame(sepia).tasks["hc"].positive


@pytest.mark.parametrize(
    "picture",
    [
        *(np.full((360, 480), level, np.uint8) for level in (0, 128, 255)),
        np.random.default_rng(0).integers(0, 256, (360, 480), np.uint8),
        np.tile(np.linspace(235, 16, 8).astype(np.uint8).repeat(60), (360, 1)),
        cv2.ellipse(np.zeros((360, 480), np.uint8), ((240, 180), (280, 220), 0), 255, 7),
        cv2.circle(np.zeros((360, 480), np.uint8), (240, 180), 110, 120, -1),
    ],
)
def test_task_model_non_ultrasound_images_are_negative(task_model, picture):
    assert not any(finding.positive for finding in task_model.predict_frame(picture).tasks.values())
