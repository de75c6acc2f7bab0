"""`sonoskill audit` on archives of phantom clips."""

import datetime
import shutil
import signal
import subprocess
from contextlib import suppress

import cv2
import psutil
import pytest

from exam_support import read_csv_rows
from local_services import SONOSKILL, run_local_ray
from sonoskill.clips import ClipMetadata
from sonoskill_models.assessment.audit import result_cache
from sonoskill_models.assessment.audit.jobs import AuditJob
from sonoskill_models.assessment.audit.result_cache import ResultCache
from sonoskill_models.assessment.audit.workers import run_locally
from sonoskill_models.assessment.clip_result import ClipResult
from support import create_video, render_search, render_section, run_cli, wait_until, write_video

pytestmark = pytest.mark.slow

OPERATOR = "=<script>Ann"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    root = tmp_path_factory.mktemp("archive")
    frames = create_video((render_section("hc", -15.0), 15), (render_section(), 45))
    video_path = write_video(
        root / "DOE-loose.mp4", [f.pixels for f in frames], "mpeg4", "yuv420p", bit_rate=10**7
    )
    for number in range(7):
        (directory := root / f"DOE-{number}").mkdir()
        shutil.copy(video_path, directory)
        operator, date = OPERATOR if number < 6 else "Bo", datetime.date(2026, number + 1, 1)
        ClipMetadata(operator=operator, subject=f"DOE{number}", date=date).write(directory)
    (root / "DOE-broken.mp4").write_bytes(video_path.read_bytes()[:999])
    return root


