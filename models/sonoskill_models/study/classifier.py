"""Training one task's frame classifier on mixed labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sonoskill.arrays import BoolArray, FloatArray, IndexArray
from sonoskill.errors import InputError
from sonoskill_models.assessment.statistics import compute_balanced_accuracy
from sonoskill_models.study.architectures import TrainableArchitecture
from sonoskill_models.study.cache import CachedClip
from sonoskill_models.training.training_loop import Batch, TrainingSchedule, train_network

_CLIPS_PER_CLASS, _FRAMES_PER_CLIP = 8, 4


def get_labels(clips: Sequence[CachedClip], delta_min: float) -> BoolArray:
    """Return whether δ ≤ `delta_min`, for every frame of `clips`."""
    return np.concatenate([clip.delta <= delta_min for clip in clips] or [np.empty(0, bool)])


def has_both_classes(clips: Sequence[CachedClip], delta_min: float) -> bool:
    """Return whether `clips` have both positive and negative frames at `delta_min`."""
    return len(np.unique(get_labels(clips, delta_min))) == 2


def require_both_classes(subset_name: str, clips: Sequence[CachedClip], delta_min: float) -> None:
    """Raise `InputError`, naming `subset_name`, if `clips` have one class at `delta_min`."""
    if not has_both_classes(clips, delta_min):
        all_positive = get_labels(clips, delta_min).all()
        class_name, remedy = ("positive", "lower") if all_positive else ("negative", "raise")
        raise InputError(
            f"every {clips[0].task.upper()} frame of the {subset_name} clips is {class_name} at"
            f" δ_min {delta_min:g}: {remedy} --delta-min,"
            " or add clips with frames on and off the plane"
        )


def train_classifier(
    architecture: TrainableArchitecture,
    clips: Sequence[CachedClip],
    validation: Sequence[CachedClip],
    delta_min: float,
    schedule: TrainingSchedule,
    checkpoint: Path,
) -> nn.Module:
    """Train a classifier of `architecture` on `clips`, by cross-entropy on balanced batches.

    A frame is positive if δ ≤ `delta_min`. Training follows `schedule` and resumes from
    `checkpoint`. The returned weights have the best balanced accuracy on `validation`.
    """
    torch.manual_seed(schedule.seed)
    network = architecture.create_classifier(clips[0].task)
    classes = [
        [(clip, rows) for clip in clips if (rows := _find_rows(clip, delta_min, label)).size]
        for label in (False, True)
    ]

    def sample_batch(rng: np.random.Generator) -> Batch:
        inputs = [
            architecture.load_classifier_inputs(clip, rng.choice(rows, _FRAMES_PER_CLIP))
            for members in classes
            for clip, rows in (
                members[n] for n in rng.integers(len(members), size=_CLIPS_PER_CLASS)
            )
        ]
        labels = torch.arange(2.0).repeat_interleave(_CLIPS_PER_CLASS * _FRAMES_PER_CLIP)
        return {"inputs": torch.from_numpy(np.concatenate(inputs)), "labels": labels}

    def compute_loss(batch: Batch) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            network(batch["inputs"]), batch["labels"]
        )

    def compute_validation_metric() -> float:
        flagged = np.concatenate(
            [architecture.predict_probabilities(network, c) > 0.5 for c in validation]
        )
        return compute_balanced_accuracy(get_labels(validation, delta_min), flagged)

    train_network(
        network,
        sample_batch,
        compute_loss,
        schedule,
        checkpoint,
        validation_metric=compute_validation_metric,
    )
    return network


def compute_cut_off(specificity: float, positive: BoolArray, probability: FloatArray) -> float:
    """Return the lowest cut-off on `probability` with `specificity` on the labels `positive`."""
    quantile = np.quantile(probability[~positive], specificity, method="higher")
    return min(float(np.ceil(quantile * 1e4)) / 1e4, 0.9999)


def _find_rows(clip: CachedClip, delta_min: float, label: bool) -> IndexArray:
    return np.flatnonzero(get_labels([clip], delta_min) == label)
