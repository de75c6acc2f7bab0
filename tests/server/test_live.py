import json
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.sync.client import connect

from fake_scanner import FakeScanner
from sonoskill import Client
from sonoskill.clips import ClipMetadata, Setup, open_clip
from sonoskill.clips.metadata import SimulationGroundTruth
from sonoskill.errors import InputError
from sonoskill.frames import Frame, pack_frame, unpack_frame
from sonoskill.framing import Framing
from sonoskill.messages import Attempt, Score
from sonoskill_clients.replay import replay_frames
from sonoskill_models.batch import score_clip
from sonoskill_models.scoring.task_model import TaskModel
from support import create_video, render_section, run_test_server, wait_until, zoom_image

FRAMES = create_video((render_section(), 20))


def open_socket(server, path, **options):
    return connect(f"{server.url.replace('http', 'ws')}/v1/rooms/{path}", proxy=None, **options)


def receive_message(socket, kind):
    while (message := json.loads(socket.recv(20)))["type"] != kind:
        pass
    return message


@pytest.mark.slow
def test_replay_simulated_clip_scores_like_file(server, models, head_clip):
    client = Client(server.url)
    with open_clip(head_clip) as clip, client.source(clip.info) as source:
        live = list(
            replay_frames(
                clip.frames(), clip.motion, source, ("127.0.0.1", client.status().osc_port)
            )
        )
        (attempt,) = source.finish()
        *stored, stored_attempt = score_clip(clip, models)
    assert [s.hc.probability for s in live] == [s.hc.probability for s in stored]
    assert sum(score.motion for score in live) > 170
    for one, other in zip(live, stored, strict=True):
        assert one.hc.skill.model_dump() == pytest.approx(other.hc.skill.model_dump(), abs=0.02)
    assert attempt.measurement == stored_attempt.measurement


def test_viewer_two_rooms_gets_only_own_messages(server):
    head, abdomen = (Client(server.url, room=name) for name in ("head", "abdomen"))
    with head.viewer() as first, head.viewer() as second, abdomen.source() as other:
        with head.source() as source:
            for frame in FRAMES:
                other.score(Frame(99, frame.time_s, render_section("ac")))
                source.score(frame)
        for viewer in (first, second):
            numbers = []
            while not isinstance(message := next(viewer), Attempt):
                numbers += [message.frame] if isinstance(message, Score) else []
            assert (numbers, message.task, message.reached) == (list(range(20)), "hc", True)


def test_viewer_with_previews_gets_each_before_its_score(server):
    with (
        open_socket(server, "p/scores?preview=true") as viewer,
        Client(server.url, room="p").source() as source,
    ):
        source.score(FRAMES[7])
        while isinstance(message := viewer.recv(20), str):
            assert json.loads(message)["type"] == "status"
        preview, score = unpack_frame(message), json.loads(viewer.recv(20))
    assert (preview.number, preview.pixels.shape, score["frame"]) == (7, (360, 480), 7)


def test_source_invalid_message_gets_error_and_stays_open(server):
    undecodable = struct.pack("<QdHHI", 3, 0, 64, 48, 1) + b"junk"
    with open_socket(server, "invalid/frames") as source:
        for invalid, expected_error in [
            (b"", "header"),
            ("hello", "binary"),
            (undecodable, "decode"),
        ]:
            source.send(invalid)
            assert expected_error in json.loads(source.recv(20))["error"]
        source.send(pack_frame(FRAMES[0]))
        assert json.loads(source.recv(20))["hc"]["positive"]


def test_source_model_error_loses_one_frame(server, monkeypatch):
    with Client(server.url, room="fault").source() as source:
        with monkeypatch.context() as patch:
            patch.setattr(TaskModel, "predict_frame", lambda *_: 1 / 0)
            with pytest.raises(InputError, match="scoring failed"):
                source.score(FRAMES[0])
        assert source.score(FRAMES[1]).hc.positive


