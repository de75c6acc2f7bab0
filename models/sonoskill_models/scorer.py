"""Scoring of frames and motion into scores and attempts, with no input or output of its own."""

import functools
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.calibration import Calibration
from sonoskill.clips import Setup
from sonoskill.crop import Crop
from sonoskill.errors import InputError
from sonoskill.frames import Frame
from sonoskill.framing import Scale
from sonoskill.messages import Attempt, FrameState, Score
from sonoskill.motion import Motion
from sonoskill.record import AttemptEvent
from sonoskill_models.inference.models import Models
from sonoskill_models.scoring.attempt_tracker import AttemptTracker
from sonoskill_models.scoring.task_model import FramePrediction, TaskModel, TaskPrediction
from sonoskill_models.scoring.task_score import create_task_score
from sonoskill_models.screen.area_image import AreaImage, normalise_area
from sonoskill_models.screen.frame_difference import is_redrawn
from sonoskill_models.screen.scale_evidence import ScaleEvidence, correct_stretch
from sonoskill_models.screen.scanner_state import ScannerState

_NO_MOTION = Motion()


class PreprocessedFrame(NamedTuple):
    """A frame that is ready for the task model. Without an image area, the rest is None."""

    frame: Frame
    """With any stretch corrected."""
    evidence: ScaleEvidence
    crop: Crop | None = None
    canvas: ImageArray | None = None
    area_image: AreaImage | None = None
    redact: Callable[[], ImageArray] | None = None
    predict: Callable[[], FramePrediction] | None = None
    """Cached, and shared by the frames that repeat one image."""


@dataclass(frozen=True, slots=True)
class FrameResult:
    """All that is known of one frame."""

    score: Score
    events: list[AttemptEvent]
    """The changes to attempts that this frame caused. They concern earlier frames."""
    best_frame_tasks: list[str]
    """The tasks for which this is the attempt's best frame so far."""
    preprocessed: PreprocessedFrame
    starts_video: bool
    held_time_s: float | None
    """If the scanner is frozen, or was in the gap before this frame: when its image was live."""
    prediction: FramePrediction | None

    @property
    def attempts(self) -> list[Attempt]:
        """The attempts that became final with this frame."""
        return get_final_attempts(self.events)

    @property
    def frame_size(self) -> tuple[int, int]:
        """The frame's width and height."""
        return Crop.from_image(self.preprocessed.frame.pixels)[2:]

    @property
    def picture(self) -> ImageArray | None:
        """The redacted image area: all that may be shown or stored. It is None without a signal.

        It is computed on first use, which takes longer than scoring did. The frame's pixels must
        not have been modified since.
        """
        redact = self.preprocessed.redact
        return redact() if self.prediction and redact else None


def get_final_attempts(events: Iterable[AttemptEvent]) -> list[Attempt]:
    """Return the attempts that `events` make final."""
    return [event.attempt for event in events if event.is_final and event.attempt]


def validate_setup(setup: Setup, models: Models) -> None:
    """Raise `InputError` if `setup.task` is not a task of `models`."""
    if setup.task is not None and setup.task not in (tasks := models.manifest.tasks):
        raise InputError(f"unknown task: the models know {', '.join(tasks)}")


