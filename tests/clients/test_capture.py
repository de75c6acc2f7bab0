import logging
import threading
from types import SimpleNamespace
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

from sonoskill import Client, Frame, open_clip, record_clip
from sonoskill.errors import InputError
from sonoskill.messages import Score
from sonoskill_clients.capture import stream_grabber
from sonoskill_clients.grabber import CaptureMode, Grabber
from support import create_video, render_section, run_test_server, wait_until, write_video


@pytest.fixture
def device(tmp_path):
    """Half a second of video. At its end it is like a grabber that was unplugged."""
    return write_video(
        tmp_path / "a.mkv", [frame.pixels for frame in create_video((render_section(), 15))]
    )


def test_grabber_video_file_reports_mode_and_retains_newest_frame(device, caplog):
    with caplog.at_level(logging.INFO), Grabber(str(device), CaptureMode()) as grabber:
        wait_until(lambda: "lost the grabber" in caplog.text)
        assert grabber.pop_frame(1).number >= 14
    assert "grabbing 480x360" in caplog.text
    assert "asked for 1920x1080 at 30 Hz" in caplog.text


def test_grabber_missing_device_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot open device"):
        Grabber(str(tmp_path / "video9"), CaptureMode())


@pytest.mark.slow
def test_capture_lost_grabber_and_service_resumes(device):
    def wait_for_score_after(server, number):
        with Client(server.url).viewer() as viewer:
            return next(m for m in viewer if isinstance(m, Score) and m.frame > number)

    stop = threading.Event()
    with Grabber(str(device), CaptureMode()) as grabber:
        try:
            with run_test_server() as server:
                thread = threading.Thread(
                    target=stream_grabber, args=(grabber, Client(server.url), stop)
                )
                thread.start()
                last = wait_for_score_after(server, 15)
            with run_test_server(port=urlsplit(server.url).port) as server:
                assert wait_for_score_after(server, last.frame).hc.positive
        finally:
            stop.set()
            thread.join()


@pytest.mark.slow
def test_capture_crop_size_change_gives_one_attempt_live_and_recorded(tmp_path, models):
    screens = []
    for frame in create_video((render_section(), 24)):
        screen = np.zeros((600, 800), np.uint8)
        pixels = frame.pixels if frame.number < 12 else cv2.resize(frame.pixels, (760, 570))
        screen[-len(pixels) :, -pixels.shape[1] :] = pixels
        screen[: 200 if frame.number < 12 else 20] = 120
        screens.append(Frame(frame.number, frame.time_s, screen))
    frames, stop_event = iter(screens), threading.Event()
    grabber = SimpleNamespace(pop_frame=lambda _: next(frames, None) or stop_event.set())
    with run_test_server(recordings=tmp_path) as server:
        client = Client(server.url)
        client.new_scan(record=True)
        with client.viewer() as messages:
            stream_grabber(grabber, client, stop_event)
            scores = (message for message in messages if isinstance(message, Score))
            assert len({next(scores).crop for _ in screens}) > 1
        assert [attempt.frames for attempt in client.record().attempts] == [24]
    with open_clip(next(path for path in tmp_path.iterdir() if path.is_dir())) as scan:
        assert [attempt.frames for attempt in record_clip(scan, models).attempts] == [24]