def test_source_flood_skips_to_newest_frame_and_counts_drops(server, monkeypatch):
    read = TaskModel.predict_frame
    monkeypatch.setattr(
        TaskModel, "predict_frame", lambda *arguments: time.sleep(0.02) or read(*arguments)
    )
    with open_socket(server, "flood/frames", max_queue=None) as source:
        for number in range(300):
            source.send(pack_frame(Frame(number, number / 30, FRAMES[number % 20].pixels)))
        scores = [receive_message(source, "score")]
        while scores[-1]["frame"] < 299:
            scores.append(receive_message(source, "score"))
    assert len(scores) + scores[-1]["dropped"] == 300
    assert scores[-1]["dropped"] > 0


def test_source_framing_scale_reaches_score(server):
    framings = [None, Framing(mm_per_px=0.2, scale_source="ruler"), Framing(), None]
    with Client(server.url, room="scaled").source(Setup(mm_per_px=0.3)) as source:
        scales = [
            source.score(replace(f, framing=framing)).scale
            for f, framing in zip(FRAMES, framings, strict=False)
        ]
    given_scale = (0.3, "given")
    assert [s and (s.mm_per_px, s.source) for s in scales] == [
        given_scale,
        (0.2, "ruler"),
        None,
        given_scale,
    ]


def test_room_record_lasts_until_next_scan(server, http):
    client = Client(server.url, room="kept")
    client.new_scan(operator="op-3", subject="MRN-1")
    with client.source(simulated=True) as source:
        for frame in FRAMES:
            source.score(frame)
        attempts = source.finish()
    record = client.record()
    assert (record.operator, len(record.subject), record.simulated) == ("op-3", 16, True)
    assert (record.attempts, record.frame_count) == (attempts, 20)
    assert http.get("/v1/rooms/kept/scan").json()["attempts"][0]["type"] == "attempt"
    assert {"default", "kept"} <= {room["room"] for room in http.get("/v1/rooms").json()}
    client.new_scan()
    assert client.record().attempts == []


def test_source_frames_after_end_start_next_video(server):
    end, frames = '{"type": "end"}', [pack_frame(frame) for frame in FRAMES]
    with open_socket(server, "ends/frames?task=hc", max_queue=None) as source:
        for message in [*frames[:4], end, *frames[4:8], end]:
            source.send(message)
        assert [receive_message(source, "attempt")["end"] for _ in range(2)] == [3 / 30, 7 / 30]


@pytest.mark.slow
def test_viewer_stalled_causes_no_dropped_frame(server):
    stalled = socket.create_connection(("127.0.0.1", urlsplit(server.url).port))
    stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    with (
        open_socket(server, "slow/scores?preview=true", sock=stalled, max_queue=1, close_timeout=0),
        open_socket(server, "slow/frames") as source,
    ):
        # Unlike `Source.score`, this sends on if a score is late, so a blocked room drops frames.
        for frame in create_video((render_section(), 250)):
            source.send(pack_frame(frame))
            with suppress(TimeoutError):
                score = json.loads(source.recv(timeout=5))
        (send_queue,) = server.service.rooms["slow"].viewers
        assert len(send_queue) < 30
    assert (score["frame"], score["dropped"]) == (249, 0)


def test_room_second_source_is_rejected_until_first_is_idle(server):
    client = Client(server.url, room="two")
    with client.source() as first:
        first.score(FRAMES[0])
        with client.source() as second, pytest.raises(InputError, match="already has a source"):
            second.score(FRAMES[0])
        assert first.score(FRAMES[1]).frame == 1
        server.service.rooms["two"].source._last_message_time_s -= 10
        with client.source() as third:
            assert third.score(FRAMES[2]).frame == 2


def test_source_immediate_reconnection_is_accepted(server):
    for frame in FRAMES[:10]:
        with open_socket(server, "again/frames") as source:
            source.send(pack_frame(frame))
            assert json.loads(source.recv(20))["type"] == "score"
            source.send(pack_frame(frame))


def test_new_scan_open_attempt_does_not_reach_viewers(server):
    client = Client(server.url, room="next")
    with client.viewer() as viewer, client.source() as source:
        for frame in FRAMES:
            source.score(frame)
        scan = client.new_scan(operator="op-2").scan
        assert source.score(Frame(20, 20 / 30, render_section())).hc.skill.pos is None
        before = []
        while getattr(message := next(viewer), "frame", None) != 20:
            before.append(message)
    assert not any(isinstance(message, Attempt) for message in before)
    assert before[-1].scan == scan


