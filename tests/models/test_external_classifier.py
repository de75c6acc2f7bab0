"""Somebody else's classifier as the task model."""

import json

import pandas
import pytest

from sonoskill import Models, open_clip, score_table
from sonoskill.errors import InputError
from support import (
    classify_brightness,
    create_frames,
    create_video,
    render_search,
    render_section,
    run_cli,
    score_frames,
    write_external_bundle,
)


def test_external_classifier_flags_while_default_model_outlines(tmp_path, models):
    frames = create_frames(render_search(-14.0))
    scores, (attempt,) = score_frames(Models(write_external_bundle(tmp_path)), frames)
    ours = score_frames(models, frames)[0][-1].hc
    assert (scores[-1].hc.positive, ours.positive) == (True, False)
    assert (scores[-1].hc.ellipse, list(scores[-1].tasks)) == (ours.ellipse, ["hc"])
    assert (attempt.reached, attempt.measurement.interval_px, attempt.skill.acc) == (
        True,
        None,
        None,
    )


def test_classifier_function_works_by_object_and_by_name(tmp_path):
    manifest = {
        "format_version": 2,
        "classifier": {"function": "support:classify_brightness"},
        "tasks": {"hc": {}, "lips": {"title": "Lips"}},
    }
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    for models in (Models(classifier=classify_brightness), Models(tmp_path)):
        scores, attempts = score_frames(models, create_video((render_section("ac"), 12)))
        assert (scores[0].hc.probability, scores[0].hc.ellipse) == (0.9, None)
        assert [attempt.task for attempt in attempts] == ["lips"]


@pytest.mark.slow
def test_score_table_converts_to_dataframe(models, head_clip):
    with open_clip(head_clip) as clip:
        table = pandas.DataFrame(score_table(clip, models))
    assert table[table.hc_positive].hc_circumference_mm.std() < 3
    assert len(table) == 180


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"width": 64}, "Got: 64 Expected: 32"),
        ({"activation": "none"}, "not from 0 to 1"),
        ({"output": "scores"}, "one of logits"),
        ({"file": "other.onnx"}, "has no other.onnx"),
        ({"classes": [7]}, "has 2 classes"),
    ],
)
def test_external_classifier_invalid_spec_names_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        Models(write_external_bundle(tmp_path, **change))


@pytest.mark.slow
def test_check_command_invalid_classifier_names_cause(tmp_path):
    assert (
        "Expected: 32"
        in run_cli("check", "--models", write_external_bundle(tmp_path, width=64), status=1).stderr
    )
