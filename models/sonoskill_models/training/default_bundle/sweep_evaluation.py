"""Scoring the runs of real abdominal sweeps as videos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonoskill.frames import FRAME_RATE_HZ, Frame
from sonoskill.messages import Measurement
from sonoskill.tasks import AC
from sonoskill_models.inference.models import Models
from sonoskill_models.scorer import Scorer
from sonoskill_models.scoring.task_model import TaskPrediction
from sonoskill_models.training.default_bundle.flag_evaluation import FlagEvaluation
from sonoskill_models.training.samples.dataset_files import read_grey_image
from sonoskill_models.training.samples.sweep_frames import SweepFrame, split_into_runs


@dataclass(frozen=True)
class ScoredRun:
    frames: list[SweepFrame]
    predictions: list[TaskPrediction]
    measurements: list[Measurement]
    """Those of its AC attempts."""

    @property
    def evaluation(self) -> FlagEvaluation:
        """The frames' flags, with the readers' label `optimal` as the truth."""
        return FlagEvaluation.from_rows(
            [
                (frame.case, frame.is_optimal, prediction, frame.diagnostic_size_px, frame.delta)
                for frame, prediction in zip(self.frames, self.predictions, strict=True)
            ]
        )


def score_sweep_runs(frames: Sequence[SweepFrame], models: Models) -> list[ScoredRun]:
    """Score each run of consecutive `frames` as one video of 30 Hz, with no task named."""
    scored_runs = []
    for run in split_into_runs(frames):
        scorer = Scorer(models)
        results = [
            scorer.score(Frame(index, index / FRAME_RATE_HZ, read_grey_image(frame.path)))
            for index, frame in enumerate(run)
        ]
        attempts = [attempt for result in results for attempt in result.attempts] + scorer.finish()
        predictions = [
            r.prediction.tasks[AC.name] if r.prediction else TaskPrediction() for r in results
        ]
        measurements = [a.measurement for a in attempts if a.task == AC.name and a.measurement]
        scored_runs.append(ScoredRun(run, predictions, measurements))
    return scored_runs


def list_measurement_errors(runs: Sequence[ScoredRun]) -> list[tuple[float, float | None]]:
    """Return each measurement's error against b*, and its interval's half-width, as fractions."""
    return [
        (float(np.abs(size_px / measurement.size_px - 1)), measurement.relative_error)
        for run in runs
        for measurement in run.measurements
        if (size_px := run.frames[0].diagnostic_size_px) and measurement.size_px
    ]
