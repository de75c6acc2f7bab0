import datetime
import json
import shutil
import signal
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import cv2
import httpx2
import numpy as np
import pytest

from fake_scanner import FakeScanner
from local_services import run_server_process
from sonoskill import Client, record_clip
from sonoskill.clips import Setup, find_clips, open_clip
from sonoskill.errors import InputError
from sonoskill.framing import Framing
from sonoskill.images import to_bgr
from sonoskill.osc import build_sensors_datagram
from sonoskill.record import ScanRecord
from sonoskill_models.simulation.screens import embed_in_screen
from sonoskill_server.clip_segmenter import ClipSegmenter
from sonoskill_server.recorder import Recorder
from support import (
    add_speckle_noise,
    create_cine_scroll,
    create_frames,
    create_video,
    get_phantom,
    render_section,
    run_cli,
    run_test_server,
    wait_until,
    zoom_image,
)

LIVE = create_video((render_section(), 40))


def read_recorded_clips(directory):
    for path in find_clips(directory):
        with open_clip(path) as clip:
            yield clip, [frame.pixels for frame in clip.frames()]


def is_same_tissue(stored, shown):
    """Return whether they are equal, except for a few redacted pixels."""
    return np.mean(np.array(stored) != np.array(shown)) < 0.005


def record_scan(directory, frames, setup=None, **options):
    """Record `frames`, and return the live attempts and the scan's directory."""
    with run_test_server(recordings=directory) as server:
        Client(server.url).new_scan(record=True)
        with Client(server.url).source(setup, **options) as source:
            for frame in frames:
                source.score(frame)
            attempts = source.finish()
    (scan,) = (path for path in directory.iterdir() if path.is_dir())
    return attempts, scan


def normalise_attempt(attempt):
    """Return `attempt` without its times and frame numbers, which a recording changes."""
    frames = {
        name: attempt[name] and attempt[name] | {"frame": 0, "time": 0}
        for name in ("best_frame", "chosen")
    }
    to_plane_s = attempt["time_to_plane_s"] and round(attempt["time_to_plane_s"], 1)
    return attempt | frames | {"start": 0, "end": 0, "time_to_plane_s": to_plane_s}


def rescore_scan(scan):
    clips = json.loads(run_cli("score", scan, "--format", "json").stdout)
    return clips, [normalise_attempt(attempt) for clip in clips for attempt in clip["attempts"]]


@pytest.mark.slow
@pytest.mark.parametrize("task", [None, "hc"])
def test_score_scan_directory_gives_live_attempts(tmp_path, task):
    on, off = render_section(), render_section("hc", -15.0)
    frames = create_video(
        (off, 30), (on, 40, False), (off, 10), (on * 0, 20), (on, 25), (on, 20, False)
    )
    screens = [replace(f, pixels=embed_in_screen(f.pixels, 3, (1024, 768))[0]) for f in frames]
    attempts, scan = record_scan(tmp_path, screens, Setup(task=task, mm_per_px=0.2), simulated=True)
    clips, stored = rescore_scan(scan)
    assert stored == [normalise_attempt(attempt.model_dump(mode="json")) for attempt in attempts]
    assert [attempt.reached for attempt in attempts] == ([True] if task else [False, True])
    assert attempts[-1].measurement.size_mm
    assert all(clip["simulated"] for clip in clips)


