"""A room's scan over HTTP: verdicts, snapshots, discarding and the end."""

import re

import pytest

from fake_scanner import FakeScanner
from sonoskill import Client
from sonoskill.clips import Setup
from sonoskill.images import decode_image
from support import create_cine_scroll, freeze_last_image, render_search

FROZEN_ON_PLANE = freeze_last_image(render_search(0.0))


def send_frames(source, frames):
    for frame in frames:
        source.score(frame)


def test_record_frozen_attempt_follows_cine_scroll(server, http):
    client, frames = Client(server.url, room="cine"), create_cine_scroll()
    with client.source() as source:
        send_frames(source, frames[:80])
        (before,) = client.record().attempts
        jpeg = http.get("/v1/rooms/cine/scan/attempts/0/chosen.jpg").content
        send_frames(source, frames[80:])
        (after,) = client.record().attempts
        assert http.get("/v1/rooms/cine/scan/attempts/0/chosen.jpg").content != jpeg
        assert source.finish() == client.record().attempts == [after]
    assert (before.chosen.positive, after.chosen.positive) == (False, True)
    best = http.get("/v1/rooms/cine/scan/attempts/0/best.jpg")
    assert (decode_image(best.content).shape, best.headers["cache-control"]) == (
        (360, 480, 3),
        "no-store",
    )
    client.new_scan()
    assert http.get("/v1/rooms/cine/scan/attempts/0/best.jpg").status_code == 404


def test_discard_one_twin_frees_other_measurement(server, http):
    client = Client(server.url, room="twins")
    for mm_per_px in (0.2, 0.23):
        with client.source(Setup(mm_per_px=mm_per_px)) as source:
            send_frames(source, FROZEN_ON_PLANE)
            source.finish()
    assert client.record().biometry.disagreeing == ["hc"]
    http.patch("/v1/rooms/twins/scan/attempts/0", json={"discarded": True}).raise_for_status()
    record = client.record()
    size_mm = record.attempts[1].measurement.size_mm
    assert record.biometry.sizes_mm["hc"].value == pytest.approx(size_mm, abs=0.06)


def test_end_scan_adds_open_attempt_and_nothing_later(server):
    client = Client(server.url, room="ended")
    with client.source() as source:
        send_frames(source, FROZEN_ON_PLANE[:20])
        assert client.end_scan().scan.ended
        send_frames(source, FROZEN_ON_PLANE)
        source.finish()
    assert (len(client.record().attempts), client.record().frame_count) == (1, 20)


@pytest.mark.parametrize(
    "path", ["/", "/docs", "/v1/rooms/default/scan/summary", "/v1/history/report?operator=a"]
)
def test_page_any_route_names_no_outside_host(http, path):
    page = http.get(path).raise_for_status()
    assert "default-src 'self'" in page.headers["content-security-policy"]
    assert not re.search(r"""(src|href)=["']?(https?:)?//""", page.text)
    assert path != "/docs" or "POST /v1/score" in page.text


@pytest.mark.parametrize("task", [None, "hc"])
def test_discard_frozen_attempt_survives_live_frames_and_end_scan(server, http, task):
    images = render_search(0.0)
    with FakeScanner(server, Setup(task=task, mm_per_px=0.2), room=f"discard-{task}") as scanner:
        scanner.show_images(images[:18])
        scanner.freeze_image(images[17])
        url = f"/v1/rooms/discard-{task}/scan/attempts/0"
        http.patch(url, json={"discarded": True}).raise_for_status()
        scanner.show_images(images[18:])
        scanner.client.end_scan()
        record = scanner.client.record()
    assert [attempt.discarded for attempt in record.attempts] == [True]
    assert record.biometry.sizes_mm == {}
