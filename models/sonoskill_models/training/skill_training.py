"""Training a skill predictor on a task model's outputs, and evaluating it against baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from sonoskill.arrays import BoolArray, FloatArray, IndexArray, NumericArray
from sonoskill_models.assessment.statistics import compute_rmse
from sonoskill_models.training.skill_spec import SkillSpec
from sonoskill_models.training.training_loop import (
    Batch,
    TrainingSchedule,
    run_network,
    train_network,
)

BATCH_SIZE = 64
_EVALUATION_STRIDE = 5


@dataclass(frozen=True)
class ClipPredictions:
    """A task model's run over one clip that it did not train on. One row a frame, at 30 Hz."""

    embeddings: NumericArray
    motion: FloatArray
    probability: FloatArray
    positive: BoolArray
    """The true label."""

    def __len__(self) -> int:
        return len(self.positive)

    def compute_correctness(self, cut_off: float) -> BoolArray:
        """Return whether each frame's flag at the probability `cut_off` equals its label."""
        is_correct: BoolArray = (self.probability > cut_off) == self.positive
        return is_correct


@dataclass(frozen=True)
class SkillScoreSeries:
    """One score along one clip, at the frames whose window is full."""

    frames: IndexArray
    true: FloatArray
    predicted: FloatArray
    confidence: FloatArray
    """The baseline that needs no predictor: the window's mean of max(p, 1 − p)."""


def compute_window_means(values: NumericArray, tau: int) -> FloatArray:
    """Return at each index the mean of the last `tau` `values`, or NaN if there are fewer.

    `pos` is this for the probabilities, and `acc` for the correctness of the flags.
    """
    sums = np.concatenate([[0], np.cumsum(values, dtype=float)])
    return np.concatenate([np.full(tau - 1, np.nan), (sums[tau:] - sums[:-tau]) / tau])[
        : len(values)
    ]


def train_predictor(
    network: nn.Module,
    spec: SkillSpec,
    runs: Sequence[ClipPredictions],
    schedule: TrainingSchedule,
    checkpoint: Path,
    *,
    validation: Sequence[ClipPredictions] = (),
) -> None:
    """Train `network` in place on `runs`, minimising both scores' mean squared error.

    `spec` gives the window lengths. Training follows `schedule` and resumes from `checkpoint`. With
    `validation` runs, the weights with the lowest RMSE on them are retained.
    """
    tau = spec.tau

    def draw_batch(rng: np.random.Generator) -> Batch:
        sampled_runs = [runs[index] for index in rng.integers(len(runs), size=BATCH_SIZE).tolist()]
        ends = [
            (run, int(rng.integers(min(spec.tau_pos, len(run)), len(run) + 1)))
            for run in sampled_runs
        ]
        batch = {
            "embeddings": [extract_window(run.embeddings, end, tau) for run, end in ends],
            "motion": [
                _augment_motion(extract_window(run.motion, end, tau), rng) for run, end in ends
            ],
            "pos": [extract_window(run.probability, end, spec.tau_pos) for run, end in ends],
            "acc": [
                extract_window(run.compute_correctness(spec.cut_off), end, spec.tau_acc)
                for run, end in ends
            ],
            "full": [end >= spec.tau_acc for _, end in ends],
        }
        return {name: torch.from_numpy(np.array(rows)) for name, rows in batch.items()}

    def compute_loss(batch: Batch) -> Tensor:
        pos, acc = network(batch["embeddings"], batch["motion"])
        is_correct = batch["acc"].float()
        acc_loss = (acc.mean(1) - is_correct.mean(1)).square()
        if acc.shape == is_correct.shape:  # A predictor with frame outputs also gets a frame loss.
            frame_losses = functional.binary_cross_entropy(acc, is_correct, reduction="none")
            acc_loss = acc_loss + 0.2 * frame_losses.mean(1)
        losses: Tensor = (pos.mean(1) - batch["pos"].mean(1)).square() + acc_loss * batch["full"]
        return losses.mean()

    def compute_validation_metric() -> float:
        series = [
            score_series
            for run in validation
            for score_series in compute_score_series(network, spec, run).values()
        ]
        return -float(
            np.nanmean(
                [compute_rmse(score_series.true, score_series.predicted) for score_series in series]
            )
        )

    train_network(
        network,
        draw_batch,
        compute_loss,
        schedule,
        checkpoint,
        validation_metric=compute_validation_metric if validation else None,
    )


def compute_score_series(
    network: nn.Module, spec: SkillSpec, run: ClipPredictions
) -> dict[str, SkillScoreSeries]:
    """Return the true `pos` and `acc` of `run`, and those of `network`, at every fifth frame."""
    tau = spec.tau
    frames = np.arange(len(run) - 1, -1, -_EVALUATION_STRIDE)[::-1]
    outputs = [
        run_network(
            network,
            np.array([extract_window(run.embeddings, frame + 1, tau) for frame in chunk.tolist()]),
            np.array([extract_window(run.motion, frame + 1, tau) for frame in chunk.tolist()]),
        )
        for chunk in np.array_split(frames, -(-len(frames) // BATCH_SIZE))
    ]
    targets: dict[str, tuple[NumericArray, int]] = {
        "pos": (run.probability, spec.tau_pos),
        "acc": (run.compute_correctness(spec.cut_off), spec.tau_acc),
    }
    confidence = np.maximum(run.probability, 1 - run.probability)
    series = {}
    for column, (score, (values, length)) in enumerate(targets.items()):
        predicted = torch.cat([output[column].mean(1) for output in outputs]).cpu().numpy()
        is_full = frames >= length - 1
        series[score] = SkillScoreSeries(
            frames[is_full],
            compute_window_means(values, length)[frames[is_full]],
            predicted[is_full],
            compute_window_means(confidence, length)[frames[is_full]],
        )
    return series


def compute_mean_scores(spec: SkillSpec, runs: Sequence[ClipPredictions]) -> dict[str, float]:
    """Return the constant baseline: each score's mean over the windows of `spec` in `runs`."""
    pos = [compute_window_means(run.probability, spec.tau_pos) for run in runs]
    acc = [
        compute_window_means(run.compute_correctness(spec.cut_off), spec.tau_acc) for run in runs
    ]
    return {
        "pos": float(np.nanmean(np.concatenate(pos))),
        "acc": float(np.nanmean(np.concatenate(acc))),
    }


def extract_window[Value: np.generic](values: NDArray[Value], end: int, tau: int) -> NDArray[Value]:
    """Return the `tau` rows of `values` before the index `end`, zero-padded at the start."""
    rows = np.zeros((tau, *values.shape[1:]), values.dtype)
    rows[max(tau - end, 0) :] = values[max(end - tau, 0) : end]
    return rows


def _augment_motion(motion: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Scale the angular velocity of `motion` in place, and simulate an absent IMU or a dropout."""
    motion[:, :3] *= np.exp(rng.normal(0, 0.5))
    sample = rng.random()
    if sample < 0.3:
        motion[:] = 0
    elif sample < 0.5:
        start = rng.integers(len(motion))
        motion[start : start + rng.integers(2, 60)] = 0
    return motion