@pytest.mark.slow
def test_recording_stores_each_frame_scale(tmp_path):
    frames = create_video((render_section(), 20), (zoom_image(render_section(), 1.2), 20))
    ruler = [Framing(mm_per_px=mm, scale_source="ruler") for mm in (0.3, 0.25)]
    (attempt,), scan = record_scan(
        tmp_path, [replace(f, framing=ruler[f.number // 20]) for f in frames]
    )
    (clip,), (stored,) = rescore_scan(scan)
    assert [frame["scale"] for frame in clip["frames"][19:21]] == [
        r.scale.model_dump() for r in ruler
    ]
    assert stored["measurement"]["circumference_mm"] == attempt.measurement.size_mm


@pytest.mark.slow
@pytest.mark.parametrize("caliper_frame", [20, 33, 50], ids=["live", "on freezing", "frozen"])
def test_recording_coloured_caliper_gives_one_clip_with_diagnostic_frame(tmp_path, caliper_frame):
    images = [add_speckle_noise(render_section(), min(number, 29)) for number in range(60)]
    for number in range(caliper_frame, 60):
        images[number] = cv2.circle(to_bgr(images[number]), (240, 180), 120, (0, 255, 255))
    ((clip, stored),) = read_recorded_clips(record_scan(tmp_path, create_frames(images))[1])
    assert clip.info.diagnostic_frame == 29
    assert stored[29].ndim == images[29].ndim


@pytest.mark.slow
def test_recording_stores_scrolled_frame(tmp_path):
    (attempt,), scan = record_scan(tmp_path, create_cine_scroll())
    assert attempt.chosen.frame == 25
    assert rescore_scan(scan)[1] == [normalise_attempt(attempt.model_dump(mode="json"))]


def test_recording_not_requested_writes_nothing(server, tmp_path):
    with pytest.raises(InputError, match="--recordings"):
        Client(server.url).new_scan(record=True)
    with (
        run_test_server(recordings=tmp_path) as recording,
        Client(recording.url).source() as source,
    ):
        source.score(LIVE[0])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_recording_each_freeze_gives_lossless_clip(tmp_path):
    live = [frame.pixels for frame in LIVE]
    shown = live[:30] + [live[29]] * 20 + live[28:19:-1] + [live[20]] * 5 + live[30:]
    with run_test_server(recordings=tmp_path) as server, Client(server.url).source() as source:
        Client(server.url).new_scan(operator="op-1", subject="MRN-4471", record=True)
        for frame in create_frames(shown, 100):
            datagram = build_sensors_datagram(frame.time_s, [1, 2, 3])
            server.service.rooms["default"].imu.datagram_received(datagram, ("127.0.0.1", 1))
            source.score(frame)
    (first, first_frames), (second, second_frames) = read_recorded_clips(tmp_path)
    assert is_same_tissue(first_frames[:30], live[:30])
    assert is_same_tissue(second_frames, live[30:])
    assert (first.info.diagnostic_frame, second.info.diagnostic_frame) == (20, None)
    assert (first.info.operator, first.info.date) == ("op-1", datetime.date.today())
    assert first.info.subject == second.info.subject
    assert first.motion.gyro_dps[0].tolist() == [1, 2, 3]
    assert not any(
        "MRN-4471" in f"{p} {p.is_file() and p.read_bytes()}" for p in tmp_path.rglob("*")
    )


@pytest.mark.slow
def test_recording_full_disk_stops_but_scoring_continues(tmp_path, monkeypatch):
    with run_test_server(recordings=tmp_path) as server, Client(server.url).source() as source:
        client = Client(server.url)
        client.new_scan(record=True)
        free = iter([2**40] * 20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free, 0)))
        assert all(source.score(frame).hc.positive for frame in LIVE)
        wait_until(lambda: not client.status().scan.recording)
        assert "disk is full" in client.status().scan.problem
    assert len(next(read_recorded_clips(tmp_path))[1]) == 20


@pytest.mark.parametrize(("side", "max_frame_count"), [(1000, 60), (4096, 8)])
def test_recorder_slow_disk_drops_frames_at_limit(tmp_path, monkeypatch, side, max_frame_count):
    disk_ready, written = threading.Event(), []
    monkeypatch.setattr(
        ClipSegmenter, "add_frame", lambda _, frame: disk_ready.wait() and written.append(frame)
    )
    recorder = Recorder(tmp_path, ScanRecord())
    for _ in range(100):
        recorder.add_frame(SimpleNamespace(result=SimpleNamespace(frame_size=(side, side))))
    disk_ready.set()
    recorder.stop()
    recorder.join()
    assert len(written) == max_frame_count
    assert "too slow" in recorder.problem


@pytest.mark.slow
def test_shutdown_waits_for_previous_scan_recording(tmp_path, monkeypatch):
    add = ClipSegmenter.add_frame
    monkeypatch.setattr(
        ClipSegmenter, "add_frame", lambda *arguments: time.sleep(0.05) or add(*arguments)
    )
    with run_test_server(recordings=tmp_path) as server, Client(server.url).source() as source:
        Client(server.url).new_scan(record=True)
        for frame in LIVE:
            source.score(frame)
        Client(server.url).new_scan()
    assert len(next(read_recorded_clips(tmp_path))[1]) == len(LIVE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("signal_number", "min_frame_count"), [(signal.SIGTERM, 40), (signal.SIGKILL, 15)]
)
def test_recording_survives_signal(tmp_path, signal_number, min_frame_count):
    with (
        run_server_process("--recordings", str(tmp_path)) as (url, process),
        Client(url).source() as source,
    ):
        Client(url).new_scan(record=True)
        for frame in LIVE:
            source.score(frame)
        process.send_signal(signal_number)
        process.wait(30)
    frames = next(read_recorded_clips(tmp_path))[1]
    assert len(frames) >= min_frame_count
    assert is_same_tissue(frames, [frame.pixels for frame in LIVE[: len(frames)]])


@pytest.mark.slow
def test_score_scan_directory_gives_one_record_with_discards(tmp_path, models):
    with (
        run_test_server(recordings=tmp_path) as server,
        FakeScanner(server, Setup()) as scanner,
        httpx2.Client(base_url=f"{server.url}/v1/rooms/default", trust_env=False) as http,
    ):
        scanner.client.new_scan(record=True, gestational_age_weeks=21)
        for index, task in enumerate(["hc", "ac", "fl", "hc"]):
            scale_factor = 1 if index else 1.2
            framing = Framing(mm_per_px=scale_factor * get_phantom(task).geometry.mm_per_px)
            images = [
                add_speckle_noise(render_section(task), 14 * index + seed) for seed in range(14)
            ]
            scanner.show_images(images + images[-1:] * 16, framing=framing)
        http.patch("/scan/attempts/1", json={"discarded": True}).raise_for_status()
        scanner.client.end_scan()
        http.patch("/scan/attempts/0", json={"discarded": True}).raise_for_status()
        http.patch("/scan/attempts/1", json={"discarded": False}).raise_for_status()
        expected = http.get("/scan").json()
    (scan_directory,) = (path for path in tmp_path.iterdir() if path.is_dir())
    with open_clip(scan_directory) as scan:
        record = record_clip(scan, models).model_dump(mode="json")
    attempts = [normalise_attempt(attempt) for attempt in record["attempts"]]
    assert [attempt["discarded"] for attempt in attempts] == [True, False, False, False]
    assert attempts == [normalise_attempt(attempt) for attempt in expected["attempts"]]
    assert (record["best"], record["biometry"]) == (expected["best"], expected["biometry"])
    assert record["biometry"]["weight_g"]


@pytest.mark.parametrize("video_byte_count", [None, 0, 600, 3000])
@pytest.mark.parametrize("complete_clip_count", [0, 1])
def test_scan_directory_killed_on_first_frame_of_clip_still_scores(
    recorded_scan, tmp_path, models, video_byte_count, complete_clip_count
):
    if complete_clip_count:
        shutil.copytree(recorded_scan / "001", tmp_path / "001")
    (last_clip := tmp_path / f"00{complete_clip_count + 1}").mkdir()
    if video_byte_count is not None:
        shutil.copy(recorded_scan / "001/clip.json", last_clip)
        video_bytes = (recorded_scan / "001/video.mkv").read_bytes()
        (last_clip / "video.mkv").write_bytes(video_bytes[:video_byte_count])
    with open_clip(tmp_path) as scan:
        assert len(record_clip(scan, models).attempts) == complete_clip_count


@pytest.fixture(scope="module")
def recorded_scan(tmp_path_factory):
    return record_scan(tmp_path_factory.mktemp("recordings"), LIVE[:12])[1]


@pytest.mark.slow
def test_framing_scale_after_resize_expires_live_and_recorded(tmp_path):
    frames = [replace(frame, framing=Framing(mm_per_px=0.2)) for frame in LIVE[:26]]
    frames[13:] = [replace(f, pixels=cv2.resize(f.pixels, (720, 540))) for f in frames[13:]]
    attempts, scan = record_scan(tmp_path, frames)
    assert [bool(attempt.measurement.size_mm) for attempt in attempts] == [True, False]
    (record,), _ = rescore_scan(scan)
    assert [frame["scale"] is not None for frame in record["frames"]] == [True] * 13 + [False] * 13
