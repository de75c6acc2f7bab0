"""A frame from before a new scan is never shown, measured or recorded after it."""

import json

import cv2
import numpy as np
import pytest
from websockets.sync.client import connect

from fake_scanner import FakeScanner
from sonoskill import open_clip
from sonoskill.clips import find_clips
from sonoskill_models.simulation.screens import draw_patient_form, embed_in_screen
from support import add_speckle_noise, render_section, run_test_server, wait_until, zoom_image

PREVIOUS_PATIENT_FRAMES = [add_speckle_noise(render_section(), seed) for seed in range(12)]
NEXT_PATIENT_FRAMES = [add_speckle_noise(render_section("ac"), seed) for seed in range(12)]
FROZEN_FRAME = PREVIOUS_PATIENT_FRAMES[-1]
CINE_SCROLL = PREVIOUS_PATIENT_FRAMES[::-1]
FORM = draw_patient_form(1, (480, 360))
OCCLUDED_FRAME = cv2.rectangle(FROZEN_FRAME.copy(), (20, 230), (330, 350), 200, cv2.FILLED)


@pytest.fixture
def scanner(server, request):
    with FakeScanner(
        server, room=request.node.originalname[:50] + str(id(request))[-8:]
    ) as scanner:
        yield scanner


def freeze_previous_patient(scanner, frames=PREVIOUS_PATIENT_FRAMES):
    scanner.show_images(frames)
    assert scanner.freeze_image(frames[-1])[-1].state == "frozen"


def assert_hidden(scores):
    assert [(score.state, score.hc.in_view) for score in scores] == [("no_signal", False)] * len(
        scores
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([FROZEN_FRAME] * 20, [FROZEN_FRAME] * 20),
        ([FROZEN_FRAME] * 5, CINE_SCROLL),
        (
            [FROZEN_FRAME] * 20,
            [zoom_image(FROZEN_FRAME, 1.2)] * 6 + [FROZEN_FRAME // 2] * 6 + CINE_SCROLL,
        ),
        ([FROZEN_FRAME] * 20 + [FORM] * 5, [FORM] * 5 + [OCCLUDED_FRAME] * 5 + [FROZEN_FRAME] * 5),
        ([FORM] * 5, [FORM] * 5 + [FROZEN_FRAME] * 5 + CINE_SCROLL),
    ],
    ids=["frozen", "just frozen", "adjusted", "after the form", "frozen by the form"],
)
def test_new_scan_previous_patient_on_screen_is_not_shown_or_recorded(tmp_path, before, after):
    with run_test_server(recordings=tmp_path) as server, FakeScanner(server) as scanner:
        scanner.show_images(PREVIOUS_PATIENT_FRAMES + before)
        scanner.client.new_scan(subject="next", record=True)
        url = f"{server.url.replace('http', 'ws')}/v1/rooms/default/scores?preview=true"
        with connect(url, proxy=None, max_queue=None) as viewer:
            assert_hidden(scanner.show_images(after))
            (first_score,) = scanner.show_images(NEXT_PATIENT_FRAMES[:1])
            while not isinstance(message := viewer.recv(20), bytes):
                assert json.loads(message)["type"] != "attempt"
            assert json.loads(viewer.recv(20))["frame"] == first_score.frame
        assert all(score.ac.in_view for score in scanner.show_images(NEXT_PATIENT_FRAMES[1:]))
        scanner.source.finish()
        assert [attempt.task for attempt in scanner.client.record().attempts] == ["ac"]
    (path,) = find_clips(tmp_path)
    with open_clip(path) as clip:
        stored_frames = np.array([frame.pixels for frame in clip.frames()])
    assert stored_frames.shape == np.shape(NEXT_PATIENT_FRAMES)
    assert np.mean(stored_frames == NEXT_PATIENT_FRAMES) > 0.99


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda scanner: scanner.client.end_scan(),
        lambda scanner: scanner.source.finish(),
        FakeScanner.reconnect,
        lambda scanner: (scanner.client.new_scan(), scanner.reconnect()),
    ],
    ids=["end scan", "end of video", "reconnection", "empty scan"],
)
def test_new_scan_after_interruption_hides_cine(scanner, interrupt):
    freeze_previous_patient(scanner)
    interrupt(scanner)
    scanner.client.new_scan(operator="next")
    assert_hidden(scanner.show_images(CINE_SCROLL[2:]))
    scanner.source.finish()
    assert scanner.client.record().attempts == []


