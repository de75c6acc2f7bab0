"""How the default bundle is made from the public data. docs/training.md explains the stages."""

import logging
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.errors import InputError
from sonoskill.tasks import AC, HC, TASKS
from sonoskill_models.inference import manifest
from sonoskill_models.inference.bundle import Bundle
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.inference.manifest import Manifest, TaskSpec
from sonoskill_models.inference.models import Models
from sonoskill_models.scoring.task_model import TaskModel
from sonoskill_models.simulation.subject import Subject
from sonoskill_models.simulation.volume import HeadVolume
from sonoskill_models.training.default_bundle import calibration, simulated_sweeps
from sonoskill_models.training.default_bundle.criterion_evaluation import (
    predict_criteria,
    select_validated_criteria,
)
from sonoskill_models.training.default_bundle.flag_evaluation import FlagEvaluation, evaluate_stills
from sonoskill_models.training.default_bundle.predictors import create_scorer_predictor
from sonoskill_models.training.default_bundle.skill_stage import SkillStage
from sonoskill_models.training.default_bundle.slice_evaluation import evaluate_slices
from sonoskill_models.training.default_bundle.sweep_evaluation import (
    list_measurement_errors,
    score_sweep_runs,
)
from sonoskill_models.training.default_bundle.task_stages import TaskStages
from sonoskill_models.training.export import (
    export_skill_predictors,
    export_task_model,
    load_task_graph,
)
from sonoskill_models.training.quantise import WEIGHT_BITS
from sonoskill_models.training.samples.dataset_files import DatasetSplit, read_grey_image
from sonoskill_models.training.samples.example import HEIGHT, WIDTH
from sonoskill_models.training.samples.stills import OTHER_VIEWS, Still, ViewClass, find_stills
from sonoskill_models.training.samples.sweep_frames import SweepFrame, find_sweep_frames
from sonoskill_models.training.samples.training_examples import TrainingExamples
from sonoskill_models.training.skill_network import SkillNetwork
from sonoskill_models.training.skill_spec import SkillSpec
from sonoskill_models.training.skill_training import ClipPredictions
from sonoskill_models.training.task_graph import CROWN_LIMIT_MM, TaskGraph
from sonoskill_models.training.training_loop import TrainingSchedule

SLICES_PER_HEAD = 800
SWEEPS_PER_HEAD = 24
_QUANTISATION_IMAGE_COUNT = 120

TRAINED_ON = (
    "Real stills (HC18, FETAL_PLANES_DB, first-trimester profiles, other organs), real abdominal"
    " sweeps (ACOUSLIC-AI), slices of four real head volumes, and procedural phantoms."
    " All probe motion was simulated."
)

log = logging.getLogger(__name__)


