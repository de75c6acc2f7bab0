"""A site's clips, split and ready for experiments."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sonoskill.errors import InputError
from sonoskill.motion import MIN_MOTION_COVERAGE
from sonoskill.tasks import TASKS, get_delta_min
from sonoskill_models.inference.models import Models
from sonoskill_models.study.architectures import (
    Architecture,
    FineTunedArchitecture,
    PaperArchitecture,
)
from sonoskill_models.study.cache import CachedClip, cache_clips
from sonoskill_models.study.experiment import Experiment, TrainingConfig
from sonoskill_models.study.options import DEFAULT_HYPERPARAMETERS, Hyperparameters, PaperOptions
from sonoskill_models.study.splits import Split, make_splits


class Study:
    """The experiments of every task and split, cached by their hyperparameters."""

    def __init__(
        self,
        architecture: Architecture,
        clips: Sequence[CachedClip],
        splits: Sequence[Split],
        config: TrainingConfig,
    ) -> None:
        self.architecture, self.clips, self.splits = architecture, clips, splits
        self.tasks = [
            task
            for task in dict.fromkeys([*TASKS, *(c.task for c in clips)])
            if splits[0].select_task(task).train
        ]
        motion_clip_count = sum(clip.motion_coverage >= MIN_MOTION_COVERAGE for clip in clips)
        self.has_motion = motion_clip_count >= MIN_MOTION_COVERAGE * len(clips)
        """Whether enough clips have motion to report any metric about it."""
        self._config = config
        self._experiments: dict[tuple[str, str, Hyperparameters], Experiment] = {}

    def get_experiments(
        self, task: str, hyperparameters: Hyperparameters = DEFAULT_HYPERPARAMETERS
    ) -> list[Experiment]:
        """Return one experiment for each split, for `task` with `hyperparameters`."""
        hyperparameters = replace(
            hyperparameters, delta_min=hyperparameters.delta_min or get_delta_min(task)
        )
        return [
            self._experiments.setdefault(
                (split.name, task, hyperparameters),
                Experiment(self.architecture, split, task, hyperparameters, self._config),
            )
            for split in self.splits
        ]


def prepare_studies(
    root: Path,
    families: Sequence[PaperOptions | None],
    work_directory: Path,
    *,
    models: Path | None = None,
    splits: int,
    steps: int,
    seed: int,
) -> list[Study]:
    """Return a study of the clips under `root` for each of `families`, on the same splits.

    A family of None is the default networks or, with `models`, that bundle's fixed task model.
    `splits` is the number of splits. `steps`, `seed` and `work_directory` form the
    `TrainingConfig`. Raise `InputError` if the clips cannot be read or split.
    """
    downscale = next((options.downscale for options in families if options), None)
    loaded_models = Models(models)
    clips = cache_clips(root, work_directory, loaded_models, downscale)
    if models and not (
        clips := [clip for clip in clips if clip.task in loaded_models.manifest.tasks]
    ):
        raise InputError(f"no clip is of a task that {models} knows")
    clip_splits, config = (
        make_splits(clips, splits, seed),
        TrainingConfig(steps, seed, work_directory),
    )
    create_architecture = (
        partial(Architecture, loaded_models.bundle) if models else FineTunedArchitecture
    )
    return [
        Study(
            PaperArchitecture(options) if options else create_architecture(),
            clips,
            clip_splits,
            config,
        )
        for options in families
    ]
