"""Every task's attempts in one scan, as a stream of provisional and final events."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.criteria import Criteria
from sonoskill.messages import Attempt, Score
from sonoskill.record import AttemptEvent
from sonoskill_models.inference.models import Models
from sonoskill_models.scoring.attempt_score import find_first_sustained_index
from sonoskill_models.scoring.attempt_state import AttemptState, AttemptStateMachine
from sonoskill_models.scoring.attempt_summary import summarise_attempt
from sonoskill_models.scoring.frame_records import FrameRecords, create_frame_record
from sonoskill_models.scoring.guidance import GuidanceEstimator
from sonoskill_models.scoring.motion_metrics import OrientationTracker
from sonoskill_models.scoring.ring_buffer import MAX_GAP_S
from sonoskill_models.scoring.skill import SkillWindow
from sonoskill_models.scoring.task_model import FramePrediction


@dataclass(frozen=True)
class AttemptTrackerConfig:
    view_vote_frame_count: int = 30
    """Without a freeze, this many final frames decide which view the operator was seeking."""


_CONFIG = AttemptTrackerConfig()


@dataclass
class _TrackedTask:
    machine: AttemptStateMachine
    guidance: GuidanceEstimator = field(default_factory=GuidanceEstimator)
    orientation: OrientationTracker = field(default_factory=OrientationTracker)
    last_event: AttemptEvent | None = None
    """The current attempt's latest provisional event."""


