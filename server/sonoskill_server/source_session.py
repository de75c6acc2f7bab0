"""One source's connection to a room: its commands, in order, from arrival to reply."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import numpy as np

from sonoskill.clips import ClipMetadata, Setup
from sonoskill.clips.metadata import SimulationGroundTruth
from sonoskill.errors import InputError
from sonoskill.frames import Frame, pack_frame, read_header, read_pixels
from sonoskill.framing import Framing
from sonoskill.messages import ErrorMessage, VideoStatus
from sonoskill.motion import Motion
from sonoskill.record import AttemptEvent
from sonoskill_models.scorer import FrameResult, Scorer, get_final_attempts, validate_setup
from sonoskill_server.clip_segmenter import ScoredFrame
from sonoskill_server.command_queue import BoundaryCommand, CommandQueue, FrameCommand
from sonoskill_server.motion_alignment import MotionAligner
from sonoskill_server.room import Room
from sonoskill_server.send_queue import SendQueue
from sonoskill_server.service import Service

SOURCE_IDLE_TIMEOUT_S = 3.0
"""A source that lost its network leaves its socket open. After this long it can be replaced."""

_PREVIEW_JPEG_QUALITY = 85
_RATE_WINDOW_S, _MAX_RATE_SAMPLE_COUNT = 2.0, 500

log = logging.getLogger(__name__)


class SourceSession:
    """Run one connection's commands one at a time, so that no frame is scored across a boundary.

    Raise `InputError` if `setup.task` is unknown. `claimed_mode` is a local grabber's own report.
    """

    def __init__(
        self,
        service: Service,
        room: Room,
        setup: Setup,
        *,
        simulated: bool,
        claimed_mode: str | None = None,
    ) -> None:
        validate_setup(setup, service.models)
        self.simulated = simulated
        self.latency_ms: float | None = None
        self.last_result: FrameResult | None = None
        self.was_replaced = False
        self.replies = SendQueue(max_score_count=256)
        self._service, self._room, self._claimed_mode = service, room, claimed_mode
        self._metadata = ClipMetadata(
            **dict(room.settings.complete_setup(setup)),
            simulated=SimulationGroundTruth() if simulated else None,
        )
        self._framing: Framing | None = None
        self._aligner = MotionAligner(room.settings.motion_offset_s)
        self._queue = CommandQueue(partial(self._count_frames, "dropped"))
        self._has_commands = asyncio.Event()
        self._is_closed = False
        self._last_message_time_s = time.monotonic()
        self._arrival_times_s: deque[float] = deque(maxlen=_MAX_RATE_SAMPLE_COUNT)

    @property
    def is_active(self) -> bool:
        """Whether it is open and has sent a frame within `SOURCE_IDLE_TIMEOUT_S`."""
        idle_s = time.monotonic() - self._last_message_time_s
        return not self._is_closed and idle_s < SOURCE_IDLE_TIMEOUT_S

    async def run(self, *socket_jobs: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Be the room's source until `close`, with `socket_jobs` running concurrently.

        Raise `InputError` if the room already has an active source.
        """
        self._room.attach_source(self)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job()) for job in socket_jobs]
            try:
                async with self._room.scanner_lock:
                    await self._run_commands()
            finally:
                self._room.detach_source(self)
            for task in tasks:
                task.cancel()

    def submit_message(self, message: bytes) -> None:
        """Queue a binary frame `message`, or reply with an error if its header is invalid."""
        self._last_message_time_s = now_s = time.monotonic()
        try:
            header = read_header(message)
        except InputError as error:
            self.send_error(str(error))
            return
        decode = partial(read_pixels, header, message, self._framing)
        self._queue_frame(FrameCommand(header.number, header.time_s, now_s, len(message), decode))

    def submit_frame(self, frame: Frame) -> None:
        """Queue a `frame` that was captured in this process."""
        self._last_message_time_s = now_s = time.monotonic()
        size_bytes = frame.pixels.nbytes
        self._queue_frame(
            FrameCommand(frame.number, frame.time_s, now_s, size_bytes, lambda: frame)
        )

    async def submit_boundary(self, action: Callable[[], None]) -> None:
        """End the open attempts and call `action`, between queued and later frames."""
        command = BoundaryCommand(action, asyncio.Event())
        self._queue.put_command(command)
        self._has_commands.set()
        await command.done.wait()

    def set_framing(self, framing: Framing | None) -> None:
        """Apply `framing` to the frames that arrive from now on."""
        self._framing = framing

    async def end_video(self) -> None:
        """End the video after the queued frames, and reply with the room's status."""
        self._framing = None
        await self.submit_boundary(self._room.scanner.end_video)
        self.replies.put_message(self._room.get_status().model_dump_json())

    def close(self, *, replaced: bool = False) -> None:
        """Make `run` return after the queued commands. `replaced` means by another source."""
        self.was_replaced |= replaced and not self._is_closed
        self._is_closed = True
        self._has_commands.set()

    def send_error(self, message: str, frame_number: int | None = None) -> None:
        """Reply with an error `message`, and count a refused frame."""
        self._count_frames("refused", 1)
        self.replies.put_message(ErrorMessage(error=message, frame=frame_number).model_dump_json())

    def get_video_status(self) -> VideoStatus:
        """Return what the source really delivers."""
        start_time_s = time.monotonic() - _RATE_WINDOW_S
        frame_count = sum(time_s > start_time_s for time_s in self._arrival_times_s)
        preprocessed = self.last_result.preprocessed if self.last_result else None
        return VideoStatus(
            screen=preprocessed.evidence.screen if preprocessed else None,
            rate_hz=round(frame_count / _RATE_WINDOW_S),
            dropped=self._queue.dropped_count,
            claimed=self._claimed_mode,
            ruler=bool(preprocessed and preprocessed.evidence.ruler),
        )

    def _queue_frame(self, command: FrameCommand) -> None:
        if self._is_closed:
            return
        self._arrival_times_s.append(command.arrival_time_s)
        self._aligner.observe_arrival(command.time_s, command.arrival_time_s)
        self._queue.put_command(command)
        self._has_commands.set()

    async def _run_commands(self) -> None:
        scorer = self._room.create_scorer(self._metadata)
        while self._queue or not self._is_closed:
            match command := self._queue.pop_command(time.monotonic()):
                case FrameCommand():
                    await self._score_frame(scorer, command)
                case BoundaryCommand(action, done):
                    self._finish_attempts(scorer)
                    action()
                    scorer = self._room.create_scorer(self._metadata)
                    done.set()
                case None:
                    self._has_commands.clear()
                    await self._has_commands.wait()
        self._finish_attempts(scorer)
        self._room.scanner.end_video()

    def _finish_attempts(self, scorer: Scorer) -> None:
        events = scorer.finish_attempts()
        self._room.scan.apply_events(events)
        self._send_attempts(events)

    async def _score_frame(self, scorer: Scorer, command: FrameCommand) -> None:
        room = self._room
        scorer.calibrate(room.scale_check.calibration)
        samples = room.imu.pop_samples() if room.imu else np.empty((0, 4))
        motion, motion_rows = self._aligner.align_motion(command.time_s, samples)
        try:
            result = await asyncio.get_running_loop().run_in_executor(
                self._service.inference_executor, self._run_inference, scorer, command, motion
            )
        except InputError as error:
            self.send_error(str(error), command.number)
            return
        except Exception as error:
            log.exception("room %s: scoring failed", room.name)
            self.send_error(f"scoring failed ({type(error).__name__})", command.number)
            return

        result.score.dropped = self._queue.dropped_count
        score_json = result.score.model_dump_json()
        self.replies.put_score(score_json)
        self._observe_latency(time.monotonic() - command.arrival_time_s)
        self.last_result = result
        room.scan.add_frame(ScoredFrame(result, motion_rows, self._metadata))
        await self._send_score_to_viewers(result, score_json)
        self._send_attempts(result.events)

    def _run_inference(self, scorer: Scorer, command: FrameCommand, motion: Motion) -> FrameResult:
        """Decode and score a frame, on an inference thread."""
        start_time_s = time.monotonic()
        frame = command.decode()
        decoded_time_s = time.monotonic()
        result = scorer.score(frame, motion)
        latency = self._service.metrics.latency
        latency.labels("wait").observe(start_time_s - command.arrival_time_s)
        latency.labels("decode").observe(decoded_time_s - start_time_s)
        latency.labels("score").observe(time.monotonic() - decoded_time_s)
        return result

    async def _send_score_to_viewers(self, result: FrameResult, score_json: str) -> None:
        """Skip the viewers with previews while there is a backlog, because redaction is slow."""
        has_backlog, preview = len(self._queue) > 1, None
        viewers = [v for v in self._room.viewers if not (v.has_previews and has_backlog)]
        if any(viewer.has_previews for viewer in viewers):
            preview = await asyncio.to_thread(_encode_preview, result)
        for viewer in viewers:
            viewer.put_score(score_json, preview)

    def _send_attempts(self, events: list[AttemptEvent]) -> None:
        for attempt in get_final_attempts(events):
            attempt_json = attempt.model_dump_json()
            self.replies.put_message(attempt_json)
            self._room.broadcast_message(attempt_json)

    def _observe_latency(self, latency_s: float) -> None:
        self._count_frames("scored", 1)
        self._service.metrics.latency.labels("total").observe(latency_s)
        latest_ms = 1000 * latency_s
        self.latency_ms = round(0.9 * (self.latency_ms or latest_ms) + 0.1 * latest_ms, 2)

    def _count_frames(self, outcome: str, frame_count: int) -> None:
        self._service.metrics.frames.labels(self._room.name, outcome).inc(frame_count)


def _encode_preview(result: FrameResult) -> bytes | None:
    if (image := result.picture) is None:
        return None
    frame = Frame(result.score.frame, result.score.time, image)
    return pack_frame(frame, jpeg_quality=_PREVIEW_JPEG_QUALITY)
