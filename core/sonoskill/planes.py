"""The verdict on each biometry plane of an exam, from the best stored image of that plane."""

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Self

from pydantic import BaseModel

from sonoskill.criteria import Criteria, Criterion
from sonoskill.messages import Attempt, Hint, Measurement


class PlaneStatus(StrEnum):
    PASS = auto()
    FAIL = auto()
    MISSING = auto()


class PlaneImage(BaseModel):
    """An image of one task's anatomy: a stored still, or the frame that represents an attempt."""

    task: str
    clip: str | None = None
    """The code of the still's clip. Only the record of an exam sets it."""
    frame: int = 0
    probability: float
    positive: bool
    hint: Hint | None = None
    criteria: Criteria = {}
    size_mm: float | None = None
    """The outline's size, whether or not the image is fit to measure."""
    measurement: Measurement | None = None
    """Set only if the size may enter the biometry."""

    @classmethod
    def from_attempt(cls, attempt: Attempt) -> Self:
        """Return the image of `attempt`: its chosen frame or, without a freeze, its best frame."""
        chosen, frame = attempt.chosen, attempt.chosen or attempt.best_frame
        return cls(
            task=attempt.task,
            frame=frame.frame if frame else 0,
            probability=frame.probability if frame else 0,
            positive=chosen.positive if chosen else attempt.reached,
            hint=chosen.hint if chosen else None,
            criteria=(frame and frame.criteria) or {},
            size_mm=attempt.measurement.size_mm if attempt.measurement else None,
            measurement=attempt.measurement,
        )

    @property
    def failed_criteria(self) -> list[Criterion]:
        """The criteria that are false. One that is None is not a failure."""
        return [name for name, is_met in self.criteria.items() if is_met is False]

    @property
    def passed(self) -> bool:
        """Whether the image is fit to measure and fails no criterion."""
        return self.positive and not self.failed_criteria

    @property
    def failure_reasons(self) -> list[Criterion | Hint]:
        """The failed criteria or, if there are none, why the image is not fit to measure."""
        return [] if self.passed else [*self.failed_criteria] or [self.hint or Hint.OFF_PLANE]

    @property
    def is_cerebellar(self) -> bool:
        return Criterion.CEREBELLUM_ABSENT in self.failed_criteria

    @property
    def rank(self) -> tuple[bool, bool, bool, int, bool, float]:
        """A sort key that puts the best image of a task first."""
        return (
            not self.passed,
            self.is_cerebellar,
            not self.positive,
            len(self.failed_criteria),
            self.size_mm is None,
            -self.probability,
        )


class PlaneResult(BaseModel):
    """What an exam holds for one task."""

    status: PlaneStatus
    best_image: PlaneImage | None = None
    failed_criteria: list[Criterion] = []
    size_mm: float | None = None
    """The size on the best image."""
    repeats_disagree: bool = False
    """Whether the images that are fit to measure differ in size, as twins might."""


def judge_plane(images: Sequence[PlaneImage], *, repeats_disagree: bool) -> PlaneResult:
    """Return the verdict on a task from all of an exam's `images` of it. The earlier wins a tie."""
    if not images:
        return PlaneResult(status=PlaneStatus.MISSING)
    best_image = min(images, key=lambda image: image.rank)
    return PlaneResult(
        status=PlaneStatus.PASS if best_image.passed else PlaneStatus.FAIL,
        best_image=best_image,
        failed_criteria=best_image.failed_criteria,
        size_mm=best_image.size_mm,
        repeats_disagree=repeats_disagree,
    )
