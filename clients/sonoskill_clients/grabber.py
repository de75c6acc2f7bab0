"""A frame grabber, read continuously so that its newest frame is always available."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.errors import InputError
from sonoskill.frames import FRAME_RATE_HZ, Frame

_RETRY_INTERVAL_S = 1.0
_RELEASE_TIMEOUT_S = 15.0
"""A dead device blocks a read for ten seconds."""
_FRAME_TIMEOUT_S = 3.0
_MAX_READ_ERROR_COUNT = 30
_RATE_WINDOW_S = 3.0
_MIN_RATE_FRACTION = 0.8
_PROBED_DEVICE_COUNT = 10

log = logging.getLogger(__name__)


class CaptureMode(NamedTuple):
    width: int = 1920
    height: int = 1080
    rate_hz: float = FRAME_RATE_HZ
    codec: str = "MJPG"
    """Cheap grabbers manage 30 Hz at 1080p only in MJPG. Good ones can also send YUYV."""

    def __str__(self) -> str:
        return f"{self.width}x{self.height} at {self.rate_hz:g} Hz, {self.codec}"


DEFAULT_MODE = CaptureMode()


def list_devices() -> dict[int, str]:
    """Return a description of each device that opens, by its number."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    descriptions = {}
    for number in range(_PROBED_DEVICE_COUNT):
        video = cv2.VideoCapture(number)
        if video.isOpened():
            name = Path(f"/sys/class/video4linux/video{number}/name")
            label = name.read_text().strip() if name.exists() else video.getBackendName()
            descriptions[number] = f"{label} ({_read_mode(video)})"
        video.release()
    return descriptions