@pytest.mark.parametrize("is_resized_first", [False, True])
@pytest.mark.parametrize("padding_px", [0, 285], ids=["stretched", "pillarboxed"])
def test_new_scan_with_new_video_mode_hides_cine(scanner, padding_px, is_resized_first):
    def resize_screen(screen):
        resized = cv2.resize(screen, (1920 - 2 * padding_px, 1080))
        return cv2.copyMakeBorder(resized, 0, 0, padding_px, padding_px, cv2.BORDER_CONSTANT)

    screens = [embed_in_screen(image, 1, (1280, 1024))[0] for image in PREVIOUS_PATIENT_FRAMES[:6]]
    freeze_previous_patient(scanner, screens)
    if is_resized_first:
        assert scanner.show_images([resize_screen(screens[-1])])[0].state == "frozen"
    scanner.client.new_scan()
    assert_hidden(scanner.show_images(map(resize_screen, screens[-2::-1])))
    next_screen = resize_screen(embed_in_screen(NEXT_PATIENT_FRAMES[0], 1, (1280, 1024))[0])
    assert scanner.show_images([next_screen])[0].state == "live"


def test_new_scan_scroll_back_past_its_start_hides_previous_patient(scanner):
    scanner.show_images(PREVIOUS_PATIENT_FRAMES)
    scanner.client.new_scan()
    freeze_previous_patient(scanner, NEXT_PATIENT_FRAMES)
    assert_hidden(scanner.show_images(CINE_SCROLL))
    assert scanner.show_images(NEXT_PATIENT_FRAMES[3:4])[0].state == "frozen"


@pytest.mark.parametrize("is_recorded", [(False, True), (True, False)])
def test_new_scan_monitor_with_grey_black_level_hides_cine(tmp_path, is_recorded):
    images = [render_section("ac"), *PREVIOUS_PATIENT_FRAMES]
    screens = [cv2.add(embed_in_screen(image, 1, (1280, 720))[0], 16) for image in images]
    with run_test_server(recordings=tmp_path) as server, FakeScanner(server) as scanner:
        scanner.client.new_scan(record=is_recorded[0])
        freeze_previous_patient(scanner, screens)
        scanner.client.new_scan(record=is_recorded[1])
        assert_hidden(scanner.show_images(screens[-1:] * 3 + screens[:5:-1]))


def test_idle_clear_hides_frozen_frame(server):
    with FakeScanner(server, room="idle") as scanner:
        freeze_previous_patient(scanner)
        scan_id = scanner.client.status().scan.id
        server.service.rooms["idle"].scan.last_live_time_s -= 601
        wait_until(lambda: scanner.client.status().scan.id != scan_id)
        assert_hidden(scanner.freeze_image(FROZEN_FRAME))


def test_new_scan_same_recording_played_again_is_scored(scanner):
    frames = PREVIOUS_PATIENT_FRAMES + [FROZEN_FRAME] * 20
    expected_states = [score.state for score in scanner.show_images(frames)]
    scanner.source.finish()
    scanner.client.new_scan()
    assert [score.state for score in scanner.show_images(frames)] == expected_states


@pytest.mark.parametrize("stride", [2, 5])
def test_new_scan_scroll_to_frames_that_were_dropped_hides_them(scanner, stride):
    sweep = [
        zoom_image(np.roll(FROZEN_FRAME, index, axis=1), 1 + index / 200) for index in range(21)
    ]
    scanner.show_images(sweep[::stride], interval_s=stride / 30)
    scanner.freeze_image(sweep[-1])
    scanner.client.new_scan()
    assert_hidden(scanner.show_images(sweep[::-1]))
    assert {score.state for score in scanner.show_images(NEXT_PATIENT_FRAMES)} == {"live"}
