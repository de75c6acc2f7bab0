import csv
import io
import json
import re
import socket
import subprocess
import sys

import cv2
import pytest

from support import render_section, run_cli, write_video


@pytest.fixture
def still(tmp_path):
    cv2.imwrite(tmp_path / "=head.png", render_section())
    return tmp_path / "=head.png"


@pytest.mark.slow
def test_score_jsonl_prints_only_one_score_per_frame(head_clip, still):
    given = f"{head_clip}/"
    lines = [
        json.loads(line)
        for line in run_cli("score", given, still, "--format", "jsonl").stdout.splitlines()
    ]
    expected = [(given, number) for number in range(180)] + [(str(still), 0)]
    assert [(line["clip"], line["frame"]) for line in lines] == expected
    assert (lines[-1]["state"], lines[-1]["hc"]["circumference_mm"]) == ("live", None)


@pytest.mark.slow
def test_score_default_format_prints_summary(head_clip, still):
    summary = run_cli("score", head_clip, still).stdout
    assert "180 frames, simulated" in summary
    assert "plane after" in summary
    assert "HC  fit to measure" in summary


@pytest.mark.slow
def test_score_unreadable_clip_prints_one_error_and_continues(still, tmp_path):
    process = run_cli(
        "score", tmp_path / "missing.mp4", still, "--format", "json", "--mm-per-px", 0.5, status=1
    )
    failed, scored = json.loads(process.stdout)
    assert process.stderr == f"error: {failed['clip']}: no such file or directory\n"
    hc = scored["frames"][0]["hc"]
    assert hc["circumference_mm"] == pytest.approx(hc["circumference_px"] / 2, abs=0.01)


@pytest.mark.slow
def test_score_csv_formula_like_name_is_escaped(still):
    (row,) = csv.DictReader(
        io.StringIO(run_cli("score", still.name, "--format", "csv", cwd=still.parent).stdout)
    )
    assert (row["clip"], row["hc_positive"]) == ("'=head.png", "True")


@pytest.mark.slow
def test_score_html_writes_one_file_and_never_overwrites(head_clip, still, tmp_path):
    report = tmp_path / "report.html"
    key = run_cli(
        "score", head_clip, still, "--format", "html", "--out", report
    ).stderr.splitlines()
    page = report.read_text()
    assert [line.partition(" is ")[2] for line in key] == [str(head_clip), str(still)]
    assert all(f"<h2>{line.partition(' is ')[0]}</h2>" in page for line in key)
    assert all(text in page for text in ("Operator operator-01 · 2026-01-05", ">Simulated<"))
    assert (page.count("data:image/jpeg"), page.count('class="plot"')) == (2, 1)
    assert "already exists" in run_cli("score", still, "--out", report, status=1).stderr


@pytest.mark.slow
def test_score_png_and_lossless_video_give_equal_results(still, tmp_path):
    video = write_video(tmp_path / "a.mkv", [render_section()])
    first, second = json.loads(run_cli("score", still, video, "--format", "json").stdout)
    assert first["frames"] == second["frames"]


@pytest.mark.slow
def test_replay_sends_frames_and_motion(server, head_clip):
    lines = run_cli("replay", head_clip, "--url", server.url, "--jsonl").stdout.splitlines()
    *scores, attempt = map(json.loads, lines)
    assert (len(scores), attempt["reached"]) == (180, True)
    assert sum(score["motion"] for score in scores) > 170


@pytest.mark.slow
def test_replay_unreachable_service_prints_error(head_clip):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        process = run_cli("replay", head_clip, "--url", address, status=1)
    assert process.stderr.startswith(f"error: cannot reach {address}")


@pytest.mark.slow
def test_serve_port_in_use_prints_one_error(server):
    process = run_cli("serve", "--port", server.url.rpartition(":")[2], "--osc-port", 0, status=1)
    assert process.stderr.startswith("error: cannot listen on port")


@pytest.mark.slow
def test_demo_through_service_is_marked_simulated():
    printed = run_cli("demo", "--port", 0, "--scans", 1, "--no-browser").stdout
    assert "watch at http://127.0.0.1:" in printed
    assert re.findall(r"simulated (\w+) attempt.*plane reached.* mm", printed) == ["HC", "AC", "FL"]


@pytest.mark.slow
def test_server_import_loads_no_training_library():
    code = (
        "import sys, sonoskill_clients.cli, sonoskill_server.server as s;"
        "s.Server(s.Settings()); print({'torch', 'scipy', 'onnx'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
