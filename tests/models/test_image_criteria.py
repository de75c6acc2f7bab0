import numpy as np
import pytest

from sonoskill.criteria import TASK_CRITERIA
from sonoskill.ellipse import Ellipse
from sonoskill.frames import Frame
from sonoskill.segment import Segment
from sonoskill_models.inference.manifest import CriterionSpec
from sonoskill_models.scorer import Scorer
from sonoskill_models.scoring.image_criteria import evaluate_criteria, measure_geometry
from support import create_video, render_section, score_frames


@pytest.mark.parametrize(
    ("task", "outline", "criterion", "expected"),
    [
        ("hc", Ellipse(320, 240, 150, 120, 0), "magnification_ok", True),
        ("hc", Ellipse(320, 240, 80, 64, 0), "magnification_ok", None),
        ("hc", Ellipse(320, 240, 60, 50, 0), "magnification_ok", False),
        ("ac", Ellipse(320, 240, 150, 135, 0), "shape_ok", True),
        ("ac", Ellipse(320, 240, 150, 100, 0), "shape_ok", False),
        ("fl", Segment(200, 200, 400, 260), "angle_ok", True),
        ("fl", Segment(200, 100, 400, 300), "angle_ok", None),
        ("fl", Segment(200, 100, 300, 300), "angle_ok", False),
        ("fl", Segment(200, 100, 270, 100), "magnification_ok", False),
    ],
)
def test_geometric_criterion_follows_outline(task, outline, criterion, expected):
    criteria = evaluate_criteria(task, measure_geometry(outline, (480, 640)), None, {})
    assert tuple(criteria) == TASK_CRITERIA[task]
    assert criteria[criterion] is expected


@pytest.mark.parametrize(("probability", "expected"), [(0.1, False), (0.4, None), (0.7, True)])
def test_learned_criterion_follows_thresholds_and_unvalidated_is_null(probability, expected):
    specs = {"csp_visible": CriterionSpec(column=1, false_below=0.2, true_above=0.6)}
    criteria = evaluate_criteria("hc", {}, np.array([0.99, probability]), specs)
    assert (criteria["csp_visible"], criteria["symmetry_ok"]) == (expected, None)


def test_score_has_criteria_only_on_stills_and_frozen_frames(models):
    still = Scorer(models, is_still=True).score(Frame(0, 0, render_section())).score
    assert (still.hc.criteria["magnification_ok"], still.ac.criteria) == (True, None)
    scores, (attempt,) = score_frames(
        models, create_video((render_section(), 20), (render_section(), 30, False))
    )
    assert [score.hc.criteria is not None for score in scores] == [
        score.state == "frozen" for score in scores
    ]
    assert attempt.chosen.criteria["magnification_ok"]
    assert attempt.best_frame.criteria["cerebellum_absent"]
