"""The training stages of the default task network. docs/training.md explains them."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from sonoskill.files import atomic_write_path
from sonoskill_models.simulation.subject import Subject
from sonoskill_models.training.head_training import train_classification_heads
from sonoskill_models.training.quantisation_training import equalise_channels, simulate_quantisation
from sonoskill_models.training.samples.sampler import Sampler
from sonoskill_models.training.samples.training_examples import TrainingExamples
from sonoskill_models.training.task_network import TaskNetwork
from sonoskill_models.training.task_training import train_task_network
from sonoskill_models.training.training_loop import TrainingSchedule


@dataclass(frozen=True)
class Stage:
    name: str
    schedule: TrainingSchedule
    batch_size: int = 128
    is_quantised: bool = False
    train: Callable[..., None] = train_task_network


STILLS = Stage("stills", TrainingSchedule(9000, 2.5e-3, seed=0))
FOLD = Stage("without", TrainingSchedule(2000, 1.2e-3, seed=1))
FINAL = Stage("final", TrainingSchedule(12000, 1.5e-3, seed=2))
QUANTISED = Stage("quantised", TrainingSchedule(1500, 1.5e-4, seed=3), is_quantised=True)
REFINED = Stage("refined", TrainingSchedule(3000, 6e-4, seed=5), batch_size=32)
REQUANTISED = Stage("requantised", TrainingSchedule(300, 6e-5, seed=6), 32, is_quantised=True)
"""These two start from a bundle. The first takes about an hour of one core."""
HEADS = Stage(
    "heads", TrainingSchedule(4000, 1.5e-3, seed=7), 256, train=train_classification_heads
)


class TaskStages:
    """Trains each stage when its network is first requested, and stores it in `work_directory`.

    `load_examples` is called only if a stage has to train. `effort` scales each stage's length.
    With a `start` network, `REFINED` and `REQUANTISED` replace the first three stages.
    """

    def __init__(
        self,
        load_examples: Callable[[], TrainingExamples],
        heads: Sequence[Subject],
        work_directory: Path,
        *,
        effort: float,
        start: TaskNetwork | None = None,
    ) -> None:
        self._load_examples, self._heads, self._work_directory = (
            load_examples,
            heads,
            work_directory,
        )
        self._effort, self._start = effort, start

    def describe_stages(self) -> list[str]:
        """Return one line for each stage that leads to the final network."""
        stages = [REFINED, REQUANTISED] if self._start else [STILLS, FINAL, QUANTISED]
        return [
            f"{stage.name}: {stage.schedule.scale_steps(self._effort).steps:,} batches of"
            f" {stage.batch_size} at a peak learning rate of {stage.schedule.learning_rate:g}"
            for stage in [*stages, HEADS]
        ]

    def has_fold_networks(self) -> bool:
        """Return whether the work directory holds a finished network for each left-out head."""
        return all(self._get_weights_file(f"{FOLD.name}-{h.name}").exists() for h in self._heads)

    def build_final_network(self) -> TaskNetwork:
        """Return the network to serve, which has seen every head volume."""
        return self._run_stage(HEADS, self._build_quantised_network, self._heads)

    def build_fold_network(self, left_out: Subject) -> TaskNetwork:
        """Return a network that has not seen the head volume `left_out`."""
        heads = [head for head in self._heads if head is not left_out]
        return self._run_stage(FOLD, self._build_stills_network, heads, f"-{left_out.name}")

    def _build_quantised_network(self) -> TaskNetwork:
        stage = REQUANTISED if self._start else QUANTISED
        return self._run_stage(stage, self._build_equalised_network, self._heads)

    def _build_equalised_network(self) -> TaskNetwork:
        if start := self._start:
            network = self._run_stage(REFINED, lambda: copy.deepcopy(start), self._heads)
        else:
            network = self._run_stage(FINAL, self._build_stills_network, self._heads)
        equalise_channels(network)
        return network

    def _build_stills_network(self) -> TaskNetwork:
        torch.manual_seed(0)
        return self._run_stage(STILLS, lambda: TaskNetwork(pretrained=True), [])

    def _run_stage(
        self,
        stage: Stage,
        build_start: Callable[[], TaskNetwork],
        heads: Sequence[Subject],
        suffix: str = "",
    ) -> TaskNetwork:
        weights = self._get_weights_file(stage.name + suffix)
        if not weights.exists():
            checkpoint = self._work_directory / f"{stage.name}{suffix}.pt"
            network, schedule = build_start(), stage.schedule.scale_steps(self._effort)
            sampler = Sampler(self._examples, heads)
            with simulate_quantisation(network) if stage.is_quantised else nullcontext():
                stage.train(network, sampler, schedule, checkpoint, batch_size=stage.batch_size)
            with atomic_write_path(weights) as temporary_path:
                torch.save(network.state_dict(), temporary_path)
            checkpoint.unlink()
        network = TaskNetwork(pretrained=False).eval()
        network.load_state_dict(torch.load(weights))
        return network

    def _get_weights_file(self, name: str) -> Path:
        return self._work_directory / f"{name}.weights.pt"

    @cached_property
    def _examples(self) -> TrainingExamples:
        self._work_directory.mkdir(parents=True, exist_ok=True)
        return self._load_examples()