class Scorer:
    """Score one video, in order. Live rooms, REST and the command line all use it.

    >>> scorer = Scorer(Models(), Setup(mm_per_px=0.21))
    >>> for number, pixels in enumerate(images):
    ...     result = scorer.score(Frame(number, number / 30, pixels))
    ...     print(result.score.tasks["hc"], result.attempts)
    >>> print(scorer.finish())

    The scale in `setup` expires at a change of zoom. An unknown `setup.task` is an `InputError`.
    The task model reads the image area before redaction. With `as_recorded` it reads
    `FrameResult.picture`, so that a recording of those images gives the same scores.
    With `is_still` the frame is a stored image, so its score has criteria as a frozen frame's does.
    A room passes its own `scanner`, and its scan's `tracker`, because both outlive the video.
    """

    def __init__(
        self,
        models: Models,
        setup: Setup | None = None,
        *,
        as_recorded: bool = False,
        is_still: bool = False,
        scanner: ScannerState | None = None,
        tracker: AttemptTracker | None = None,
    ) -> None:
        setup = setup or Setup()
        validate_setup(setup, models)
        self._scanner = scanner or ScannerState(models)
        self._scanner.apply_setup(setup)
        self._tracker = tracker or AttemptTracker(models)
        self._tracker.select_task(setup.task)
        self._tasks, self._given_crop = models.manifest.tasks, setup.crop
        self._as_recorded, self._is_still = as_recorded, is_still
        self._task_model = TaskModel.from_models(models)
        self._context: deque[ImageArray] = deque(maxlen=models.manifest.context_frames)
        self._last_predicted: PreprocessedFrame | None = None
        self._last_time_s: float | None = None

    def calibrate(self, calibration: Calibration) -> None:
        """Use the stretch and the ruler's unit of the room's `calibration` from now on."""
        self._scanner.evidence_reader.calibration = calibration

    def score(self, frame: Frame, motion: Motion = _NO_MOTION) -> FrameResult:
        """Score the next `frame`: `preprocess_frame`, `run_task_model` and `update_scan_state`.

        `motion` is on the frames' clock, and no sample after the frame is used.
        Raise `InputError` if a given crop does not fit the frame.
        """
        preprocessed = self.preprocess_frame(frame)
        return self.update_scan_state(preprocessed, self.run_task_model(preprocessed), motion)

    def finish(self) -> list[Attempt]:
        """End the video, and return the attempts that were not yet final. Another may follow."""
        attempts = get_final_attempts(self.finish_attempts())
        self._scanner.end_video()
        return attempts

    def finish_attempts(self) -> list[AttemptEvent]:
        """End the open attempts, and return their events.

        A video that stops on a held image ended in a freeze, so the repeated frames do not count.
        """
        events = []
        if self._scanner.has_stopped:
            events = self._tracker.freeze_attempts(self._scanner.held_time_s, None)
        return events + self._tracker.finish_attempts()

    def preprocess_frame(self, frame: Frame) -> PreprocessedFrame:
        """Find the image area, the ruler and the stretch of `frame`. Pass the frames in order."""
        scanner, given_crop = self._scanner, frame.framing and frame.framing.crop
        crop = scanner.image_area.find_area(frame.pixels, given_crop or self._given_crop)
        evidence = scanner.evidence_reader.read_evidence(frame, crop)
        frame, crop = correct_stretch(frame, crop, evidence.aspect.stretch)
        if crop is None:
            self._context.clear()
            return PreprocessedFrame(frame, evidence)
        redact = functools.cache(lambda: scanner.redactor.redact_frame(frame.pixels, crop))
        image = redact() if self._as_recorded else crop.crop_image(frame.pixels)
        self._context.append(canvas := self._task_model.create_canvas(image))
        area_image = normalise_area(image, crop, Crop.from_image(frame.pixels)[2:])
        preprocessed = PreprocessedFrame(frame, evidence, crop, canvas, area_image, redact)
        last = self._last_predicted
        if (
            last
            and last.crop == crop
            and not any(is_redrawn(last.canvas, context_canvas) for context_canvas in self._context)
        ):
            return preprocessed._replace(predict=last.predict)
        predict = functools.partial(self._task_model.predict_frame, image, tuple(self._context))
        self._last_predicted = preprocessed._replace(predict=functools.cache(predict))
        return self._last_predicted

    def run_task_model(self, preprocessed: PreprocessedFrame) -> FramePrediction | None:
        """Return the prediction for `preprocessed`, or None if it has no image area.

        This is the slow step, and it is thread-safe.
        """
        return preprocessed.predict() if preprocessed.predict else None

    def update_scan_state(
        self, preprocessed: PreprocessedFrame, prediction: FramePrediction | None, motion: Motion
    ) -> FrameResult:
        """Classify the frame as live or frozen, and update the attempts.

        Pass each frame with its own `prediction`, in the order of `preprocess_frame`.
        """
        scanner, tracker, frame = self._scanner, self._tracker, preprocessed.frame
        screen = preprocessed.evidence.corrected_screen
        starts_video = scanner.is_new_video(frame.time_s, screen)
        events = self.finish_attempts() if starts_video else []
        held_time_s = scanner.advance_clock(frame.time_s, screen)
        is_ultrasound = prediction is not None and prediction.is_ultrasound
        state = scanner.classify_frame(frame, preprocessed.area_image if is_ultrasound else None)
        if state is FrameState.NO_SIGNAL:
            prediction = None
        if is_ultrasound and preprocessed.canvas is not None and preprocessed.crop:
            # The previous patient's image shows a change of zoom too.
            scanner.scale_resolver.track_zoom(preprocessed.canvas, preprocessed.crop)
        gyro_dps = motion.get_angular_velocity(
            frame.time_s, since_s=None if starts_video else self._last_time_s
        )
        self._last_time_s = frame.time_s
        score = self._create_score(preprocessed, prediction, state, gyro_dps)

        best_frame_tasks = []
        if state is FrameState.FROZEN:
            held_time_s = scanner.held_time_s
            events += tracker.freeze_attempts(held_time_s, score)
        elif held_time_s is not None:
            events += tracker.freeze_attempts(held_time_s, None)
        events += tracker.expire_attempts(frame.time_s)
        if prediction and state is FrameState.LIVE:
            events += tracker.unfreeze_attempts()
            best_frame_tasks = tracker.add_live_frame(
                score, prediction, gyro_dps, scanner.held_time_s
            )
        return FrameResult(
            score, events, best_frame_tasks, preprocessed, starts_video, held_time_s, prediction
        )

    def _create_score(
        self,
        preprocessed: PreprocessedFrame,
        prediction: FramePrediction | None,
        state: FrameState,
        gyro_dps: FloatArray | None,
    ) -> Score:
        frame = preprocessed.frame
        crop = preprocessed.crop or Crop.from_image(frame.pixels)
        is_split_screen = prediction is not None and prediction.is_split_screen
        verdict = self._scanner.scale_resolver.resolve_scale(
            frame, preprocessed.evidence, is_split_screen=is_split_screen
        )
        scale, scale_problem = (verdict, None) if isinstance(verdict, Scale) else (None, verdict)
        task_scores = {
            task: create_task_score(
                prediction.tasks[task] if prediction else TaskPrediction(),
                spec,
                crop,
                scale,
                gyro_dps,
                with_criteria=self._is_still or state is FrameState.FROZEN,
            )
            for task, spec in self._tasks.items()
        }
        return Score(
            frame=frame.number,
            time=frame.time_s,
            state=state,
            motion=gyro_dps is not None,
            crop=crop,
            scale=scale,
            scale_problem=scale_problem,
            view_name=prediction.view if prediction else None,
            **task_scores,  # type: ignore[arg-type]
        )
