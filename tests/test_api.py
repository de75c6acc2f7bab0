import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sonoskill

MANUAL = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_public_names_match_documented_table_and_have_docstrings():
    first_column = "".join(re.findall(r"^\| (`[^|]*)\|", MANUAL, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_column)) == sorted(sonoskill.__all__)
    assert [name for name in sonoskill.__all__ if not getattr(sonoskill, name).__doc__] == []
    with pytest.raises(AttributeError):
        _ = sonoskill.scorer


def test_package_import_loads_no_dependency():
    code = "import sys, sonoskill; print({'numpy', 'cv2', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.slow
def test_documented_examples_print_the_results_of_score_clip(
    server, models, head_clip, tmp_path, monkeypatch, capsys
):
    with sonoskill.open_clip(head_clip) as clip:
        messages = list(sonoskill.score_clip(clip, models))
    scores = [message for message in messages if isinstance(message, sonoskill.Score)]
    (attempt,) = (message for message in messages if isinstance(message, sonoskill.Attempt))
    true_size_mm = clip.info.annotations[clip.info.diagnostic_frame].size * clip.info.mm_per_px
    assert attempt.measurement.size_mm == pytest.approx(true_size_mm, rel=0.05)

    shutil.copytree(head_clip, tmp_path / "clips/clip-0000")
    monkeypatch.chdir(tmp_path)
    namespace, outputs = {}, []
    for example in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(example.replace("http://127.0.0.1:8000", server.url), namespace)
        outputs.append(capsys.readouterr().out.splitlines())
    recording_lines, frame_lines, service_lines = outputs
    assert recording_lines == [f"hc True {attempt.measurement}"]
    assert [line.partition(" [")[0] for line in frame_lines[:-1]] == [str(s.hc) for s in scores]
    assert service_lines == [str(attempt.measurement)]
