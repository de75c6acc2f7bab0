"""A bundle's skill predictors, each of which runs alone."""

from collections.abc import Iterable
from pathlib import Path

from sonoskill.arrays import FloatArray
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.runtime import Network, Tensors


class SkillPredictor:
    """The network in `file`, which predicts `pos` and `acc` for one task or for several."""

    def __init__(self, file: Path, device: Device) -> None:
        self._network = Network(file, device)
        self._prefixes = list(dict.fromkeys(n.rpartition(".")[0] for n in self._network.outputs))
        self.input_tasks = self._prefixes if "findings" in self._network.inputs else None
        """The rows of its input `findings`, or None if it reads embeddings instead."""

    def serves_task(self, task: str) -> bool:
        """Return whether an output is named after `task`, or has a column for every task."""
        return task in self._prefixes or "" in self._prefixes

    def predict_scores(self, ring: FloatArray, motion: FloatArray) -> Tensors:
        """Return the outputs for one window: a (τ, …) `ring`, and (τ, 4) `motion`."""
        ring_name = "findings" if self.input_tasks else "embeddings"
        return self._network({ring_name: ring[None], "motion": motion[None]})


def load_skill_predictors(
    files: Iterable[Path], tasks: Iterable[str], device: Device
) -> dict[str, SkillPredictor]:
    """Return the predictor of each of `tasks` that has one: the first in `files` to serve it."""
    predictors = [SkillPredictor(file, device) for file in files]
    return {task: p for task in tasks for p in reversed(predictors) if p.serves_task(task)}
