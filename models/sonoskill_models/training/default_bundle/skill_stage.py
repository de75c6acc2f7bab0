"""The default skill predictors. A correction ships only where left-out heads confirm it."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from sonoskill_models.assessment.statistics import compute_rmse
from sonoskill_models.training.default_bundle.simulated_sweeps import (
    is_aimed_at_edge,
    prepend_other_anatomy,
)
from sonoskill_models.training.skill_network import SkillNetwork
from sonoskill_models.training.skill_spec import SkillSpec
from sonoskill_models.training.skill_training import (
    ClipPredictions,
    compute_score_series,
    train_predictor,
)
from sonoskill_models.training.training_loop import TrainingSchedule

SKILL_SCHEDULE = TrainingSchedule(1000, 5e-3)

log = logging.getLogger(__name__)


class SkillStage:
    """Learns from `head_runs`: each head's sweeps, judged by a model that has not seen it."""

    def __init__(
        self,
        head_runs: Mapping[str, Sequence[ClipPredictions]],
        work_directory: Path,
        effort: float,
    ) -> None:
        self._head_runs, self._work_directory = head_runs, work_directory
        self._schedule = SKILL_SCHEDULE.scale_steps(effort)

    def build_head_predictor(self) -> SkillNetwork:
        """Return the trained predictor if it beats the confidence on every left-out head.

        Otherwise return an untrained one, whose `acc` is exactly mean(max(p, 1 − p)).
        """
        errors = [self.measure_left_out_errors(name) for name in self._head_runs]
        log.info("acc's RMSE by left-out head, corrected and not: %s", np.round(errors, 3).tolist())
        is_better = errors and all(corrected < confidence for corrected, confidence in errors)
        return self._train_predictor(None) if is_better else SkillNetwork(SkillSpec())

    def measure_left_out_errors(self, head_name: str) -> tuple[float, float]:
        """Return the RMSE of `acc` on that head, with the others' correction and without one."""
        predictor = self._train_predictor(head_name)
        series = [
            compute_score_series(predictor, predictor.spec, run)["acc"]
            for run in self._head_runs[head_name]
        ]
        true, predicted, confidence = (
            np.concatenate([getattr(run_series, field) for run_series in series])
            for field in ("true", "predicted", "confidence")
        )
        return compute_rmse(true, predicted), compute_rmse(true, confidence)

    def _train_predictor(self, left_out: str | None) -> SkillNetwork:
        runs: list[ClipPredictions] = []
        for head_runs in (runs for name, runs in self._head_runs.items() if name != left_out):
            # Operators settle at the edge of the plane less often than these sweeps do.
            runs += [run for index, run in enumerate(head_runs) if not is_aimed_at_edge(index)]
            runs += [*head_runs, *map(prepend_other_anatomy, head_runs[::4])]
        torch.manual_seed(0)
        network = SkillNetwork(SkillSpec())
        checkpoint = self._work_directory / f"skill-without-{left_out or 'none'}.pt"
        train_predictor(network, network.spec, runs, self._schedule, checkpoint)
        return network
