"""Export of a site's trained networks as a bundle."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from sonoskill.errors import InputError, format_validation_error
from sonoskill_models.inference.bundle import DEFAULT_BUNDLE_DIRECTORY
from sonoskill_models.inference.manifest import Manifest, TaskSpec
from sonoskill_models.study.architectures import (
    FineTunedArchitecture,
    PaperArchitecture,
    TrainableArchitecture,
)
from sonoskill_models.study.experiment import Experiment
from sonoskill_models.training.export import export_skill_predictors, export_task_extension


def write_bundle(
    experiments: Mapping[str, Experiment], work_directory: Path, output_directory: Path
) -> None:
    """Export the networks of `experiments`, by task, as the bundle `output_directory`.

    The bundle is staged in `work_directory` and moved once it has passed its checks. When
    fine-tuning, a task with no clips retains its default networks. Raise `InputError` if the
    manifest is invalid.
    """
    first_experiment = next(iter(experiments.values()))
    architecture, manifest = first_experiment.architecture, _build_manifest(experiments)
    staging_directory = work_directory / "bundle"
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    if isinstance(architecture, TrainableArchitecture):
        classifiers = {task: e.classifier for task, e in experiments.items() if e.classifier}
        export_task_extension(
            architecture.create_graph(classifiers), architecture.context_frames, staging_directory
        )
        shutil.copy(DEFAULT_BUNDLE_DIRECTORY / "NOTICE", staging_directory)
    elif architecture.bundle.directory:
        for file in filter(Path.is_file, architecture.bundle.directory.iterdir()):
            if file not in architecture.bundle.skill_files:
                shutil.copyfile(file, staging_directory / file.name)

    predictors = {task: experiment.predictor for task, experiment in experiments.items()}
    if isinstance(architecture, FineTunedArchitecture):
        for task in manifest.tasks.keys() - predictors.keys():
            spec = replace(first_experiment.spec, cut_off=manifest.tasks[task].cut_off)
            predictors[task] = architecture.create_predictor(task, spec)
    export_skill_predictors(
        predictors, first_experiment.training_runs[0], first_experiment.spec, staging_directory
    )
    manifest.write_json(staging_directory)
    if output_directory.exists():
        output_directory.rmdir()
    shutil.move(staging_directory, output_directory)


def _build_manifest(experiments: Mapping[str, Experiment]) -> Manifest:
    first_experiment = next(iter(experiments.values()))
    architecture, base = (
        first_experiment.architecture,
        first_experiment.architecture.bundle.manifest,
    )
    is_trained = isinstance(architecture, TrainableArchitecture)
    tasks = {} if isinstance(architecture, PaperArchitecture) else dict(base.tasks)
    for task, experiment in experiments.items():
        spec, cut_off = base.tasks.get(task, TaskSpec()), experiment.spec.cut_off
        # The validated error was that of the frames that another classifier and cut-off chose.
        error_95 = None if is_trained or cut_off != spec.cut_off else spec.error_95
        task_overrides = {
            "delta_min": experiment.delta_min,
            "cut_off": cut_off,
            "error_95": error_95,
        }
        # A site's classifier is trained and tested without the second pass on a crop.
        task_overrides["second_look"] = spec.second_look and not is_trained
        tasks[task] = spec.model_copy(update=task_overrides)
    clips = [clip for experiment in experiments.values() for clip in experiment.split.train]
    trained_on = (
        f"{'Flags and skill' if is_trained else 'Skill'} ({', '.join(experiments).upper()}):"
        f" {architecture.name}, on {len(clips)} clips by {len({c.operator for c in clips})}"
        f" operators, {sum(c.info.simulated is not None for c in clips)} of them simulated."
        f" The rest: {base.trained_on}"
    )
    manifest_overrides = {
        "name": "site" if is_trained else base.name,
        "trained_on": trained_on,
        "context_frames": architecture.context_frames if is_trained else base.context_frames,
        "ring": architecture.ring,
        "tau_pos": first_experiment.spec.tau_pos,
        "tau_acc": first_experiment.spec.tau_acc,
        "tasks": tasks,
    }
    try:
        return Manifest.model_validate(dict(base) | manifest_overrides)
    except ValidationError as error:
        raise InputError(f"a task cannot be served: {format_validation_error(error)}") from error
