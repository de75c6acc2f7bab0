import itertools
import logging
import re
import subprocess
import sys
import time

import cv2
import httpx2
import pytest

from sonoskill_clients import grabber as grabber_module
from sonoskill_clients.grabber import CaptureMode, Grabber
from support import render_section, run_test_server, wait_until

YUY2 = cv2.VideoWriter.fourcc(*"YUY2")


class FakeDirectShowCapture:
    """Reset the codec when the size or rate is set, and report the requested rate."""

    def __init__(self, _):
        self.properties = {cv2.CAP_PROP_FOURCC: YUY2}

    def isOpened(self):
        return True

    def set(self, name, value):
        self.properties |= {cv2.CAP_PROP_FOURCC: YUY2} | {name: value}

    def get(self, name):
        return self.properties[name]

    def read(self):
        time.sleep(0.2)
        return True, render_section(width=160)

    def release(self):
        pass


class FakeV4l2Capture(FakeDirectShowCapture):
    """Allow a large frame only if the codec is already set."""

    def set(self, name, value):
        is_limited = name == cv2.CAP_PROP_FRAME_WIDTH and self.get(cv2.CAP_PROP_FOURCC) == YUY2
        self.properties[name] = 640 if is_limited else value


@pytest.mark.parametrize("backend", [FakeDirectShowCapture, FakeV4l2Capture])
def test_grabber_any_backend_gets_requested_mode(backend, monkeypatch, caplog):
    monkeypatch.setattr(cv2, "VideoCapture", backend)
    with caplog.at_level(logging.INFO), Grabber("0", CaptureMode()):
        assert caplog.messages == ["grabbing 1920x1080 at 30 Hz, MJPG"]


@pytest.mark.slow
def test_grabber_slow_device_logs_measured_rate(monkeypatch, caplog):
    monkeypatch.setattr(cv2, "VideoCapture", FakeDirectShowCapture)
    with Grabber("0", CaptureMode()):
        wait_until(lambda: re.search("delivers [1-5] Hz, not 30", caplog.text))


INTERRUPTED = """
import os, signal, time, cv2
from unittest.mock import Mock
from sonoskill_clients.grabber import CaptureMode, Grabber

def read():
    for _ in range(3):
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.5)
    return False, None

cv2.VideoCapture = lambda _: Mock(read=read, get=lambda _: 0, release=lambda: print("released"))
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with Grabber("0", CaptureMode()):
        time.sleep(60)
except KeyboardInterrupt:
    print("left")
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C there")
def test_grabber_repeated_interrupts_still_release_device():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.split()) == (0, [b"released", b"left"])


class FakeFaultyCapture(FakeDirectShowCapture):
    """Raise on every second read, as V4L2 does for an empty buffer, or on all if unplugged."""

    is_unplugged = False
    read_counter = itertools.count()

    def read(self):
        if self.is_unplugged or next(self.read_counter) % 2:
            raise cv2.error("empty buffer")
        return super().read()


@pytest.mark.slow
def test_grabber_empty_buffer_continues_and_dead_device_degrades_health(monkeypatch, caplog):
    monkeypatch.setattr(cv2, "VideoCapture", FakeFaultyCapture)
    with Grabber("0", CaptureMode()) as grabber, run_test_server(grabber=grabber) as server:

        def get_health(expected_status):
            response = httpx2.get(f"{server.url}/healthz", trust_env=False)
            return response.status_code == expected_status and response.json()

        wait_until(lambda: server.service.rooms["default"].scan.record.frame_count > 3)
        assert "lost the grabber" not in caplog.text
        monkeypatch.setattr(FakeFaultyCapture, "is_unplugged", True)
        monkeypatch.setattr(grabber_module, "_FRAME_TIMEOUT_S", 0.5)
        assert "grabber" in wait_until(lambda: get_health(503))["problems"][0]
        monkeypatch.setattr(FakeFaultyCapture, "is_unplugged", False)
        assert wait_until(lambda: get_health(200))["status"] == "ready"
