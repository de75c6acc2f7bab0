"""The scan record, which holds the results of one scan, and the code that builds it."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, computed_field

from sonoskill.biometry import Biometry, compute_biometry
from sonoskill.clips import ClipMetadata
from sonoskill.messages import Attempt, Score
from sonoskill.planes import PlaneImage, PlaneResult, judge_plane

_DESCRIPTIVE_FIELDS = (
    *("bundle", "operator", "years_of_experience"),
    *("subject", "date", "gestational_age_weeks"),
)


class ScanRecord(BaseModel):
    """The results of one scan. It holds no image and no path."""

    type: Literal["record"] = "record"
    format_version: int = 1
    bundle: str | None = None
    """The models' name and digest."""
    operator: str | None = None
    years_of_experience: float | None = None
    subject: str | None = None
    """A pseudonym, or the site's own code from `clip.json`."""
    date: datetime.date | None = None
    gestational_age_weeks: float | None = None
    """As known before the scan."""
    simulated: bool = False
    frame_count: int = 0
    frames_with_motion: int = 0
    attempts: list[Attempt] = []
    """The attempts that have ended, in that order, each with its measurement."""
    tasks: list[str] = []
    """The tasks that were sought, so that `planes` can say which are missing."""
    stills: list[PlaneImage] = []
    """The stored stills that show a task's anatomy."""
    other_views: list[str] = []
    """The other standard views that the stored clips hold."""

    @classmethod
    def from_metadata(cls, metadata: ClipMetadata, bundle: str) -> Self:
        """Return an empty record for the clip with `metadata`, scored by the models `bundle`."""
        shared_names = cls.model_fields.keys() - {"format_version", "simulated"}
        fields = metadata.model_dump(include=shared_names)
        return cls(**fields, simulated=metadata.simulated is not None, bundle=bundle)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def best(self) -> dict[str, int]:
        """For each task that was attempted, the index in `attempts` of its best attempt."""
        return {task: indices[0] for task, indices in self._rank_attempts().items()}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def biometry(self) -> Biometry:
        return self.compute_biometry()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def planes(self) -> dict[str, PlaneResult]:
        """For each task, the verdict on its best image."""
        images, disagreeing = self.list_images(), self.biometry.disagreeing
        return {
            task: judge_plane(
                [image for image in images if image.task == task],
                repeats_disagree=task in disagreeing,
            )
            for task in dict.fromkeys([*self.tasks, *(image.task for image in images)])
        }

    @property
    def is_still(self) -> bool:
        return self.frame_count == 1

    def list_images(self) -> list[PlaneImage]:
        """Return the stills, and then the image of each undiscarded attempt. Each is best first."""
        attempts = (self.attempts[i] for indices in self._rank_attempts().values() for i in indices)
        stills = sorted(self.stills, key=lambda still: still.rank)
        return [*stills, *map(PlaneImage.from_attempt, attempts)]

    def compute_biometry(self, excluded_tasks: Container[str] = ()) -> Biometry:
        """Return the biometry from the measurements of every task but `excluded_tasks`."""
        measurements = defaultdict(list)
        for image in self.list_images():
            if image.measurement and image.task not in excluded_tasks:
                measurements[image.task].append(image.measurement)
        return compute_biometry(measurements, self.gestational_age_weeks)

    def _rank_attempts(self) -> dict[str, list[int]]:
        """Return each task's undiscarded attempt indices, best first. The earlier wins a tie."""
        ranking: dict[str, list[int]] = {}
        for index, attempt in sorted(enumerate(self.attempts), key=lambda pair: _get_rank(pair[1])):
            if not attempt.discarded:
                ranking.setdefault(attempt.task, []).append(index)
        return ranking


def merge_records(records: Sequence[tuple[str, ScanRecord]]) -> ScanRecord:
    """Return the record of the exam that `records` make up. Each comes with its clip's code.

    A descriptive field, such as `operator`, takes its most frequent value.
    """
    exam = ScanRecord()
    for name in _DESCRIPTIVE_FIELDS:
        counts = Counter(getattr(record, name) for _, record in records)
        del counts[None]
        setattr(exam, name, max(counts, key=counts.__getitem__, default=None))
    for code, record in records:
        exam.simulated |= record.simulated
        exam.frame_count += record.frame_count
        exam.frames_with_motion += record.frames_with_motion
        exam.attempts += record.attempts
        exam.stills += [still.model_copy(update={"clip": code}) for still in record.stills]
        exam.tasks = exam.tasks or record.tasks
        exam.other_views = sorted({*exam.other_views, *record.other_views})
    return exam


def _get_rank(attempt: Attempt) -> tuple[bool, bool, float]:
    size_mm = attempt.measurement and attempt.measurement.size_mm
    return attempt.measurement is None, not size_mm, -attempt.score


class AttemptEvent(NamedTuple):
    """The latest version of one attempt. It replaces every earlier event with its `attempt_id`."""

    attempt_id: int
    """Unique within a scan."""
    attempt: Attempt | None
    """None withdraws the attempt: it was resumed, or it was a search for another view."""
    is_final: bool


class ScanRecordBuilder:
    """Fill in an empty `record`. Rooms, REST, `score` and `audit` all use this class.

    >>> builder = ScanRecordBuilder(ScanRecord.from_metadata(clip.info, models.bundle.identity))
    >>> for message in score_clip(clip, models):
    ...     builder.add_message(message)
    """

    def __init__(self, record: ScanRecord) -> None:
        self.record = record
        self._events: dict[int, AttemptEvent] = {}
        """For each of the record's attempts, in the same order."""
        self._discarded_ids: set[int] = set()

    @property
    def attempt_ids(self) -> list[int]:
        """The id of each of the record's attempts."""
        return list(self._events)

    @property
    def provisional_indices(self) -> list[int]:
        """The indices of the record's attempts that are not yet final."""
        return [index for index, event in enumerate(self._events.values()) if not event.is_final]

    def add_message(self, message: Score | Attempt) -> None:
        """Count a frame's score, or append a final attempt that has had no events."""
        if isinstance(message, Attempt):
            self.apply_event(AttemptEvent(max(self._events, default=-1) + 1, message, True))
        else:
            self.record.tasks = self.record.tasks or list(message.tasks)
            self.record.frame_count += 1
            self.record.frames_with_motion += message.motion

    def apply_event(self, event: AttemptEvent) -> None:
        """Add, replace or withdraw an attempt. A discarded attempt stays discarded."""
        self._events.pop(event.attempt_id, None)
        if event.attempt:
            self._events[event.attempt_id] = event
            if event.attempt.discarded:
                self._discarded_ids.add(event.attempt_id)
        self._rebuild_attempts()

    def set_discarded(self, attempt_id: int, *, discarded: bool) -> None:
        """Exclude an attempt's measurement from the biometry, or include it again."""
        if discarded:
            self._discarded_ids.add(attempt_id)
        else:
            self._discarded_ids.discard(attempt_id)
        self._rebuild_attempts()

    def mark_simulated(self) -> None:
        """Note that a source of the scan is simulated."""
        self.record.simulated = True

    def _rebuild_attempts(self) -> None:
        """Replace the list, so that a shallow copy of the record is a snapshot."""
        self.record.attempts = [
            attempt.model_copy(update={"discarded": attempt_id in self._discarded_ids})
            for attempt_id, attempt, _ in self._events.values()
            if attempt
        ]