class Recipe:
    """Builds each missing stage in `work_directory`, so that a run can be resumed.

    `effort` scales every stage's length. With `start`, a bundle's directory, that bundle's task
    network is refined; it has seen every head, so nothing is measured on left-out heads. Raise
    `InputError` if `data_directory` is incomplete.
    """

    def __init__(
        self,
        data_directory: Path,
        work_directory: Path,
        *,
        effort: float = 1.0,
        start: Path | None = None,
    ) -> None:
        self.data_directory, self.work_directory, self._effort = (
            data_directory,
            work_directory,
            effort,
        )
        self._stills, self._sweep_frames = (
            find_stills(data_directory),
            find_sweep_frames(data_directory),
        )
        self.heads: list[Subject] = [
            HeadVolume(path) for path in sorted(data_directory.glob("head_volumes/*.nii*"))
        ]
        if len(self.heads) < 2:
            raise InputError(
                f"{data_directory / 'head_volumes'} has {len(self.heads)} volumes; 2 are needed"
            )
        self._start = load_task_graph(start) if start else None
        self._start_stages = Bundle.open(start).manifest.training_stages if start else []
        self.fold_heads = [] if start else self.heads
        """The heads that are each left out of one model."""
        self.stages = TaskStages(
            lambda: TrainingExamples(
                self.list_stills(DatasetSplit.TRAIN), self.list_sweep_frames(DatasetSplit.TRAIN)
            ),
            self.heads,
            work_directory,
            effort=effort,
            start=self._start.network if self._start else None,
        )

    def list_stills(self, split: DatasetSplit) -> list[Still]:
        """Return the stills of `split`."""
        return [still for still in self._stills if still.split is split]

    def list_sweep_frames(self, split: DatasetSplit) -> list[SweepFrame]:
        """Return the real sweep frames of `split`."""
        return [frame for frame in self._sweep_frames if frame.split is split]

    def build_bundle(self, output_directory: Path) -> None:
        """Run every missing stage, and write the task and skill models into `output_directory`."""
        models = self._export_model(
            None, self._temperature, self.fit_crown_limit_mm(None), self._sample_canvases()
        )
        shutil.copytree(models.bundle.task_file.parent, output_directory, dirs_exist_ok=True)
        predictors = {task: SkillNetwork(SkillSpec()) for task in TASKS}
        predictors[HC.name] = self.skill_stage.build_head_predictor()
        (check_run,) = simulated_sweeps.simulate_sweeps(
            TaskModel.from_models(models), self.heads[0], 1, seed=0
        )
        export_skill_predictors(predictors, check_run, SkillSpec(), output_directory)

        result = _build_manifest()
        result.training_stages = self._start_stages + self.stages.describe_stages()
        validation: list[Still | SweepFrame] = [
            *self.list_stills(DatasetSplit.VALIDATION),
            *self.list_sweep_frames(DatasetSplit.VALIDATION),
        ]
        result.criteria = select_validated_criteria(predict_criteria(validation, models))
        for task, error_95 in self._fit_errors_95(models).items():
            result.tasks[task].error_95 = error_95
        result.write_json(output_directory)

    def load_fold_model(self, left_out: Subject) -> TaskModel:
        """Return the calibrated task model that was not trained on the head `left_out`."""
        return TaskModel.from_models(
            self._export_model(left_out, self._temperature, self.fit_crown_limit_mm(left_out))
        )

    def fit_crown_limit_mm(self, left_out: Subject | None) -> float:
        """Return the limit towards the crown, from the slices of every head but `left_out`."""
        if self._start:
            return self._start.crown_limit_mm
        others = [slices for head, slices in self._fold_slices.items() if head is not left_out]
        return calibration.fit_crown_limit_mm(FlagEvaluation.concatenate(others))

    @cached_property
    def skill_stage(self) -> SkillStage:
        runs = {head.name: self._load_head_runs(head) for head in self.fold_heads}
        return SkillStage(runs, self.work_directory, self._effort)

    def scale_schedule(self, schedule: TrainingSchedule) -> TrainingSchedule:
        """Return `schedule` with its steps multiplied by the recipe's effort."""
        return schedule.scale_steps(self._effort)

    def scale_count(self, full_count: int) -> int:
        """Return `full_count` multiplied by the recipe's effort, and at least 2."""
        return max(round(full_count * self._effort), 2)

    @cached_property
    def _temperature(self) -> float:
        """From the calibration stills, and from each left-out head."""
        stills = self._evaluate_calibration_stills(self._export_model(None, 1, CROWN_LIMIT_MM))
        evaluations = [*stills.values(), *self._fold_slices.values()]
        return calibration.fit_temperature(FlagEvaluation.concatenate(evaluations))

    @cached_property
    def _fold_slices(self) -> dict[Subject, FlagEvaluation]:
        return {
            head: evaluate_slices(
                TaskModel.from_models(self._export_model(head, 1, CROWN_LIMIT_MM)).predict_frame,
                head,
                slice_count=self.scale_count(SLICES_PER_HEAD),
                seed=1,
            )
            for head in self.fold_heads
        }

    def _fit_errors_95(self, models: Models) -> dict[str, float | None]:
        """Cover each data set's calibration stills, and for AC the measurements of real sweeps.

        A still shows only the outline's error. A flagged section may be δ_min off besides.
        """
        runs = score_sweep_runs(self.list_sweep_frames(DatasetSplit.CALIBRATION), models)
        sweep_errors = {AC.name: [error for error, _ in list_measurement_errors(runs)]}
        return {
            task: calibration.fit_error_95(
                *(
                    np.hypot(errors, TASKS[task].delta_min)
                    for errors in stills.measured.split_errors()
                ),
                sweep_errors.get(task, []),
            )
            for task, stills in self._evaluate_calibration_stills(models).items()
        }

    def _evaluate_calibration_stills(self, models: Models) -> dict[str, FlagEvaluation]:
        stills, predict_image = (
            self.list_stills(DatasetSplit.CALIBRATION),
            create_scorer_predictor(models),
        )
        predictions = [predict_image(still.read_image()) for still in stills]
        return {task: evaluate_stills(stills, predictions, task) for task in TASKS}

    def _sample_canvases(self) -> list[ImageArray]:
        """Return real training images at the network's input size, for the 8-bit ranges."""
        images: list[Still | SweepFrame] = [
            *self.list_stills(DatasetSplit.TRAIN),
            *self.list_sweep_frames(DatasetSplit.TRAIN),
        ]
        indices = np.random.default_rng(0).permutation(len(images))
        return [
            letterbox_image(read_grey_image(images[index].path), WIDTH, HEIGHT)
            for index in indices[: self.scale_count(_QUANTISATION_IMAGE_COUNT)].tolist()
        ]

    def _export_model(
        self,
        left_out: Subject | None,
        temperature: float,
        crown_limit_mm: float,
        canvases: Sequence[ImageArray] = (),
    ) -> Models:
        """Return the final network, or a fold's, as a bundle. `canvases` adds the 8-bit model."""
        name = f"without-{left_out.name}" if left_out else "refined" if self._start else "final"
        directory = (
            self.work_directory / f"{name}-{temperature:.2f}-{crown_limit_mm:.2f}-{len(canvases)}"
        )
        if not (directory / manifest.FILE_NAME).exists():
            stages = self.stages
            network = (
                stages.build_fold_network(left_out) if left_out else stages.build_final_network()
            )
            export_task_model(TaskGraph(network, temperature, crown_limit_mm), directory, canvases)
            _build_manifest().write_json(directory)
        return Models(directory, Device.CPU)

    def _load_head_runs(self, head: Subject) -> list[ClipPredictions]:
        path = self.work_directory / f"sweeps-{head.name}.npz"
        if not path.exists():
            sweep_count = self.scale_count(SWEEPS_PER_HEAD)
            log.info("%s: %d sweeps", head.name, sweep_count)
            runs = simulated_sweeps.simulate_sweeps(
                self.load_fold_model(head), head, sweep_count, self.heads.index(head)
            )
            simulated_sweeps.save_runs(runs, path)
        return simulated_sweeps.load_runs(path)


def _build_manifest() -> Manifest:
    tasks = {
        # A second look makes neither heads nor femurs more exact.
        name: TaskSpec.from_task(task, column=column, second_look=task is AC)
        for column, (name, task) in enumerate(TASKS.items())
    }
    return Manifest(
        format_version=manifest.FORMAT_VERSION,
        name="sonoskill",
        trained_on=TRAINED_ON,
        weight_bits=WEIGHT_BITS,
        width=WIDTH,
        height=HEIGHT,
        views=list(ViewClass),
        other_views=list(OTHER_VIEWS),
        tasks=tasks,
    )
