"""The process that scores uploads: it reads a job from each line, and writes a message on each.

As a separate process it can run at the lowest priority, be killed when its client disconnects,
and crash on a malformed file without stopping the service.
"""

import base64
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from sonoskill.clips import ClipMetadata, open_clip
from sonoskill.errors import InputError
from sonoskill.images import encode_jpeg, resize_image
from sonoskill.messages import AttemptImagesMessage, ErrorMessage, Preview
from sonoskill.process_settings import tune_for_frames
from sonoskill_models.assessment.attempt_snapshots import attach_snapshots
from sonoskill_models.batch import create_record_builder, generate_clip_results
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import FrameResult
from sonoskill_server.uploads.scratch import remove_stale_directories

END_OF_JOB = b"\n"
ERROR_PREFIX = b'{"type":"error"'
"""A job's last line is `END_OF_JOB`, or starts with this. The worker is reused after either."""
_MAX_PREVIEW_COUNT, _PREVIEW_WIDTH = 1800, 800


class Job(BaseModel):
    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")

    video: Path
    motion: Path | None
    overrides: dict[str, Any]
    """Fields of `ClipMetadata` that replace the clip's own."""
    pseudonym_key: bytes | None
    has_previews: bool
    has_record: bool
    """Whether the last line is the scan record."""
    models: Path | None
    device: Device
    threads: int | None


class ClipOpenedMessage(BaseModel):
    """The first line of a job whose clip could be opened."""

    frame_count: int | None


def main() -> None:
    """Run jobs until the service closes the pipes. If it died, remove the uploads that it left."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    tune_for_frames()
    try:
        with suppress(BrokenPipeError):
            _run_jobs()
    finally:
        tempfile.tempdir = None
        remove_stale_directories()


def _run_jobs() -> None:
    models = None
    for line in sys.stdin.buffer:
        job = Job.model_validate_json(line)
        models = models or Models(job.models, job.device)
        tempfile.tempdir = str(job.video.parent)  # An unpacked zip is removed with the upload.
        try:
            for message in _generate_messages(job, models):
                _write_line(message.model_dump_json().encode() + b"\n")
        except InputError as error:
            _write_line(ErrorMessage(error=str(error)).model_dump_json().encode() + b"\n")
        else:
            _write_line(END_OF_JOB)


def _write_line(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _generate_messages(job: Job, models: Models) -> Iterator[BaseModel]:
    with open_clip(
        job.video,
        motion=job.motion,
        setup=ClipMetadata(**job.overrides),
        pseudonym_key=job.pseudonym_key,
    ) as clip:
        preview_interval = (clip.frame_count or 0) // _MAX_PREVIEW_COUNT + 1
        builder = create_record_builder(clip, models)
        results = generate_clip_results(clip, models, threads=job.threads)
        for item in attach_snapshots(results) if job.has_previews else results:
            if not builder.record.frame_count:
                yield ClipOpenedMessage(frame_count=clip.frame_count)
            if (
                job.has_previews
                and isinstance(item, FrameResult)
                and (item.score.frame % preview_interval == 0 or item.best_frame_tasks)
            ):
                yield from _create_preview(item)
            result, jpegs = item if isinstance(item, tuple) else (item, None)
            message = result.score if isinstance(result, FrameResult) else result
            builder.add_message(message)
            yield message
            if jpegs is not None:
                yield AttemptImagesMessage(
                    jpegs={kind: _encode_base64(jpeg) for kind, jpeg in jpegs.items()}
                )
    if job.has_record:
        yield builder.record


def _create_preview(result: FrameResult) -> Iterator[Preview]:
    if (image := result.picture) is not None:
        height, width = image.shape[:2]
        scale = min(_PREVIEW_WIDTH / width, 1)
        resized = resize_image(image, round(width * scale), max(round(height * scale), 1))
        yield Preview(frame=result.score.frame, jpeg=_encode_base64(encode_jpeg(resized, 80)))


def _encode_base64(jpeg: bytes) -> str:
    return base64.b64encode(jpeg).decode()


if __name__ == "__main__":
    main()