class AttemptTracker:
    """Track the attempts of one scan, which may span several videos.

    A freeze emits a provisional event for each attempt that it stops, and each scroll of the cine
    emits another with the same `attempt_id`. The final event follows when the video is live again.
    """

    def __init__(self, models: Models) -> None:
        self._bundle = models.bundle
        self._skill_window = SkillWindow(models.skill_predictors, models.manifest)
        self._attempt_ids = itertools.count()
        self._tasks: dict[str, _TrackedTask] = {}
        self._held_time_s: float | None = None
        self._last_time_s = self._last_live_time_s = -np.inf
        self.select_task(None)

    def select_task(self, named_task: str | None) -> None:
        """Take each following video as one attempt at `named_task`, or track all tasks if None.

        Call it only before the first frame or after `finish_attempts`.
        """
        self._tasks = {
            task: _TrackedTask(AttemptStateMachine(is_whole_video=task == named_task))
            for task in ([named_task] if named_task else self._bundle.manifest.tasks)
        }

    def add_live_frame(
        self,
        score: Score,
        prediction: FramePrediction,
        gyro_dps: FloatArray | None,
        live_time_s: float,
    ) -> list[str]:
        """Add a live frame, and fill in the skill and the guidance of its `score`.

        `live_time_s` is when its image first appeared. Return the tasks whose best frame it is.
        """
        elapsed_s = score.time - self._last_time_s
        self._last_time_s, self._last_live_time_s = score.time, live_time_s
        frame_count = self._skill_window.add_frame(score.time, prediction, gyro_dps)
        improved_tasks = []
        for task, tracked in self._tasks.items():
            task_prediction, task_score = prediction.tasks[task], score.tasks[task]
            machine, is_high_confidence = tracked.machine, task_prediction.is_high_confidence
            next_state = machine.get_next_state(frame_count, is_high_confidence=is_high_confidence)
            if machine.state is next_state is AttemptState.IDLE:
                continue
            if elapsed_s > MAX_GAP_S or machine.state is AttemptState.IDLE:
                tracked.guidance, tracked.orientation = GuidanceEstimator(), OrientationTracker()
            tracked.orientation.integrate_rotation(gyro_dps, elapsed_s)
            task_score.guide = tracked.guidance.update_guidance(task_prediction, frame_count)
            if next_state is AttemptState.SEARCHING:
                task_score.skill = self._skill_window.compute_skill(task)
            if machine.add_record(
                self._create_record(score, task, gyro_dps, task_prediction.criteria),
                frame_count,
                is_high_confidence=is_high_confidence,
                is_repeat=live_time_s < score.time,
            ):
                improved_tasks.append(task)
                tracked.orientation.mark_reference()
            task_score.angle_to_best_deg = tracked.orientation.angle_deg if score.motion else None
        return improved_tasks

    def freeze_attempts(self, held_time_s: float, score: Score | None) -> list[AttemptEvent]:
        """Stop the attempts at a freeze, or follow a scroll, and return the provisional events.

        The scanner holds the frame that was live at `held_time_s`. `score` is that frame's score
        as it is displayed now, or None if the video omits the frozen frames.
        """
        if held_time_s == self._held_time_s:
            return []
        if self._held_time_s is None:
            self._skill_window.clear_window()
            for tracked in self._tasks.values():
                tracked.machine.freeze(self._last_live_time_s)
        self._held_time_s = held_time_s
        frozen_tasks = self._list_frozen_tasks()
        chosen_task = max(
            frozen_tasks, key=lambda task: self._rank_task(task, held_time_s, score), default=None
        )
        events = []
        for task in frozen_tasks:
            chosen = self._find_record(task, held_time_s, score) if task == chosen_task else None
            events.append(
                self._emit_event(task, self._summarise_task(task, chosen), is_final=False)
            )
        return events

    def unfreeze_attempts(self) -> list[AttemptEvent]:
        """Return the final events of the frozen attempts. A whole-video attempt is resumed."""
        self._held_time_s = None
        return [
            self._emit_event(task, None, is_final=False)
            if self._tasks[task].machine.is_whole_video
            else self._end_attempt(task)
            for task in self._list_frozen_tasks()
        ]

    def expire_attempts(self, time_s: float) -> list[AttemptEvent]:
        """End the attempts that have timed out at `time_s`, and return their final events."""
        return [
            self._end_attempt(task)
            for task, tracked in self._tasks.items()
            if tracked.machine.has_timed_out(time_s)
        ]

    def finish_attempts(self) -> list[AttemptEvent]:
        """End every open attempt, and return the final events."""
        self._skill_window.clear_window()
        self._held_time_s, self._last_time_s = None, -np.inf
        return [
            self._end_attempt(task)
            for task, tracked in self._tasks.items()
            if tracked.machine.state is not AttemptState.IDLE
        ]

    def _list_frozen_tasks(self) -> list[str]:
        return [
            task
            for task, tracked in self._tasks.items()
            if tracked.machine.state is AttemptState.FROZEN
        ]

    def _end_attempt(self, task: str) -> AttemptEvent:
        tracked = self._tasks[task]
        if tracked.machine.state is AttemptState.FROZEN and tracked.last_event:
            attempt = tracked.last_event.attempt
        else:
            attempt = self._summarise_task(task, None)
        tracked.machine.reset()
        return self._emit_event(task, attempt, is_final=True)

    def _emit_event(self, task: str, attempt: Attempt | None, *, is_final: bool) -> AttemptEvent:
        tracked = self._tasks[task]
        last_event = tracked.last_event
        attempt_id = last_event.attempt_id if last_event else next(self._attempt_ids)
        event = AttemptEvent(attempt_id, attempt, is_final)
        tracked.last_event = None if is_final else event
        return event

    def _summarise_task(self, task: str, chosen: np.void | None) -> Attempt | None:
        """Return the attempt, or None if it never started or was a search for another view."""
        machine = self._tasks[task].machine
        records = machine.records
        if not machine.is_whole_video:
            records = records[: np.flatnonzero(records["in_view"]).max(initial=-1) + 1]
            if len(records) and _is_other_view(records, chosen):
                return None
        return summarise_attempt(task, records, chosen, self._bundle) if len(records) else None

    def _rank_task(self, task: str, held_time_s: float, score: Score | None) -> tuple[float, ...]:
        """Return a sort key that is highest for the anatomy last in view at `held_time_s`."""
        records = self._tasks[task].machine.records
        in_view = records[records["in_view"] & (records["time_s"] <= held_time_s)]
        if len(in_view):
            return in_view["time_s"][-1], in_view["probability"][-1]
        return (held_time_s if score and score.tasks[task].in_view else -np.inf), 0

    def _find_record(self, task: str, held_time_s: float, score: Score | None) -> np.void | None:
        """Return the held frame's record as it was live, without calipers or zoom.

        If it was live before the attempt started, make the record from `score`.
        """
        records = self._tasks[task].machine.records
        records = records[records["time_s"] <= held_time_s]
        if not len(records) and score:
            records = self._create_record(score, task, None, score.tasks[task].criteria)
        return records[-1] if len(records) else None

    def _create_record(
        self, score: Score, task: str, gyro_dps: FloatArray | None, criteria: Criteria | None
    ) -> FrameRecords:
        other_view = score.view_name in self._bundle.manifest.other_views
        return create_frame_record(score, task, gyro_dps, other_view=other_view, criteria=criteria)


def _is_other_view(records: FrameRecords, chosen: np.void | None) -> bool:
    if chosen is not None:
        return bool(chosen["other_view"])
    is_majority = records["other_view"][-_CONFIG.view_vote_frame_count :].mean() > 0.5
    return bool(is_majority and find_first_sustained_index(records["positive"]) is None)
