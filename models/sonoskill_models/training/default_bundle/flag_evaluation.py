"""A classifier's flags on one task, beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sonoskill.arrays import BoolArray, FloatArray
from sonoskill.shapes import compute_delta
from sonoskill_models.scoring.task_model import FramePrediction, TaskPrediction
from sonoskill_models.training.samples.stills import STANDARD_PLANES, Still


@dataclass(frozen=True)
class FlagEvaluation:
    """Each array has one row for each image."""

    groups: NDArray[np.str_]
    """The unit of resampling, such as the subject."""
    truth: BoolArray
    probability: FloatArray
    flagged: BoolArray
    size_error: FloatArray
    """The outline's relative error against the diagnostic size; NaN where either is unknown."""
    true_delta: FloatArray
    """The section's own δ; NaN where it is unknown."""
    offset_mm: FloatArray
    """The model's estimate of the distance from the plane, or 0."""

    @classmethod
    def from_rows(
        cls, rows: Sequence[tuple[str, bool, TaskPrediction, float | None, float | None]]
    ) -> Self:
        """Build from each image's group, truth, prediction, diagnostic size in pixels and δ."""
        groups, truth, predictions, sizes_px, deltas = zip(*rows, strict=True)
        errors = [
            compute_delta(prediction.outline.size, size_px)
            if prediction.outline and size_px
            else np.nan
            for prediction, size_px in zip(predictions, sizes_px, strict=True)
        ]
        return cls(
            np.array(groups),
            np.array(truth),
            np.array([prediction.probability for prediction in predictions]),
            np.array([prediction.positive for prediction in predictions]),
            np.array(errors),
            np.array(deltas, float),
            np.array([prediction.offset_mm or 0 for prediction in predictions]),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the rows of `parts`."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def select_rows(self, mask: BoolArray) -> Self:
        """Return the rows where `mask` is true."""
        return type(self)(*(getattr(self, field.name)[mask] for field in fields(self)))

    def split_errors(self) -> list[FloatArray]:
        """Return `size_error` for each data set, which is a group's name up to its slash."""
        datasets = np.array([group.partition("/")[0] for group in self.groups])
        return [self.size_error[datasets == dataset] for dataset in np.unique(datasets)]

    @property
    def measured(self) -> Self:
        """The flagged rows whose error of size is known."""
        return self.select_rows(self.flagged & np.isfinite(self.size_error))


def evaluate_stills(
    stills: Sequence[Still], predictions: Sequence[FramePrediction], task: str
) -> FlagEvaluation:
    """Compare the `predictions` for `task` with the published planes and outlines of `stills`."""
    rows = []
    for still, prediction in zip(stills, predictions, strict=True):
        is_plane = STANDARD_PLANES.get(still.view) == task
        size_px = still.outline.size if is_plane and still.outline else None
        group = f"{still.dataset}/{still.subject}"
        rows.append((group, is_plane, prediction.tasks[task], size_px, None))
    return FlagEvaluation.from_rows(rows)
