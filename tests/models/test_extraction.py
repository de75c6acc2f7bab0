import subprocess
import sys

import numpy as np
import pytest

from sonoskill import extract, open_clip
from sonoskill.clips import ClipMetadata
from sonoskill.clips.sensors import HEADER, format_rows
from sonoskill.errors import InputError
from sonoskill.motion import Motion
from sonoskill_models.simulation.cohort import write_clip
from sonoskill_models.simulation.exam import SimulatedExam, create_fetus
from support import contains_name, run_cli

pytestmark = pytest.mark.slow

CLOCK_S = 1834.0
EXAM = SimulatedExam(
    create_fetus(21, 5, width=400),
    np.random.default_rng(5),
    skill=0.6,
    duration_s=6,
    screen=(1024, 768),
)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site") / "DOE"
    motion = Motion(EXAM.motion.time_s + CLOCK_S, EXAM.motion.gyro_dps)
    write_clip(directory, EXAM.frames(), motion, ClipMetadata(operator="op-1"))
    return directory


@pytest.fixture(scope="module")
def extracted(scan, models):
    return extract(scan, scan.with_name("clips"), models)


def test_extract_each_freeze_gives_redacted_clip_with_metadata_and_motion(extracted):
    assert extracted.offset.seconds == pytest.approx(CLOCK_S, abs=1 / 30)
    for path, segment in zip(extracted.clips, EXAM.segments, strict=True):
        with open_clip(path) as clip:
            frames = list(clip.frames())
        info, view = clip.info, segment.scan.subject.geometry
        assert (info.task, info.operator) == (segment.scan.subject.anatomy.task, "op-1")
        assert info.diagnostic_frame == len(frames) - 1 > 120
        assert info.mm_per_px * len(frames[0].pixels) == pytest.approx(
            view.mm_per_px * view.height, rel=0.1
        )
        assert clip.motion.compute_coverage(np.array([frame.time_s for frame in frames])) > 0.95
        assert "DOE" not in path.name
        assert not contains_name(frames[0].pixels)


def test_extract_second_run_resumes_without_overwriting(scan, extracted, models):
    out, frames = scan.with_name("clips"), []
    assert extract(scan, out, models, progress=lambda: frames.append(1)).clips == extracted.clips
    assert not frames
    (scan / "clip.json").touch()
    with pytest.raises(InputError, match="has changed"):
        extract(scan, out, models)


def test_sync_offset_motion_reports_offset(scan):
    assert '"motion_offset_s": 183' in run_cli("sync", scan).stdout
    assert "motion covers only 0%" in run_cli("score", scan).stderr


def test_sync_unrelated_motion_is_not_fitted(scan, tmp_path):
    other = SimulatedExam(create_fetus(21, 6, width=160), np.random.default_rng(6), skill=0.3)
    (log := tmp_path / "sensors.csv").write_text(HEADER + format_rows(other.motion.rows))
    assert "no offset stands out" in run_cli("sync", scan, "--motion", log, status=1).stderr


def test_extract_and_label_imports_do_not_load_torch():
    code = "import sys; from sonoskill import extract, label; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
