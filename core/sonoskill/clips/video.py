"""The reader for video files: MP4, MOV, AVI, MKV, WebM, WMV, MPEG-TS, MPG, FLV and GIF."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from sonoskill.clips.containers import is_finalised_avi, scan_mp4_fragments
from sonoskill.clips.frame_source import FrameSource, TimedImage, is_non_square
from sonoskill.clips.video_pixels import DecodedFrame, convert_frames
from sonoskill.errors import InputError
from sonoskill.frames import FRAME_RATE_HZ
from sonoskill.images import MAX_SIDE_PX, check_size

# FFmpeg also reads playlists, which would let an upload reference other files and hosts.
_DEMUXER_OPTIONS = {
    "format_whitelist": "mov,mp4,avi,matroska,webm,asf,mpegts,mpeg,mpegvideo,h264,hevc,flv,gif",
    "protocol_whitelist": "file",
}
_BROADCAST_FORMATS = ("mpegts", "mpeg")
"""These can be cut and concatenated at any offset, and declare no duration."""
_MATROSKA_SIGNATURE, _ASF_SIGNATURE = b"\x1a\x45\xdf\xa3", b"\x30\x26\xb2\x75\x8e\x66\xcf\x11"
_SIGNATURES = (_MATROSKA_SIGNATURE, _ASF_SIGNATURE, b"\0\0\1\xba", b"\0\0\1\xb3", b"FLV\1")
_DURATION_TOLERANCE_S = 0.25
_MAX_BACKWARD_STEP_S = 0.5
"""A timestamp that steps further back starts a concatenated segment."""

log = logging.getLogger(__name__)


def is_video(header: bytes) -> bool:
    """Return whether `header`, a file's first 1,024 bytes, has a video container's signature."""
    return (
        header[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
        or header[8:12] == b"AVI "
        or header.startswith(_SIGNATURES)
        # Each MPEG-TS packet starts with G. M2TS prefixes each with a four-byte timestamp.
        or b"GGGGG" in (header[::188][:5], header[4::192][:5])
    )


def is_gif(header: bytes) -> bool:
    """Return whether `header`, a file's first bytes, has the GIF signature."""
    return header.startswith((b"GIF87a", b"GIF89a"))


def open_video(path: Path) -> FrameSource:
    """Open the video at `path`. Raises `InputError` if it has no decodable video stream."""
    with _open_video_stream(path) as stream:
        rate_hz = float(stream.guessed_rate or FRAME_RATE_HZ)
        frame_count = stream.frames or round((_read_duration_s(stream) or 0) * rate_hz) or None
        metadata = {"skips_repeats": True}
        if is_non_square(float(stream.sample_aspect_ratio or 1)):
            metadata["aspect_declared"] = True
    return FrameSource(lambda: read_video(path), frame_count, metadata)


def read_video(path: Path, *, expected_size: tuple[int, int] | None = None) -> Iterator[TimedImage]:
    """Stream the frames of the video at `path`, deinterlaced and upright.

    Raises `InputError` at the first damaged frame, or if (width, height) is not `expected_size`.
    """
    with _open_video_stream(path) as stream:
        width, height = stream.codec_context.width, stream.codec_context.height
        if expected_size and expected_size != (width, height):
            raise InputError(
                f"the video is {width}x{height},"
                f" not {expected_size[0]}x{expected_size[1]} as tagged"
            )
        yield from convert_frames(_VideoDecoder(path, stream))