class Grabber:
    """Read `device` on a dedicated thread, because frames become stale in OpenCV's queue.

    `device` is a number or a path. A video file simulates a grabber, at its own rate.
    Raise `InputError` if it cannot be opened.
    """

    def __init__(self, device: str, mode: CaptureMode) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        if len(mode.codec.encode()) != 4:
            raise InputError(f"a codec is four letters, such as MJPG or YUYV: got '{mode.codec}'")
        self._device, self._mode = device, mode._replace(codec=mode.codec.upper())
        self.mode = mode
        """The mode that the device reports."""
        self._frame_callback: Callable[[Frame], object] | None = None
        self._last_frame_time_s = time.monotonic()
        video = self._open_device()
        if video is None:
            raise InputError(f"cannot open device {device}: `sonoskill capture` lists the devices")
        self._newest_frame: Frame | None = None
        self._frame_condition = threading.Condition()
        self._stop_event = threading.Event()
        self._release_event = threading.Event()
        threading.Thread(target=self._run_thread, args=[video], daemon=True).start()

    @property
    def problem(self) -> str | None:
        """A message if the device has stopped delivering frames."""
        idle_s = time.monotonic() - self._last_frame_time_s
        is_idle = idle_s > _FRAME_TIMEOUT_S
        return f"the grabber has delivered no frame for {idle_s:.0f} s" if is_idle else None

    def set_frame_callback(self, callback: Callable[[Frame], object] | None) -> None:
        """Call `callback` with each frame, on the reading thread."""
        self._frame_callback = callback

    def pop_frame(self, timeout_s: float) -> Frame | None:
        """Remove and return the newest frame, or None if none arrives within `timeout_s`."""
        with self._frame_condition:
            self._frame_condition.wait_for(lambda: self._newest_frame, timeout_s)
            frame, self._newest_frame = self._newest_frame, None
        return frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Wait through any Ctrl-C: the process aborts if it ends with a thread inside OpenCV."""
        deadline_s = time.monotonic() + _RELEASE_TIMEOUT_S
        while not self._release_event.is_set() and time.monotonic() < deadline_s:
            with suppress(KeyboardInterrupt):
                self._stop_event.set()
                self._release_event.wait(_RETRY_INTERVAL_S)

    def _open_device(self) -> cv2.VideoCapture | None:
        if self._device.isdecimal():
            video = cv2.VideoCapture(int(self._device))
        elif Path(self._device).exists():
            video = cv2.VideoCapture(str(Path(self._device).absolute()))
        else:
            return None
        if not video.isOpened():
            return None
        # V4L2 offers sizes and rates by codec. DirectShow resets the codec when either is set.
        codec = int.from_bytes(self._mode.codec.encode(), "little")
        video.set(cv2.CAP_PROP_FOURCC, codec)
        video.set(cv2.CAP_PROP_FRAME_WIDTH, self._mode.width)
        video.set(cv2.CAP_PROP_FRAME_HEIGHT, self._mode.height)
        video.set(cv2.CAP_PROP_FPS, self._mode.rate_hz)
        video.set(cv2.CAP_PROP_FOURCC, codec)
        self.mode = actual_mode = _read_mode(video)
        log.info(
            "grabbing %s%s", actual_mode, f" (asked for {self._mode})" * (actual_mode != self._mode)
        )
        return video

    def _run_thread(self, video: cv2.VideoCapture) -> None:
        try:
            self._read_frames(video)
        finally:
            self._release_event.set()

    def _read_frames(self, video: cv2.VideoCapture | None) -> None:
        number, next_frame_time_s, rate_monitor = 0, 0.0, _FrameRateMonitor(self._mode.rate_hz)
        is_file = Path(self._device).is_file()
        while not self._stop_event.is_set():
            pixels = _read_pixels(video) if video else None
            if video is None or pixels is None:
                if video:
                    log.warning("lost the grabber: waiting for it to return")
                    video.release()
                video = None if self._stop_event.wait(_RETRY_INTERVAL_S) else self._open_device()
                rate_monitor = _FrameRateMonitor(self._mode.rate_hz)
                continue
            with self._frame_condition:
                self._newest_frame = frame = Frame(number, time.monotonic(), pixels)
                self._frame_condition.notify()
            self._last_frame_time_s = frame.time_s
            if callback := self._frame_callback:
                callback(frame)
            rate_monitor.add_frame(frame.time_s)
            number += 1
            # Before the next read, whose decoding would compete with this frame's scoring.
            if is_file:
                period_s = 1 / (video.get(cv2.CAP_PROP_FPS) or FRAME_RATE_HZ)
                next_frame_time_s = max(
                    (next_frame_time_s or frame.time_s) + period_s, time.monotonic()
                )
                self._stop_event.wait(next_frame_time_s - time.monotonic())
        if video:
            video.release()


class _FrameRateMonitor:
    """Measure the rate of a device's first frames, because DirectShow reports the requested one."""

    def __init__(self, requested_rate_hz: float) -> None:
        self._requested_rate_hz = requested_rate_hz
        self._times_s: list[float] = []
        self._has_reported = False

    def add_frame(self, time_s: float) -> None:
        """Record a frame that arrived at `time_s`, and log the rate once the window is full."""
        if self._has_reported:
            return
        self._times_s.append(time_s)
        if (span_s := time_s - self._times_s[0]) < _RATE_WINDOW_S:
            return
        self._has_reported = True
        rate_hz = (len(self._times_s) - 1) / span_s
        if rate_hz >= _MIN_RATE_FRACTION * self._requested_rate_hz:
            log.info("the grabber delivers %.0f Hz", rate_hz)
        else:
            log.warning(
                "the grabber delivers %.0f Hz, not %g: try another codec, size or USB port",
                rate_hz,
                self._requested_rate_hz,
            )


def _read_pixels(video: cv2.VideoCapture) -> ImageArray | None:
    """Return the next frame's pixels, or None if the device is lost. Skip undecodable buffers."""
    for _ in range(_MAX_READ_ERROR_COUNT):
        with suppress(cv2.error):  # V4L2 raises it for an empty MJPEG buffer.
            has_frame, pixels = video.read()
            return np.asarray(pixels) if has_frame else None
    return None


def _read_mode(video: cv2.VideoCapture) -> CaptureMode:
    codec = (int(video.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
    return CaptureMode(
        int(video.get(cv2.CAP_PROP_FRAME_WIDTH)),
        int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        round(video.get(cv2.CAP_PROP_FPS), 2),
        codec.decode("ascii", "replace").strip("\0"),
    )
