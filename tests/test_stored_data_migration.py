"""What users stored with version 0.1.0, and the program that its manual showed, still work."""

import json
import shutil

import pytest

from sonoskill import Models, open_clip, record_clip
from sonoskill.pseudonyms import ensure_pseudonym_key, pseudonym
from sonoskill_models.study.labelling.labels import read_labels
from support import create_video, render_section, score_frames, write_video

MANIFEST = {
    "format_version": 1,
    "name": "sonoskill",
    "trained_on": "Real stills.",
    "width": 288,
    "height": 224,
    "context_frames": 1,
    "ring": "embeddings",
    "tau_pos": 4,
    "tau_acc": 120,
    "tasks": {
        "hc": {"delta_min": 0.03, "cut_off": 0.62, "error_95": 0.0413},
        "ac": {"delta_min": 0.04, "cut_off": 0.5, "error_95": 0.0498},
    },
}
CLIP = """{"task":"hc","mm_per_px":0.21,"crop":[0,0,480,360],"format_version":1,
"operator":"op-07","years_of_experience":2.0,"subject":"s-114","date":"2026-03-31",
"motion_offset_s":0.0,"diagnostic_frame":1,
"annotations":{"1":{"cx":240.0,"cy":180.5,"a":130.2,"b":104.9,"angle":8.0}},
"simulated":{"source":"Phantom","operator_skill":0.7,"delta":[0.1,0.0],"acceptable":[false,true]}}"""
LABELS = """{"format_version":1,"task":"hc","delta_min":0.03,
"frames":{"1":{"delta":0.0,"annotated":true,"estimate":0.01,"positive":true}}}"""
EXAMPLE = """
from sonoskill import Client, open_clip

with open_clip("clips/clip-0000") as clip, Client("http://127.0.0.1:8000").source() as source:
    for frame in clip.frames():
        hc = source.score(frame).tasks["hc"]
        print(frame.number, hc.positive, hc.circumference_px)
    print(source.finish())
"""


@pytest.mark.parametrize("sort_keys", [False, True])
def test_bundle_version_1_loads_with_default_screen_networks(bundle, sort_keys):
    one_look = json.loads((bundle / "manifest.json").read_text())
    one_look["tasks"]["ac"]["second_look"] = False
    (bundle / "manifest.json").write_text(json.dumps(one_look))
    frames = create_video((render_section(), 12), (render_section("ac"), 12))
    expected, _ = score_frames(Models(bundle, "cpu"), frames)
    (bundle / "manifest.json").write_text(json.dumps(MANIFEST, sort_keys=sort_keys))
    for name in ("layout.onnx", "text.onnx"):
        (bundle / name).unlink()
    scores, attempts = score_frames(Models(bundle, "cpu"), frames)
    assert [(s.hc.ellipse, s.ac.probability) for s in scores] == [
        (s.hc.ellipse, s.ac.probability) for s in expected
    ]
    assert [(attempt.task, attempt.reached) for attempt in attempts] == [("hc", True), ("ac", True)]


def test_clip_and_labels_version_1_load_completely(tmp_path, models):
    write_video(
        tmp_path / "video.mkv", [frame.pixels for frame in create_video((render_section(), 12))]
    )
    (tmp_path / "clip.json").write_text(CLIP)
    (tmp_path / "labels.json").write_text(LABELS)
    with open_clip(tmp_path) as clip:
        (attempt,) = record_clip(clip, models).attempts
    stored = json.loads(CLIP)
    assert clip.info.model_dump(mode="json", include=set(stored)) == stored
    assert attempt.measurement.size_mm == pytest.approx(
        0.21 * attempt.measurement.size_px, abs=0.01
    )
    assert read_labels(tmp_path).model_dump(mode="json") == json.loads(LABELS) | {
        "method": "similarity"
    }


def test_recordings_directory_version_1_retains_pseudonyms(tmp_path):
    (tmp_path / ".pseudonym-key").write_bytes(bytes(range(32)))
    assert pseudonym("MRN-4471", ensure_pseudonym_key(tmp_path)) == "07366db586a16013"


@pytest.mark.slow
def test_first_release_documented_example_runs(server, head_clip, tmp_path, monkeypatch, capsys):
    shutil.copytree(head_clip, tmp_path / "clips/clip-0000")
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLE.replace("http://127.0.0.1:8000", server.url), {})
    *frames, attempts = capsys.readouterr().out.splitlines()
    number, positive, size_px = frames[-1].split()
    assert (number, positive, float(size_px) > 500) == ("179", "True", True)
    assert "reached=True" in attempts
