"""Incremental writing of a clip directory."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.clips import sensors
from sonoskill.clips.metadata import ClipMetadata
from sonoskill.frames import FRAME_RATE_HZ

_TIME_BASE = Fraction(1, 90_000)
_TICKS_PER_MS = 90


class ClipWriter:
    """A writer of frames shaped like `first_frame` into `output_directory`, which must not exist.

    A `lossless` clip is flushed every 100 ms, so a crash loses only the last few frames. A lossy
    clip is far smaller, and is readable only after `close`.
    """

    def __init__(
        self,
        output_directory: Path,
        metadata: ClipMetadata,
        first_frame: ImageArray,
        *,
        lossless: bool,
    ) -> None:
        output_directory.mkdir(parents=True)
        metadata.write(output_directory)
        self._sensors_path = output_directory / sensors.FILE_NAME
        self._pixel_format = "gray" if first_frame.ndim == 2 else "bgr24"
        self._last_tick = -_TICKS_PER_MS
        if lossless:
            options = {"cluster_time_limit": "100", "flush_packets": "1"}
            self._container = av.open(
                output_directory.absolute() / "video.mkv", "w", options=options
            )
            # FFV1 is half the size, but takes more than a frame's time for 1080p in colour.
            encoder_options = {
                "qp": "0",
                "preset": "ultrafast",
                "tune": "zerolatency",
                "g": "1",
                "threads": "1",
            }
            stream = self._container.add_stream(
                "libx264rgb", FRAME_RATE_HZ, options=encoder_options
            )
            assert isinstance(stream, av.VideoStream)
            stream.codec_context.pix_fmt = "bgr24"
        else:
            self._container = av.open(output_directory.absolute() / "video.mp4", "w")
            encoder_options = {"crf": "17", "preset": "ultrafast", "threads": "1"}
            stream = self._container.add_stream("h264", FRAME_RATE_HZ, options=encoder_options)
            if first_frame.shape[0] % 2 or first_frame.shape[1] % 2:
                stream.codec_context.pix_fmt = "yuv444p"  # 4:2:0 needs even dimensions.
        stream.codec_context.height, stream.codec_context.width = first_frame.shape[:2]
        stream.time_base = stream.codec_context.time_base = _TIME_BASE
        self._stream = stream

    def add_frame(self, time_s: float, pixels: ImageArray) -> None:
        """Append `pixels` at `time_s`, in seconds from the first frame."""
        frame = av.VideoFrame.from_ndarray(pixels, format=self._pixel_format)
        # Matroska timestamps are milliseconds, and must be unique.
        self._last_tick = max(round(time_s / _TIME_BASE), self._last_tick + _TICKS_PER_MS)
        frame.pts, frame.time_base = self._last_tick, _TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def add_motion(self, rows: FloatArray) -> None:
        """Append (n, 4) rows of time and angular velocity."""
        if len(rows):
            with self._sensors_path.open("a", encoding="utf-8") as file:
                file.write((sensors.HEADER if file.tell() == 0 else "") + sensors.format_rows(rows))

    def close(self) -> None:
        """Flush the encoder, and close the video file."""
        with self._container:
            self._container.mux(self._stream.encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
