"""A name in the banner, on the tissue or on a form reaches no viewer, recording or report."""

import base64
import json
import re
import threading
from itertools import pairwise

import cv2
import httpx2
import numpy as np
import pytest
from websockets.sync.client import connect

from local_services import run_server_process
from sonoskill import Client
from sonoskill.clips import find_clips, open_clip
from sonoskill.frames import Frame, unpack_frame
from sonoskill.images import decode_image
from sonoskill_clients.capture import stream_grabber
from sonoskill_clients.grabber import CaptureMode, Grabber
from sonoskill_models.simulation.screens import (
    PATIENT_NAME,
    draw_patient_form,
    draw_text,
    embed_in_screen,
)
from support import (
    add_speckle_noise,
    contains_name,
    render_section,
    run_cli,
    run_test_server,
    wait_until,
    write_video,
)

SCAN = [embed_in_screen(add_speckle_noise(render_section(), number), 3)[0] for number in range(20)]
for screen in SCAN[8:]:
    draw_text(screen, PATIENT_NAME, 800, 420)
FORMS = [draw_patient_form(1), draw_patient_form(4, thumbnail=render_section())]
SCREENS = [np.zeros_like(SCAN[0]), *SCAN[:15], *FORMS, FORMS[1], *SCAN[15:]]


@pytest.fixture(scope="module")
def screen_video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("screens") / f"{PATIENT_NAME}.mkv", SCREENS)


def test_name_detector_finds_unredacted_name():
    assert all(map(contains_name, [*FORMS, SCAN[0], SCAN[8][300:500]]))


@pytest.mark.slow
def test_previews_and_recordings_contain_no_name(tmp_path):
    with run_test_server(recordings=tmp_path) as server, Client(server.url).source() as source:
        Client(server.url).new_scan(record=True)
        url = f"{server.url.replace('http', 'ws')}/v1/rooms/default/scores?preview=true"
        previews = []
        with connect(url, proxy=None, max_size=None) as viewer:
            for number, screen in enumerate(SCREENS):
                source.score(Frame(number, number / 30, screen))
                while isinstance(message := viewer.recv(20), bytes) or "crop" not in json.loads(
                    message
                ):
                    previews += [unpack_frame(message).pixels] if isinstance(message, bytes) else []
    (path,) = find_clips(tmp_path)
    with open_clip(path) as clip:
        stored = [frame.pixels for frame in clip.frames()]
    assert len(previews) == len(stored) == len(SCAN)
    assert not any(map(contains_name, previews + stored))


@pytest.mark.slow
def test_reports_contain_no_name(screen_video, tmp_path):
    cv2.imwrite(still := tmp_path / "still.png", SCAN[-1])
    page = run_cli("score", screen_video, still, "--format", "html").stdout
    images = re.findall('jpeg;base64,([^"]+)', page)
    assert [contains_name(decode_image(base64.b64decode(p))) for p in images] == [False, False]
    assert "DOE" not in re.sub('base64,[^"]+', "", page)


@pytest.mark.slow
def test_upload_previews_contain_no_name(screen_video, http):
    answer = http.post(
        "/v1/score?stream=true&previews=true", files={"video": screen_video.read_bytes()}
    )
    messages = [json.loads(line) for line in answer.iter_lines()]
    previews = [(one, after) for one, after in pairwise(messages) if one["type"] == "preview"]
    assert len(previews) == len(SCAN)
    for preview, score in previews:
        assert (score["type"], score["frame"]) == ("score", preview["frame"])
        pixels = decode_image(base64.b64decode(preview["jpeg"]))
        assert pixels.mean() > 20
        assert not contains_name(cv2.resize(pixels, score["crop"][2:]))


@pytest.mark.slow
def test_capture_redacts_before_sending(screen_video, server, monkeypatch):
    sent, stop = [], threading.Event()
    monkeypatch.setattr(
        "sonoskill_clients.client.Source.score", lambda _, frame, **__: sent.append(frame)
    )
    with Grabber(str(screen_video), CaptureMode()) as grabber:
        thread = threading.Thread(target=stream_grabber, args=(grabber, Client(server.url), stop))
        thread.start()
        wait_until(lambda: any(frame.number % len(SCREENS) > 19 for frame in sent[:]))
        stop.set()
        thread.join()
    assert any(frame.pixels.any() for frame in sent)
    assert not any(contains_name(frame.pixels) for frame in sent)


@pytest.mark.slow
def test_logs_and_metrics_hold_no_name_or_token(capfd):
    token = "DOE-secret"
    with (
        run_server_process("--token", token) as (url, _),
        httpx2.Client(base_url=url, params={"token": token}, trust_env=False) as http,
    ):
        with Client(url, token=token).source() as source:
            Client(url, token=token).new_scan(operator=PATIENT_NAME, subject=PATIENT_NAME)
            source.score(Frame(0, 0, SCAN[0]))
        assert http.get("/v1/rooms/default", params={"token": "DOE-wrong"}).status_code == 401
        assert (
            http.post(
                "/v1/score", files={"video": (PATIENT_NAME, PATIENT_NAME.encode())}, timeout=120
            ).status_code
            == 422
        )
        metrics = http.get("/metrics").raise_for_status().text
    output = "".join(capfd.readouterr())
    assert "sonoskill is ready" in output  # The service's standard output is there too.
    assert "DOE" not in output + metrics
