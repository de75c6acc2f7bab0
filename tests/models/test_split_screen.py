import cv2
import numpy as np
import pytest

from sonoskill.messages import Hint
from sonoskill_models.scoring.split_screen import has_central_gutter
from sonoskill_models.scoring.task_model import TaskModel
from support import render_section

HEAD = render_section()


def make_dual_screen(left_gain=1.0, black_level=0):
    left_pane = cv2.convertScaleAbs(render_section("ac")[:, 60:420], alpha=left_gain)
    gutter = np.zeros((len(HEAD), 12), np.uint8)
    return cv2.add(np.hstack([left_pane, gutter, HEAD[:, 60:420]]), black_level)


@pytest.mark.parametrize(("left_gain", "black_level"), [(1, 0), (0.4, 0), (1, 16)])
def test_task_model_dual_screen_flags_nothing(models, left_gain, black_level):
    prediction = TaskModel.from_models(models).predict_frame(
        make_dual_screen(left_gain, black_level)
    )
    assert prediction.is_split_screen
    assert {finding.hint for finding in prediction.tasks.values()} <= {None, Hint.SPLIT_SCREEN}
    assert not any(finding.positive for finding in prediction.tasks.values())


def test_has_central_gutter_acoustic_shadow_returns_false():
    shadowed = HEAD.copy()
    shadowed[40:, 220:260] = 0
    assert not has_central_gutter(shadowed)


def test_has_central_gutter_one_empty_pane_returns_false():
    assert not has_central_gutter(make_dual_screen(left_gain=0))