@pytest.fixture(scope="module")
def report(archive, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("report") / "audit"
    assert (
        "DOE-broken.mp4: the video" in run_cli("audit", archive, "--out", output_directory).stderr
    )
    return output_directory


def test_audit_operator_with_too_few_subjects_is_not_compared(report):
    many, few = read_csv_rows(report / "operators.csv")
    assert (many["operator"], many["compared"], many["subjects"]) == (f"'{OPERATOR}", "True", "6")
    assert (float(many["reached"]), float(many["time_to_plane_s"])) == (1, 0.5)
    assert float(many["reached_low"]) == pytest.approx(0.61, abs=0.01)
    assert (few["compared"], few["pos_low"]) == ("False", "")


def test_audit_shareable_files_hold_no_identifier_or_markup(report, models):
    for file in report.iterdir():
        assert not any(text in file.read_text() for text in ("DOE", "image/jpeg", ".jpg"))
    page = (report / "report.html").read_text()
    assert "<script>" not in page
    for expected in (models.bundle.identity, "Clips with no operator", "could not be read"):
        assert expected in page


def test_audit_second_run_resumes_and_applies_a_roster(archive, report, tmp_path):
    shutil.copytree(report.with_name("audit-private"), tmp_path / "again-private")
    (roster := tmp_path / "roster.csv").write_text(
        "path,operator,years\nDOE-loose.mp4,Cy,3\nnone,Di,\n"
    )
    stderr = run_cli("audit", archive, "--out", tmp_path / "again", "--roster", roster).stderr
    assert "8 of 9 clips are already scored" in stderr
    assert "line 3 matches no clip" in stderr
    assert read_csv_rows(tmp_path / "again/operators.csv")[-1]["years_of_experience"] == "3.0"


def test_audit_on_ray_with_a_killed_worker_gives_the_same_report(archive, report, tmp_path):
    def list_busy_workers():
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process().children(recursive=True)
            return [child for child in children if "ray::_run" in "".join(child.cmdline()[:1])]
        return []

    with run_local_ray() as (address, environment):
        command = [*SONOSKILL, "audit", archive, "--out", tmp_path / "ray", "--ray", address]
        with subprocess.Popen(command, env=environment) as process:
            wait_until(list_busy_workers, 120)[0].kill()
        assert process.returncode == 0
    for file in report.iterdir():
        assert (tmp_path / "ray" / file.name).read_bytes() == file.read_bytes()


def test_run_locally_worker_crash_fails_only_its_job():
    """Each job is a Python expression."""
    crash = f"__import__('os').kill(__import__('os').getpid(), {signal.SIGKILL:d})"
    results = dict(run_locally(eval, ["1", "2", crash, "3"], 2))
    crash_result = ClipResult(error="reading it crashed the worker")
    assert results == {"1": 1, "2": 2, "3": 3, crash: crash_result}


def test_audit_mixed_archive_accounts_for_every_file(tmp_path):
    root = tmp_path / "archive"
    for name, offset_mm in (("half/a", 0.0), ("half/b", 60.0), ("never/a", 60.0)):
        (root / name).mkdir(parents=True)
        write_video(root / name / "video.mkv", render_search(offset_mm))
    (root / "stills").mkdir()
    for name, offset_mm in (
        ("Screenshot 1", 0.0),
        ("Screenshot 2", 0.0),
        ("stills/IMG_0001", 0.0),
        ("stills/IMG_0002", -14.0),
    ):
        cv2.imwrite(root / f"{name}.png", render_section("hc", offset_mm))
    (root / "notes.txt").write_text("DOE")
    (roster := tmp_path / "roster.csv").write_text(
        "Path,Operator,Subject ID,Scan date,Ward\nhalf/a,Half,s1,2026-01-02,\nhalf/b,Half,s2,,\n"
        "never,Never,,,\nstills,Still,,,\n"
    )
    command = ("audit", root, "--out", root / "out", "--roster", roster, "--workers", 1)
    process = run_cli(*command)
    assert "7 clips, 0 unreadable, 1 other files, 3 operators" in process.stdout
    assert "column 5 is not one that is read" in process.stderr
    half, never, still = read_csv_rows(root / "out/operators.csv")
    assert [(row["reached"], row["clips_without_attempt"]) for row in (half, never)] == [
        ("0.5", "1"),
        ("0.0", "1"),
    ]
    assert (half["subjects"], still["attempts"], still["score"]) == ("2", "2", "")
    (own_page,) = (path.read_text() for path in (root / "out").glob("operator-Half-*.html"))
    assert ("2026-01-02" in own_page, "Never" in own_page) == (True, False)

    codes = read_csv_rows(root / "out-private/clips.csv")
    assert (codes[-1]["path"], codes[-1]["left_out_because"][:11]) == ("notes.txt", "not a video")
    shutil.copy(root / "Screenshot 1.png", root / "A first one.png")
    assert "8 clips, 0 unreadable, 1 other files" in run_cli(*command).stdout
    assert all(row in read_csv_rows(root / "out-private/clips.csv") for row in codes)


def test_audit_sigterm_leaves_no_worker(archive, tmp_path):
    command = [*SONOSKILL, "audit", archive, "--out", tmp_path / "a", "--workers", "1"]
    with psutil.Popen(command) as process:
        wait_until(lambda: len(process.children()) > 1)
        children = process.children()
        process.terminate()

    def has_exited(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    assert wait_until(lambda: all(map(has_exited, children)))


def test_result_cache_clip_modified_during_a_run_is_a_miss(tmp_path):
    (clip := tmp_path / "clip").mkdir()
    cache = ResultCache(tmp_path / "private", "models", b"key")
    assert cache.load_result(AuditJob(clip)) is None
    ClipMetadata(operator="Bo").write(clip)
    cache.store_result(AuditJob(clip), ClipResult(operator="Ann"))
    assert cache.load_result(AuditJob(clip)) is None


def test_result_cache_changed_source_code_is_a_miss_and_is_pruned(tmp_path, monkeypatch):
    (source := tmp_path / "package/rules.py").parent.mkdir()
    monkeypatch.setattr(result_cache, "files", lambda _: source.parent)
    compute_digest = result_cache.compute_code_digest.__wrapped__
    monkeypatch.setattr(result_cache, "compute_code_digest", compute_digest)
    source.write_text("LIMIT = 1")
    job, cache = AuditJob(source), ResultCache(tmp_path / "private", "models", b"key")
    cache.load_result(job)
    cache.store_result(job, ClipResult(operator="Ann", jpegs={"hc": b"image"}))
    assert ResultCache(tmp_path / "private", "models", b"key").load_result(job).operator == "Ann"

    source.with_name("more_rules.py").write_text("LIMIT = 2")
    cache = ResultCache(tmp_path / "private", "models", b"key")
    assert cache.load_result(job) is None
    cache.remove_stale_entries()
    assert not any(path.is_file() for path in (tmp_path / "private").rglob("*"))
