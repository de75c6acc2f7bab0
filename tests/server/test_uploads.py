import errno
import io
import json
import socket
import tempfile
import zipfile
from contextlib import ExitStack
from urllib.parse import urlsplit

import cv2
import httpx2
import psutil
import pytest

from sonoskill.clips import open_clip
from sonoskill.errors import DiskFullError
from sonoskill.messages import ErrorMessage
from sonoskill_models.batch import record_clip, score_clip
from sonoskill_server.uploads import limits, routes
from support import render_section, run_test_server, wait_until, write_video

STILL = {"video": cv2.imencode(".png", render_section())[1].tobytes()}


@pytest.fixture
def files(head_clip):
    return {
        "video": (head_clip / "video.mp4").read_bytes(),
        "motion": (head_clip / "sensors.csv").read_bytes(),
    }


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "a.mp4"
    return {
        "video": write_video(
            path, [render_section(width=160)] * 9000, "mpeg4", "yuv420p"
        ).read_bytes()
    }


@pytest.fixture(autouse=True)
def empty_temporary_directory(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    wait_until(lambda: not any(scratch.iterdir()))


@pytest.mark.slow
def test_upload_whole_or_streamed_scores_like_file(http, files, models, head_clip):
    with open_clip(head_clip / "video.mp4", motion=head_clip / "sensors.csv") as clip:
        expected = [message.model_dump(mode="json") for message in score_clip(clip, models)]
        record = record_clip(clip, models).model_dump(mode="json")
    assert record["attempts"] == expected[-1:]
    assert http.post("/v1/score", files=files).json() == record | {"frames": expected[:-1]}
    streamed = http.post("/v1/score?stream=true", files=files)
    assert streamed.headers["x-frame-count"] == "180"
    assert [json.loads(line) for line in streamed.iter_lines()] == expected


@pytest.mark.parametrize(
    ("query", "upload", "expected_error"),
    [
        ("", {"video": b"junk"}, "not a video"),
        ("?stream=true", {"video": b""}, "empty"),
        ("", {"motion": b"x"}, "video"),
        ("", STILL | {"motion": b"a,b"}, "Gyroscope X"),
        ("?task=spine", STILL, "unknown task"),
        ("?task=", STILL, "task"),
        ("?mm_per_px=nan", STILL, "mm_per_px"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_upload_invalid_gets_json_error(http, query, upload, expected_error):
    response = http.post(f"/v1/score{query}", files=upload)
    assert (response.status_code, response.json()["type"]) == (422, "error")
    assert expected_error in response.json()["error"]


def test_upload_over_size_limit_responds_413():
    def generate_chunks():
        yield b'--b\r\nContent-Disposition: form-data; name="video"; filename="a"\r\n\r\n'
        yield from [bytes(2**16)] * 17

    with (
        run_test_server(max_upload_mb=1) as server,
        httpx2.Client(base_url=server.url, trust_env=False) as http,
    ):
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        response = http.post("/v1/score", files={"video": bytes(2**20)})
        assert (response.status_code, "1 MiB" in response.json()["error"]) == (413, True)
        assert http.post("/v1/score", content=generate_chunks(), headers=headers).status_code == 413


def start_upload(server):
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=20)
    connection.sendall(
        b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    )
    return connection


@pytest.mark.slow
def test_upload_too_many_frames_requires_streaming(http, files, monkeypatch):
    monkeypatch.setattr(routes, "MAX_BUFFERED_FRAME_COUNT", 179)
    response = http.post("/v1/score", files=files)
    assert (response.status_code, "stream=true" in response.json()["error"]) == (413, True)
    assert http.post("/v1/score?stream=true", files=files).text.count("\n") == 181


def test_upload_stalled_body_responds_408(server, monkeypatch):
    monkeypatch.setattr(limits, "CLIENT_TIMEOUT_S", 0.2)
    with start_upload(server) as connection:
        assert connection.recv(99).startswith(b"HTTP/1.1 408")


@pytest.mark.slow
def test_upload_stalled_reader_releases_worker(http, long_video, monkeypatch):
    monkeypatch.setattr(limits, "CLIENT_TIMEOUT_S", 1)
    with http.stream("POST", "/v1/score?stream=true&previews=true", files=long_video):
        assert http.post("/v1/score", files=STILL).json()["frames"][0]["hc"]["positive"]


def test_upload_over_count_limit_responds_429(http, server):
    with ExitStack() as stack:
        for _ in range(limits.MAX_UPLOAD_COUNT):
            stack.enter_context(start_upload(server))
        wait_until(lambda: http.post("/v1/score").status_code == 429)
    wait_until(lambda: http.post("/v1/score", files=STILL).is_success)


@pytest.mark.slow
def test_upload_client_disconnect_stops_worker(http, server, long_video):
    with http.stream("POST", "/v1/score?stream=true", files=long_video) as response:
        lines = response.iter_lines()
        assert json.loads(next(lines))["frame"] == 0
        worker = psutil.Process(server.service.uploads._worker.pid)
    wait_until(lambda: not worker.is_running())
    assert http.post("/v1/score", files=STILL).json()["frames"][0]["hc"]["positive"]


def test_openapi_upload_response_is_typed(http):
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["Score"]["additionalProperties"] == {"$ref": "#/components/schemas/TaskScore"}
    assert set(schemas["ScoredClip"]["properties"]) > {"attempts", "frames"}


def test_upload_zip_with_clip_json_merges_metadata(http):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("clip/head.png", STILL["video"])
        archive.writestr("clip/clip.json", '{"operator": "op-1", "subject": "s-1"}')
    upload = {"video": buffer.getvalue(), "clip_json": b'{"operator": "op-2"}'}
    record = http.post("/v1/score", files=upload).json()
    assert (record["operator"], record["subject"], record["frame_count"]) == ("op-2", "s-1", 1)


@pytest.mark.parametrize(
    "writer", ["tempfile.SpooledTemporaryFile.rollover", "tempfile.mkdtemp", "shutil.copyfileobj"]
)
def test_upload_full_temporary_directory_responds_507(http, monkeypatch, writer):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(writer, raise_disk_full)
        response = http.post("/v1/score", files={"video": bytes(2**20 + 1)})
    assert (response.status_code, response.json()["error"]) == (507, DiskFullError.MESSAGE)
    assert http.post("/v1/score", files=STILL).status_code == 200


def test_upload_worker_reports_full_disk_responds_507(http, monkeypatch):
    async def run_job(*_):
        yield ErrorMessage(error=DiskFullError.MESSAGE).model_dump_json().encode()

    monkeypatch.setattr("sonoskill_server.uploads.queue.UploadQueue.run_job", run_job)
    assert http.post("/v1/score", files=STILL).status_code == 507


def test_upload_rejected_file_keeps_worker_for_next_upload(http, server):
    http.post("/v1/score", files=STILL).raise_for_status()
    worker = server.service.uploads._worker
    assert http.post("/v1/score", files={"video": STILL["video"][:200]}).status_code == 422
    assert http.post("/v1/score", files=STILL).json()["frame_count"] == 1
    assert server.service.uploads._worker is worker
