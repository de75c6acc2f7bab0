"""The linear regression from similarities to δ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from sonoskill.errors import InputError
from sonoskill_models.assessment.statistics import compute_rmse
from sonoskill_models.study.labelling.comparison import DiagnosticFrameComparison

_MIN_FRAME_COUNT = 12


@dataclass(frozen=True)
class SurrogateRegression:
    regression: LinearRegression
    clip_count: int
    frame_count: int
    held_out_rmse: float
    """Of δ, on annotated clips left out of the fit, in up to five folds."""
    constant_rmse: float

    def estimate_deltas(self, comparison: DiagnosticFrameComparison) -> list[float]:
        """Return the estimated δ, from 0 to 1, of each frame of `comparison`."""
        deltas: list[float] = self.regression.predict(comparison.similarities).clip(0, 1).tolist()
        return deltas


def fit_surrogate(
    task: str, comparisons: Sequence[DiagnosticFrameComparison]
) -> SurrogateRegression:
    """Fit the regression of `task` on the annotated, non-diagnostic frames of `comparisons`.

    Raise `InputError` if there are fewer than 12 such frames or 2 clips, or if the held-out RMSE is
    no better than a constant's.
    """
    rows = [
        (row, clip.annotated[frame], number)
        for number, clip in enumerate(comparisons)
        for frame, row in zip(clip.frames, clip.similarities, strict=True)
        if frame in clip.annotated and frame != clip.info.diagnostic_frame
    ]
    clip_count = len({number for *_, number in rows})
    if clip_count < 2 or len(rows) < _MIN_FRAME_COUNT:
        raise InputError(
            f"{task.upper()} has shapes drawn on {len(rows)} frames of {clip_count} clips; annotate"
            f" at least {_MIN_FRAME_COUNT} frames over 2 clips, besides their diagnostic frames"
        )
    similarities, deltas, groups = (np.array(column) for column in zip(*rows, strict=True))
    folds = GroupKFold(min(clip_count, 5))
    held_out = cross_val_predict(LinearRegression(), similarities, deltas, groups=groups, cv=folds)
    regression = LinearRegression().fit(similarities, deltas)
    errors = compute_rmse(deltas, held_out.clip(0, 1)), float(deltas.std())
    if errors[0] >= errors[1]:
        raise InputError(
            f"{task.upper()}'s regression has an RMSE of {errors[0]:.3f} on held-out clips, no"
            f" better than a constant's {errors[1]:.3f}; annotate more clips"
        )
    return SurrogateRegression(regression, clip_count, len(rows), *errors)
