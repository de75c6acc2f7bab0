"""A room's millimetres, from a grabber's video alone."""

import hashlib
import json
import threading

import pytest

from sonoskill import Client, Setup, open_clip, score_clip
from sonoskill.errors import InputError
from sonoskill.messages import Score
from sonoskill.room_check import Caliper
from sonoskill_clients.capture import stream_grabber
from sonoskill_clients.grabber import CaptureMode, Grabber
from sonoskill_models.simulation.distortion import stretch_screen
from sonoskill_models.simulation.screens import draw_ruler
from support import (
    create_frames,
    create_video,
    freeze_last_image,
    get_phantom,
    render_section,
    run_test_server,
    write_video,
)

HC_MM, MM_PER_PX = (
    get_phantom().anatomy.diagnostic_size_mm,
    get_phantom(width=800).geometry.mm_per_px,
)
EXPECTED_HC_MM = pytest.approx(HC_MM, rel=0.025)


def make_images(stretch=1, *, lettering=False):
    return [
        stretch_screen(draw_ruler(frame.pixels, MM_PER_PX, lettering=lettering), stretch)
        for frame in create_video((render_section(width=800), 8))
    ]


def score_frames(source, frames):
    return [source.score(frame) for frame in frames][-1]


def make_caliper(distance_mm, stretch):
    width_px = distance_mm / MM_PER_PX * stretch
    return Caliper(x1=100, y1=300, x2=100 + width_px, y2=300, distance_mm=distance_mm)


def test_hc_check_survives_a_typing_error_and_a_restart(tmp_path):
    frames = freeze_last_image(make_images())
    with (
        run_test_server(data=tmp_path) as server,
        (client := Client(server.url)).source() as source,
    ):
        assert score_frames(source, frames[:8]).scale_problem == "unknown_aspect"
        assert "wait for the check" in client.status().scale.warning
        with pytest.raises(InputError, match="freeze the scanner"):
            client.check_millimetres(HC_MM)
        score_frames(source, frames[8:])
        assert client.check_millimetres(HC_MM).measured_mm == EXPECTED_HC_MM
        for _ in range(2):
            with pytest.raises(InputError, match="differs from the measured"):
                client.check_millimetres(round(HC_MM * 158 / 185))
    with run_test_server(data=tmp_path) as server, Client(server.url).source() as source:
        assert score_frames(source, frames[:2]).hc.size_mm == EXPECTED_HC_MM


def test_caliper_check_two_calipers_correct_a_stretch_across_a_restart(tmp_path):
    frames = freeze_last_image(make_images(1.125))
    with (
        run_test_server(data=tmp_path) as server,
        (client := Client(server.url)).source() as source,
    ):
        score_frames(source, frames)
        assert not client.check_caliper(make_caliper(80, 1.125)).accepted
        assert client.status().calibration.checked is False
        assert client.check_caliper(make_caliper(50, 1.125)).accepted
        assert score_frames(source, frames[:2]).hc.size_mm == EXPECTED_HC_MM
    with run_test_server(data=tmp_path) as server, Client(server.url).source() as source:
        assert score_frames(source, frames[:2]).hc.size_mm == EXPECTED_HC_MM


@pytest.mark.parametrize(
    ("room", "images", "summary"),
    [
        ({}, make_images(4 / 3, lettering=True), "No check is needed. A stretch of 1.33"),
        ({"pixel_aspect": 0.8}, make_images(1.25), "stated pixel aspect. A stretch of 1.25"),
    ],
    ids=["lettering", "pixel_aspect"],
)
def test_room_with_known_aspect_needs_no_check(room, images, summary):
    with run_test_server(room) as server, (client := Client(server.url)).source() as source:
        assert score_frames(source, create_frames(images)).hc.size_mm == EXPECTED_HC_MM
        status = client.status().scale
    assert summary in status.summary
    assert status.warning is None


@pytest.mark.parametrize(("stretch", "problem"), [(1.0, None), (4 / 3, "unknown_aspect")])
def test_stored_check_without_method_is_discarded_only_with_a_stretch(tmp_path, stretch, problem):
    path = tmp_path / f"rooms/room-default-{hashlib.sha256(b'default').hexdigest()[:8]}.json"
    path.parent.mkdir()
    stored = json.dumps({"screen": [800, 600], "stretch": stretch, "checked": True, "ruler": None})
    path.write_text(stored)
    with (
        run_test_server(data=tmp_path) as server,
        (client := Client(server.url)).source() as source,
    ):
        assert score_frames(source, create_frames(make_images()[:2])).scale_problem == problem
        warning = client.status().scale.warning
    assert ("stretch of 1.33 came from a typed HC" in warning) if problem else warning is None
    assert path.read_text() == stored


@pytest.mark.slow
@pytest.mark.parametrize(
    ("room", "stretch", "lettering", "problem"),
    [
        ({}, 1.25, False, "unknown_aspect"),
        ({"calibration": {"screen": (900, 600), "checked": True}}, 1.125, True, "conflict"),
        ({}, 4 / 3, True, None),
    ],
)
def test_recording_keeps_its_rooms_verdict(models, tmp_path, room, stretch, lettering, problem):
    with run_test_server(room, recordings=tmp_path) as server:
        (client := Client(server.url)).new_scan(record=True)
        with client.source() as source:
            live = score_frames(source, create_frames(make_images(stretch, lettering=lettering)))
        client.end_scan()
    (metadata_path,) = tmp_path.rglob("clip.json")
    with open_clip(metadata_path.parent) as clip:
        recorded = [score for score in score_clip(clip, models) if isinstance(score, Score)][-1]
    assert live.scale_problem == recorded.scale_problem == problem
    assert recorded.hc.size_mm == (None if problem else EXPECTED_HC_MM)


def test_source_pixel_aspect_overrides_the_rooms():
    with (
        run_test_server({"pixel_aspect": 0.8}) as server,
        Client(server.url).source(Setup(pixel_aspect=1)) as source,
    ):
        assert score_frames(source, create_frames(make_images()[:2])).hc.size_mm == EXPECTED_HC_MM


def test_capture_sends_the_ruler_and_the_lettering(tmp_path):
    stop_event = threading.Event()
    device = write_video(tmp_path / "a.mkv", make_images(4 / 3, lettering=True))
    with run_test_server() as server, Grabber(str(device), CaptureMode()) as grabber:
        arguments = (grabber, Client(server.url), stop_event)
        thread = threading.Thread(target=stream_grabber, args=arguments)
        thread.start()
        with Client(server.url).viewer() as viewer:
            score = next(message for message in viewer if isinstance(message, Score))
        stop_event.set()
        thread.join()
    assert (score.scale.source, score.hc.size_mm) == ("ruler", EXPECTED_HC_MM)
