"""Whatever is sent over HTTP, the response is a result or a JSON error."""

import json
from urllib.parse import quote

import cv2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import render_section, write_video

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=120)
bodies = st.dictionaries(st.sampled_from(["operator", "subject", "record", "x"]), scalars).map(
    lambda fields: json.dumps(fields).encode()
)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory, image = tmp_path_factory.mktemp("fuzz"), render_section(width=160)
    videos = [
        write_video(directory / name, [image] * 2, "mpeg4", "yuv420p")
        for name in ("a.mp4", "a.mkv", "a.avi")
    ]
    images = [
        cv2.imencode(suffix, image)[1].tobytes() for suffix in (".png", ".jpg", ".tiff", ".bmp")
    ]
    return [path.read_bytes() for path in videos] + images


def is_result_or_json_error(response):
    return response.is_success or (response.is_client_error and response.json()["error"])


@given(st.text("a1 ._%é\0", min_size=1, max_size=70), bodies | st.binary(max_size=20))
def test_new_scan_any_body_gets_result_or_json_error(http, room, body):
    url = f"/v1/rooms/{quote(room)}/scan"
    assert is_result_or_json_error(
        http.post(url, content=body, headers={"Content-Type": "application/json"})
    )


@pytest.mark.slow
@settings(max_examples=100)
@given(st.integers(0, 6), st.integers(-900, 900), st.binary(min_size=1, max_size=6))
def test_upload_damaged_file_gets_result_or_json_error(http, samples, sample, offset, corruption):
    file = samples[sample]
    response = http.post(
        "/v1/score", files={"video": file[:offset] + corruption + file[offset:][len(corruption) :]}
    )
    assert is_result_or_json_error(response)
    assert "crashed" not in response.text