@contextmanager
def _open_video_stream(path: Path) -> Iterator[VideoStream]:
    url, options = f"file:{path.absolute()}", _DEMUXER_OPTIONS
    if end_offset := scan_mp4_fragments(path).cut_box_offset:
        url = f"subfile:{url}"
        options = options | {"protocol_whitelist": "subfile,file", "end": str(end_offset)}
    try:
        with av.open(url, options=options) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise InputError("the file holds no video that can be decoded")
            check_size(stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.options = {"max_pixels": str(MAX_SIDE_PX**2)}
            stream.codec_context.thread_type = "AUTO"
            yield stream
    except av.FFmpegError as error:
        raise InputError(f"the video is truncated or damaged ({error.strerror})") from error


class _VideoDecoder:
    """An iterable of a stream's frames, with their times and pixel aspects.

    An open-ended container is valid up to any packet, and a power loss only cuts its last one.
    Such a file yields its complete frames, with a warning. Any other damage raises `InputError`.
    """

    def __init__(self, path: Path, stream: VideoStream) -> None:
        self._stream, self._codec = stream, stream.codec_context
        self._format = stream.container.format.name
        self._frame_period_s = 1 / float(stream.guessed_rate or FRAME_RATE_HZ)
        is_broadcast = self._format in _BROADCAST_FORMATS
        # An AVI's duration includes the frames that were dropped at its end.
        is_complete = is_broadcast or (self._format == "avi" and is_finalised_avi(path))
        duration_s = _read_duration_s(stream)
        self._duration_s = None if is_complete else duration_s
        is_fragmented, cut_box_offset = scan_mp4_fragments(path)
        # FFmpeg discards the duration of a finalised ASF file that was truncated afterwards.
        is_unfinalised = not duration_s and self._format != "asf"
        self._is_open_ended = is_broadcast or is_fragmented or is_unfinalised
        self._is_at_last_packet, self._is_truncated = False, cut_box_offset is not None
        self._start_s: float | None = None
        self._time_s = -self._frame_period_s
        self._initial_codec_aspect = self._codec.sample_aspect_ratio
        self._container_aspect = stream.sample_aspect_ratio

    def __iter__(self) -> Iterator[DecodedFrame]:
        pixel_aspect, end_s = None, 0.0
        for frame in self._decode_frames():
            # The decoder runs ahead of its output, and an aspect takes effect at a key frame.
            if pixel_aspect is None or frame.key_frame:
                pixel_aspect = self._get_pixel_aspect()
            self._update_time(frame)
            frame_duration_s = float((frame.duration or 0) * (self._stream.time_base or 0))
            end_s = self._time_s + max(frame_duration_s, self._frame_period_s)
            yield DecodedFrame(frame, self._time_s, pixel_aspect)
        tolerance_s = max(_DURATION_TOLERANCE_S, end_s - self._time_s)
        if self._duration_s and end_s < self._duration_s - tolerance_s:
            if not self._is_open_ended:
                raise InputError(
                    f"the video is truncated: it ends at {end_s:.1f} of {self._duration_s:.1f} s"
                )
            self._is_truncated = True
        if self._is_truncated:
            log.warning("a video's recording was interrupted: its first %.1f s are read", end_s)

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._read_packets():
                for frame in self._codec.decode(packet):
                    if frame.is_corrupt:
                        raise InputError(
                            f"the video is truncated or damaged after {max(self._time_s, 0):.1f} s"
                        )
                    yield frame
        except av.FFmpegError, InputError:
            if not (self._is_open_ended and self._is_at_last_packet):
                raise
            self._is_truncated = True

    def _read_packets(self) -> Iterator[av.Packet[VideoStream] | None]:
        """Yield the packets, except an open-ended container's cut last one, then None to flush."""
        previous_packet = None
        for packet in cast(InputContainer, self._stream.container).demux(self._stream):
            if not packet.size:
                continue
            if previous_packet is not None:
                yield previous_packet
            elif self._format in _BROADCAST_FORMATS and not packet.is_keyframe:
                continue
            previous_packet = packet
        self._is_at_last_packet = True
        if previous_packet is not None:
            if self._is_open_ended and previous_packet.is_corrupt:
                self._is_truncated = True
            else:
                yield previous_packet
        yield None

    def _get_pixel_aspect(self) -> float:
        """Return the container's pixel aspect, unless the codec's has changed since opening."""
        codec_aspect = self._codec.sample_aspect_ratio
        has_changed = codec_aspect and codec_aspect != self._initial_codec_aspect
        return float((codec_aspect if has_changed else self._container_aspect) or 1)

    def _update_time(self, frame: av.VideoFrame) -> None:
        """Advance `_time_s` to the presentation time of `frame`. It never decreases."""
        # AVI stores no presentation times: a frame is shown in the slot that completes it.
        ticks = frame.dts if self._format == "avi" and self._codec.has_b_frames else frame.pts
        if ticks is None or self._stream.time_base is None:
            self._time_s += self._frame_period_s
            return
        timestamp_s = float(ticks * self._stream.time_base)
        if (
            self._start_s is None
            or timestamp_s - self._start_s < self._time_s - _MAX_BACKWARD_STEP_S
        ):
            self._start_s = timestamp_s - (self._time_s + self._frame_period_s)
        self._time_s = max(timestamp_s - self._start_s, self._time_s)


def _read_duration_s(stream: VideoStream) -> float | None:
    """Read the video duration in the header, which a recording that was not finalised lacks."""
    container = cast(InputContainer, stream.container)
    start_s = float((stream.start_time or 0) * (stream.time_base or 0))
    if container.format.name == "avi":
        return float(stream.frames * (stream.time_base or 0))
    if container.format.name in ("asf", "flv"):  # One duration covers both audio and video.
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base - start_s
        return None
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if tag := stream.metadata.get("DURATION"):
        try:
            hours, minutes, seconds = map(float, tag.split(":"))
        except ValueError:
            return None
        return 3600 * hours + 60 * minutes + seconds - start_s
    return None