def test_room_idle_timeout_clears_scan():
    with run_test_server(idle_minutes=0.001) as server:
        client = Client(server.url)
        assert client.new_scan(operator="op-2").scan.operator == "op-2"
        wait_until(lambda: client.status().scan.operator is None)


def test_service_at_max_rooms_evicts_only_unused_room():
    with run_test_server(max_rooms=2) as server:
        with Client(server.url, room="a").source() as source:
            source.score(FRAMES[0])
            with pytest.raises(InputError, match="rooms are in use"):
                Client(server.url, room="b").new_scan()
        wait_until(lambda: not server.service.rooms["a"].source)
        assert Client(server.url, room="b").new_scan().room == "b"


@pytest.mark.parametrize("path", ["a%20b/frames", "ok/frames?mm_per_px=-1", "ok/frames?task=spine"])
def test_source_invalid_url_gets_error(server, path):
    with open_socket(server, path) as source:
        assert json.loads(source.recv(20))["type"] == "error"


def test_metrics_scored_frame_is_counted(http, server):
    with Client(server.url, room="counted").source() as source:
        source.score(FRAMES[0])
    assert http.get("/healthz").json()["device"] == "cpu"
    assert (
        'sonoskill_frames_total{outcome="scored",room="counted"} 1.0' in http.get("/metrics").text
    )


def test_service_requests_for_unknown_rooms_leave_open_scan():
    with (
        run_test_server(max_rooms=3) as server,
        httpx2.Client(base_url=server.url, trust_env=False) as http,
    ):
        scan_id = Client(server.url, room="open").new_scan(operator="op-1").scan.id
        for index in range(32):
            for path in ("", "/scan", "/scan/attempts/0/best.jpg"):
                http.get(f"/v1/rooms/unknown-{index}{path}")
        assert set(server.service.rooms) == {"default", "open"}
        for index in range(4):
            with Client(server.url, room=f"viewed-{index}").viewer() as messages:
                next(messages)
            wait_until(lambda: not any(room.viewers for room in server.service.rooms.values()))
        assert Client(server.url, room="open").status().scan.id == scan_id


def test_end_scan_with_backlog_returns_while_source_is_sending(server, monkeypatch):
    read = TaskModel.predict_frame
    monkeypatch.setattr(
        TaskModel, "predict_frame", lambda *arguments: time.sleep(0.04) or read(*arguments)
    )
    client, stop_event = Client(server.url, room="backlog"), threading.Event()

    def send_frames(source):
        for number in range(10**6):
            source.send(pack_frame(Frame(number, number / 30, FRAMES[number % 20].pixels)))
            if stop_event.wait(0.02):
                return

    with open_socket(server, "backlog/frames", max_queue=None) as source:
        thread = threading.Thread(target=send_frames, args=[source])
        thread.start()
        try:
            while not receive_message(source, "score")["dropped"]:
                pass
            assert client.end_scan().scan.ended
            assert not client.new_scan().scan.ended
        finally:
            stop_event.set()
            thread.join()


def test_fixed_scale_after_zoom_stays_expired_across_scans_and_connections(server):
    images = [frame.pixels for frame in FRAMES]
    with FakeScanner(server, Setup(mm_per_px=0.3), room="zoomed") as scanner:
        assert scanner.show_images(images[:3])[-1].scale.mm_per_px == 0.3
        assert scanner.show_images([zoom_image(images[3], 1.2)])[0].scale is None
        scanner.client.new_scan()
        assert scanner.show_images([zoom_image(images[4], 1.2)])[0].scale is None
        scanner.reconnect()
        assert scanner.show_images([zoom_image(images[5], 1.2)])[0].scale is None
    with FakeScanner(server, Setup(mm_per_px=0.25), room="zoomed") as scanner:
        assert scanner.show_images([zoom_image(images[6], 1.2)])[0].scale.mm_per_px == 0.25


def test_source_simulated_clip_metadata_marks_scan_simulated(server):
    client = Client(server.url, room="simulated")
    with client.source(ClipMetadata(simulated=SimulationGroundTruth())) as source:
        source.score(FRAMES[0])
        source.finish()
    assert client.record().simulated
