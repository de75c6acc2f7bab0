"""One task on one split: the classifier, then the skill predictor, then the test."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sonoskill.arrays import BoolArray, FloatArray
from sonoskill.errors import InputError
from sonoskill.tasks import get_delta_min
from sonoskill_models.study import classifier
from sonoskill_models.study.architectures import Architecture, TrainableArchitecture
from sonoskill_models.study.cache import CachedClip
from sonoskill_models.study.options import Hyperparameters
from sonoskill_models.study.splits import Split, split_in_half
from sonoskill_models.training.skill_spec import SkillSpec
from sonoskill_models.training.skill_training import (
    ClipPredictions,
    SkillScoreSeries,
    compute_mean_scores,
    compute_score_series,
    train_predictor,
)
from sonoskill_models.training.training_loop import TrainingSchedule


@dataclass(frozen=True)
class TrainingConfig:
    """How long each network trains, and where its checkpoints go."""

    steps: int
    seed: int
    work_directory: Path


class Experiment:
    """One task on one split, trained lazily. A checkpoint's name hashes all its settings."""

    def __init__(
        self,
        architecture: Architecture,
        split: Split,
        task: str,
        hyperparameters: Hyperparameters,
        config: TrainingConfig,
    ) -> None:
        self.architecture, self.task, self.hyperparameters = architecture, task, hyperparameters
        self.split = split.select_task(task)
        self.delta_min = hyperparameters.delta_min or get_delta_min(task)
        self._config = config

    @cached_property
    def classifier(self) -> nn.Module | None:
        """The trained classifier, or None if the task model has fixed weights."""
        classifier.require_both_classes("training", self.split.train, self.delta_min)
        classifier.require_both_classes("validation", self.split.validation, self.delta_min)
        return self._train_classifier(self.split.train)

    @cached_property
    def spec(self) -> SkillSpec:
        hyperparameters = self.hyperparameters
        cut_off = self.architecture.get_cut_off(self.task)
        if hyperparameters.specificity:
            cut_off = classifier.compute_cut_off(
                hyperparameters.specificity, *_concatenate_predictions(self._validation_runs)
            )
        return SkillSpec(
            hyperparameters.tau_pos, hyperparameters.tau_acc, cut_off, hyperparameters.modality
        )

    @cached_property
    def training_runs(self) -> list[ClipPredictions]:
        """The predictions for each half of the training clips, by a classifier of the other half.

        On its own training clips a classifier is nearly always right, so `acc` would be 1.
        """
        runs = []
        first, second = split_in_half(self.split.train)
        for held_out_clips, training_clips in ((first, second), (second, first)):
            if classifier.has_both_classes(training_clips, self.delta_min):
                runs += self._predict_clips(self._train_classifier(training_clips), held_out_clips)
        return runs or self._validation_runs

    @cached_property
    def predictor(self) -> nn.Module:
        spec, config = self.spec, self._config
        if max(map(len, self.training_runs)) < spec.tau:
            raise InputError(
                f"every {self.task.upper()} training clip is shorter than τ = {spec.tau} frames:"
                " use longer clips, or a lower --tau-acc"
            )
        torch.manual_seed(config.seed)
        network = self.architecture.create_predictor(self.task, spec)
        train_predictor(
            network,
            spec,
            self.training_runs,
            TrainingSchedule(config.steps, self.architecture.predictor_learning_rate, config.seed),
            self._get_checkpoint_path("skill", self.split.train, spec),
            validation=self._validation_runs,
        )
        return network

    @cached_property
    def test_flags(self) -> tuple[BoolArray, BoolArray]:
        """The label and the flag of every test frame."""
        positive, probability = _concatenate_predictions(self.test_runs)
        return positive, probability > self.spec.cut_off

    @cached_property
    def test_curves(self) -> list[dict[str, SkillScoreSeries]]:
        return [compute_score_series(self.predictor, self.spec, run) for run in self.test_runs]

    @cached_property
    def constants(self) -> dict[str, float]:
        return compute_mean_scores(self.spec, self.training_runs)

    @cached_property
    def _validation_runs(self) -> list[ClipPredictions]:
        return self._predict_clips(self.classifier, self.split.validation)

    @cached_property
    def test_runs(self) -> list[ClipPredictions]:
        return self._predict_clips(self.classifier, self.split.test)

    def _train_classifier(self, clips: Sequence[CachedClip]) -> nn.Module | None:
        if not isinstance(self.architecture, TrainableArchitecture):
            return None
        schedule = TrainingSchedule(
            self._config.steps, self.architecture.classifier_learning_rate, self._config.seed
        )
        checkpoint = self._get_checkpoint_path("flags", clips)
        return classifier.train_classifier(
            self.architecture, clips, self.split.validation, self.delta_min, schedule, checkpoint
        )

    def _predict_clips(
        self, network: nn.Module | None, clips: Sequence[CachedClip]
    ) -> list[ClipPredictions]:
        runs = []
        for clip in clips:
            probability = self.architecture.predict_probabilities(network, clip)
            entries = self.architecture.build_ring_entries(clip, probability)
            positive = classifier.get_labels([clip], self.delta_min)
            runs.append(
                ClipPredictions(
                    entries, np.array(clip.load_column("motion")), probability, positive
                )
            )
        return runs

    def _get_checkpoint_path(
        self, kind: str, clips: Sequence[CachedClip], *extra_settings: object
    ) -> Path:
        architecture, config = self.architecture, self._config
        cache_names = [
            [clip.directory.name for clip in subset] for subset in (clips, self.split.validation)
        ]
        settings = (architecture.name, architecture.context_frames, config.steps, config.seed)
        digest = hashlib.sha256(
            repr((settings, cache_names, self.delta_min, extra_settings)).encode()
        ).hexdigest()
        return config.work_directory / f"{self.task}-{kind}-{digest[:10]}.pt"


def _concatenate_predictions(runs: Sequence[ClipPredictions]) -> tuple[BoolArray, FloatArray]:
    """Return the label and the probability of every frame of `runs`."""
    return np.concatenate([r.positive for r in runs]), np.concatenate([r.probability for r in runs])
