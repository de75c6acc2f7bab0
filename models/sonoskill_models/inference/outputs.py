"""Lookup of each task's values among a network's outputs, by name."""

from collections import ChainMap
from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from sonoskill.arrays import FloatArray
from sonoskill.shapes import Shape
from sonoskill_models.inference.manifest import Manifest

SHAPE_OUTPUTS = {Shape.ELLIPSE: "outline", Shape.SEGMENT: "ends"}
ENTRY_FIELDS = ("probability", "in_view", "log_size", "offset_cm", "flaw")
"""What a skill predictor's input `findings` holds of each task in each frame."""


class ImageArtefact(StrEnum):
    """The columns of the task model's `flaws` output, in order."""

    SPLIT_SCREEN = "split_screen"
    DOPPLER = "doppler"
    CUT_OFF = "cut_off"
    SHADOWED = "shadowed"
    BLURRED = "blurred"


class NetworkOutputs:
    """A network's outputs for a batch of one."""

    def __init__(
        self,
        tensors: Mapping[str, FloatArray],
        manifest: Manifest,
        probabilities: Mapping[str, float] = {},
    ) -> None:
        """Wrap `tensors`. An external classifier's `probabilities` override the network's."""
        overrides = {f"{task}.probability": np.array([p]) for task, p in probabilities.items()}
        self._tensors = ChainMap(overrides, tensors)  # type: ignore[arg-type]
        self._manifest, self._tasks = manifest, manifest.tasks

    def get_frame_output(self, name: str) -> FloatArray | None:
        """Return the output `name` without its batch axis, or None if it is absent."""
        return np.asarray(self._tensors[name][0]) if name in self._tensors else None

    def get_task_output(self, task: str, name: str) -> FloatArray | None:
        """Return the output `task.name`, or else the task's column of `name`, or else None."""
        if (task_output := self.get_frame_output(f"{task}.{name}")) is not None:
            return task_output
        column, shared_output = self._tasks[task].column, self.get_frame_output(name)
        return (
            None if column is None or shared_output is None else np.asarray(shared_output[column])
        )

    def get_task_scalar(self, task: str, name: str) -> float | None:
        """Return the output `name` of `task` as a scalar, or None if it is absent."""
        values = self.get_task_output(task, name)
        return None if values is None else values.item()

    def check_task_model(self) -> None:
        """Raise a ValueError unless every task has its outputs, and every output its task."""
        expected_names = set()
        for task, spec in self._tasks.items():
            probability = self.get_task_scalar(task, "probability")
            if probability is None:
                raise ValueError(f"name an output '{task}.probability', or give {task} a column")
            if not 0 <= probability <= 1:
                raise ValueError(f"{task}'s probability is {probability:g}, and not from 0 to 1")
            name = SHAPE_OUTPUTS.get(spec.shape)
            if name and not _matches_shape(self.get_task_output(task, name), spec.shape):
                raise ValueError(
                    f"{task}'s {spec.shape} needs an output '{task}.{name}' of its form"
                )
            fields = ("probability", "in_view", "offset_mm", name, name and "outline")
            expected_names |= {f"{task}.{field}" for field in fields}
        if (views := self._manifest.views) and np.size(self._tensors.get("view", [])) != len(views):
            raise ValueError("name each column of the output 'view' in the manifest's 'views'")
        if unexpected := sorted(
            name for name in self._tensors.keys() - expected_names if "." in name
        ):
            raise ValueError(f"no task of the manifest takes the output '{unexpected[0]}'")
        criterion_count = np.size(self._tensors.get("criteria", []))
        if any(spec.column >= criterion_count for spec in self._manifest.criteria.values()):
            raise ValueError(
                f"a criterion's column must be under the {criterion_count} of output 'criteria'"
            )
        if (flaws := self.get_frame_output("flaws")) is not None and flaws.shape != (
            len(ImageArtefact),
        ):
            raise ValueError(f"'flaws' must have {len(ImageArtefact)} columns: got {flaws.shape}")


def _matches_shape(values: FloatArray | None, shape: Shape) -> bool:
    """Return whether `values` can encode `shape`.

    An ellipse is a map of logits. A segment is x1, y1, x2, y2, or a map for each end.
    """
    if values is None or shape is Shape.ELLIPSE:
        return values is not None and values.ndim == 2
    return values.size == 4 or (values.ndim == 3 and len(values) == 2)
