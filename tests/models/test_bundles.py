import csv
import io
import json

import onnx
import pytest

from sonoskill import Frame, InputError, Models, Setup
from sonoskill.clips import ClipMetadata
from support import (
    add_custom_tasks,
    create_video,
    render_section,
    run_cli,
    score_frames,
    write_video,
)

SCAN = create_video((render_section(), 20), (render_section("ac"), 20))


def edit_manifest(bundle, change):
    manifest = json.loads((bundle / "manifest.json").read_text())
    change(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest, sort_keys=True))


def test_bundle_adds_segment_and_shapeless_tasks(bundle):
    edit_manifest(bundle, lambda manifest: manifest["tasks"]["ac"].update(second_look=False))
    scores, attempts = score_frames(Models(add_custom_tasks(bundle)), SCAN, Setup(mm_per_px=0.3))
    bone, spine = scores[15].bone, scores[-1].spine
    assert (bone.segment.x1, bone.segment.y1) == pytest.approx((150.3, 160.3), abs=0.1)
    assert (bone.positive, bone.length_px, bone.length_mm) == (
        True,
        pytest.approx(216.7, abs=0.1),
        pytest.approx(65, abs=0.1),
    )
    assert (spine.positive, spine.probability, spine.outline) == (
        True,
        scores[-1].ac.probability,
        None,
    )
    assert (spine.skill.pos > 0.5, spine.skill.acc, scores[15].spine.positive) == (
        True,
        None,
        False,
    )
    by_task = {attempt.task: attempt for attempt in attempts}
    assert [task for task, attempt in by_task.items() if attempt.reached] == [
        "hc",
        "ac",
        "bone",
        "spine",
    ]
    assert by_task["bone"].best_frame.segment == bone.segment
    assert (str(by_task["bone"].measurement), by_task["spine"].measurement) == ("65 mm", None)


@pytest.mark.slow
def test_bundle_custom_tasks_appear_in_every_report(bundle, tmp_path):
    (clip := tmp_path / "archive/clip").mkdir(parents=True)
    write_video(clip / "video.mkv", [frame.pixels for frame in SCAN])
    ClipMetadata(operator="op-1", mm_per_px=0.3).write(clip)
    options = ("--models", add_custom_tasks(bundle))
    rows = list(
        csv.DictReader(io.StringIO(run_cli("score", clip, *options, "--format", "csv").stdout))
    )
    assert (float(rows[0]["bone_length_mm"]), rows[-1]["spine_positive"]) == (
        pytest.approx(65, abs=0.1),
        "True",
    )
    assert not {"bone_circumference_px", "spine_length_px"} & rows[0].keys()
    lines = run_cli("score", clip, *options).stdout.splitlines()
    assert [line.split()[0] for line in lines if " plane after" in line] == [
        "HC",
        "AC",
        "BONE",
        "SPINE",
    ]
    page = run_cli("score", clip, *options, "--format", "html").stdout
    assert page.count("<figure>") == 4
    run_cli("audit", clip.parent, *options, "--out", tmp_path / "audit")
    for report in (page, (tmp_path / "audit/report.html").read_text()):
        assert "Shin &lt;b&gt; · BONE" in report
        assert "SPINE" in report


def test_bundle_with_only_probability_output_loads(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18]>
        least (uint8[batch, 1, 224, 288] pixels) => (float[batch] "view.probability") {
            "view.probability" = Constant <value = float[1] {0.99}> ()
        }"""
    )
    onnx.save(model, tmp_path / "task.onnx")
    (tmp_path / "manifest.json").write_text('{"format_version": 2, "tasks": {"view": {}}}')
    scores, (attempt,) = score_frames(Models(tmp_path), SCAN)
    assert (scores[-1].view.probability, scores[-1].view.skill.pos, attempt.reached) == (
        0.99,
        0.99,
        True,
    )


def test_manifest_key_order_has_no_effect(bundle, models):
    edit_manifest(bundle, lambda _: None)
    assert score_frames(Models(bundle, "cpu"), SCAN) == score_frames(models, SCAN)


def test_manifest_renamed_task_uses_its_column(bundle, models):
    edit_manifest(
        bundle, lambda m: m.update(tasks={"head": m["tasks"]["hc"], "belly": m["tasks"]["ac"]})
    )
    renamed = Models(bundle)
    (score,), _ = score_frames(renamed, [Frame(0, 0, render_section())])
    assert (score.head.positive, score.belly.positive) == (True, False)
    assert renamed.bundle.identity != models.bundle.identity


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format_version=4), "newer sonoskill"),
        (lambda m: m.update(width=320), "as their manifest says"),
        (lambda m: m.update(tau_ac=60), "tau_ac: Extra"),
        (lambda m: m["tasks"]["hc"].update(cutoff=0.9), "hc.cutoff: Extra"),
        (lambda m: m["tasks"]["ac"].update(column=0), "same column"),
        (lambda m: m["tasks"]["ac"].update(column=3), "as their manifest says"),
        (lambda m: m["tasks"]["ac"].pop("column"), "'ac.probability'"),
        (lambda m: m["tasks"]["spine"].update(shape="segment"), "'spine.ends'"),
        (lambda m: m["criteria"]["cerebellum_absent"].update(column=7), "criterion's column"),
        (lambda m: m["views"].pop(), "each column of the output 'view'"),
        (lambda m: m["tasks"]["bone"].pop("shape"), "takes the output 'bone.ends'"),
        (lambda m: m["tasks"].update(scale={}), "like a field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_manifest_mismatching_model_is_rejected(bundle, change, cause):
    edit_manifest(add_custom_tasks(bundle), change)
    with pytest.raises(InputError, match=cause):
        Models(bundle)


@pytest.mark.parametrize("name", ["skill-hc.onnx", "decoder.int8.onnx", "text.onnx"])
def test_bundle_corrupt_model_is_rejected(bundle, name):
    (bundle / name).write_bytes(b"junk")
    with pytest.raises(InputError, match="not a usable ONNX model"):
        Models(bundle)
