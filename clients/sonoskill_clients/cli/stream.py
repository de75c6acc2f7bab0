"""The commands that send video to a running service."""

import logging
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sonoskill.clips import open_clip
from sonoskill.errors import InputError
from sonoskill.messages import DEFAULT_ROOM, Attempt
from sonoskill.motion import warn_low_coverage
from sonoskill.process_settings import tune_for_frames
from sonoskill_clients.cli.logs import enable_log_timestamps
from sonoskill_clients.cli.options import (
    CodecOption,
    CropOption,
    HeightOption,
    RateOption,
    RoomOption,
    TokenOption,
    UrlOption,
    WidthOption,
    create_progress_bar,
    parse_crop,
)
from sonoskill_clients.client import DEFAULT_URL, Client
from sonoskill_clients.grabber import DEFAULT_MODE, CaptureMode, Grabber, list_devices
from sonoskill_clients.replay import replay_frames

log = logging.getLogger(__name__)


def replay_clip(
    clip: Annotated[Path, Argument(help="A clip directory, video, DICOM file or image.")],
    url: UrlOption = DEFAULT_URL,
    room: RoomOption = DEFAULT_ROOM,
    osc_port: Annotated[
        int | None, Option(min=1, max=65535, help="For the motion.", show_default="the room's")
    ] = None,
    token: TokenOption = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print every message as JSON.")] = False,
) -> None:
    """Stream a clip's frames and motion into a room, at recorded speed."""
    client = Client(url, room=room, token=token)
    port = osc_port or client.status().osc_port
    frame_count = motion_frame_count = 0
    try:
        with (
            open_clip(clip) as opened_clip,
            client.source(opened_clip.info) as source,
            create_progress_bar() as bar,
        ):
            if len(opened_clip.motion.time_s) and not port:
                log.warning("room '%s' has no UDP port, so the motion is not sent", room)
            osc_address = (client.host, port) if port else None
            scores = replay_frames(opened_clip.frames(), opened_clip.motion, source, osc_address)
            for score in bar.track(scores, opened_clip.frame_count, description="Replaying"):
                frame_count, motion_frame_count = frame_count + 1, motion_frame_count + score.motion
                if jsonl:
                    print(score.model_dump_json(), flush=True)
            attempts = source.finish()
            if port:
                warn_low_coverage(opened_clip.motion, motion_frame_count / frame_count)
    except InputError as error:
        raise InputError(f"{clip}: {error}") from error
    for attempt in attempts:
        print(attempt.model_dump_json() if jsonl else describe_attempt(attempt))
    if not jsonl:
        print(f"{frame_count} frames scored")


def capture_video(
    device: Annotated[str | None, Argument(help="A number or path. Without it, list them.")] = None,
    url: UrlOption = DEFAULT_URL,
    room: RoomOption = DEFAULT_ROOM,
    width: WidthOption = DEFAULT_MODE.width,
    height: HeightOption = DEFAULT_MODE.height,
    fps: RateOption = DEFAULT_MODE.rate_hz,
    codec: CodecOption = DEFAULT_MODE.codec,
    crop: CropOption = None,
    jpeg: Annotated[
        int | None, Option(min=50, max=100, metavar="QUALITY", help="Compress, for a slow network.")
    ] = None,
    token: TokenOption = None,
) -> None:
    """Stream a frame grabber into a room."""
    if device is None:
        devices = [f"{number}: {description}" for number, description in list_devices().items()]
        print("\n".join(devices) or "No video devices found.")
        return
    from sonoskill_clients.capture import stream_grabber

    enable_log_timestamps()
    tune_for_frames()
    client, area = Client(url, room=room, token=token), parse_crop(crop)
    with Grabber(device, CaptureMode(width, height, fps, codec)) as grabber:
        stream_grabber(grabber, client, threading.Event(), crop=area, jpeg_quality=jpeg)


def describe_attempt(attempt: Attempt) -> str:
    """Return a one-line description of `attempt`."""
    start = f"{attempt.task.upper()} attempt of {attempt.end - attempt.start:.1f} s"
    if not attempt.reached:
        return f"{start}: plane not reached"
    size = f", {attempt.measurement}" if attempt.measurement else ""
    reached = f"plane reached after {attempt.time_to_plane_s:.1f} s"
    return f"{start}: {reached}{size}, score {attempt.score:.2f}"
