"""Simulated scans run through a task model: the default skill predictor's training data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sonoskill.files import atomic_write_path
from sonoskill.motion import Motion
from sonoskill.tasks import TASKS
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.scoring.skill import encode_motion
from sonoskill_models.scoring.task_model import TaskModel
from sonoskill_models.simulation.probe import ProbeMotionStyle
from sonoskill_models.simulation.scan import SimulatedScan
from sonoskill_models.simulation.subject import Subject
from sonoskill_models.training.samples.example import HEIGHT, WIDTH
from sonoskill_models.training.samples.scanner_augmentation import augment_scanner_settings
from sonoskill_models.training.skill_training import ClipPredictions

_LEAD_IN_FRAMES = 100
_STYLES = (
    ProbeMotionStyle.SEARCH,
    ProbeMotionStyle.SWEEP,
    ProbeMotionStyle.WANDER,
    ProbeMotionStyle.SEARCH,
    ProbeMotionStyle.WANDER,
    ProbeMotionStyle.SWEEP,
    ProbeMotionStyle.MISS,
)


def is_aimed_at_edge(index: int) -> bool:
    """Return whether sweep `index` settles at the limit of fit to measure, as every third does."""
    return index % 3 == 2


def simulate_sweeps(
    model: TaskModel, subject: Subject, sweep_count: int, seed: int
) -> list[ClipPredictions]:
    """Return the predictions of `model` on `sweep_count` scans of `subject`, from `seed`.

    The scans cover every style and skill, with a 50 or 400 Hz IMU.
    """
    runs = []
    for index in range(sweep_count):
        rng = np.random.default_rng([seed, index])
        style = _STYLES[index % len(_STYLES)]
        aim_mm = rng.choice([-1, 1]) * rng.uniform(4, 10) if is_aimed_at_edge(index) else 0
        scan = SimulatedScan(
            subject, rng, skill=rng.random(), style=style, duration_s=7, aim_mm=aim_mm
        )
        imu_stride = int(rng.choice([1, 8]))
        motion = Motion(scan.motion.time_s[::imu_stride], scan.motion.gyro_dps[::imu_stride])
        predictions = []
        for frame in scan.frames():
            pixels = letterbox_image(frame.pixels, WIDTH, HEIGHT)
            if index % 2:  # The same draw for every frame: one scanner, set differently.
                pixels = augment_scanner_settings(pixels, np.random.default_rng([seed, index, 1]))
            predictions.append(model.predict_frame(pixels))
        task = subject.anatomy.task
        runs.append(
            ClipPredictions(
                np.array(
                    [prediction.encode_task_findings(task) for prediction in predictions],
                    np.float32,
                ),
                np.array(
                    [encode_motion(motion.get_angular_velocity(time_s)) for time_s in scan.times_s]
                ),
                np.array(
                    [prediction.tasks[task].probability for prediction in predictions],
                    np.float32,
                ),
                scan.acceptable & (scan.delta <= TASKS[task].delta_min),
            )
        )
    return runs


def prepend_other_anatomy(run: ClipPredictions) -> ClipPredictions:
    """Return `run` with a lead-in of something else, since windows reach back before an attempt."""
    lead_in = np.zeros_like(run.embeddings[:_LEAD_IN_FRAMES])
    return ClipPredictions(
        np.concatenate([lead_in, run.embeddings]),
        np.concatenate([run.motion[:_LEAD_IN_FRAMES], run.motion]),
        np.concatenate([lead_in[:, 0], run.probability]),
        np.concatenate([np.zeros(_LEAD_IN_FRAMES, bool), run.positive]),
    )


def save_runs(runs: Sequence[ClipPredictions], path: Path) -> None:
    """Store `runs`, which have equal lengths, at `path` atomically."""
    columns: dict[str, Any] = {name: [vars(run)[name] for run in runs] for name in vars(runs[0])}
    with atomic_write_path(path) as temporary_path:
        np.savez(temporary_path, **columns)


def load_runs(path: Path) -> list[ClipPredictions]:
    """Return the runs that `save_runs` stored at `path`."""
    with np.load(path) as columns:
        return [ClipPredictions(*row) for row in zip(*columns.values(), strict=True)]
