"""`manifest.json`: the inputs of a bundle's networks, and the tasks that they serve."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    StringConstraints,
    field_validator,
    model_validator,
)

from sonoskill.criteria import Criterion
from sonoskill.messages import Score
from sonoskill.shapes import Shape
from sonoskill.tasks import AC, HC, Task

FILE_NAME = "manifest.json"
FORMAT_VERSION = 3
TAU_POS, TAU_ACC = 4, 120
"""The paper's windows, in frames."""

_VERSION_1_TASKS = {task.name: task for task in (HC, AC)}
"""All that version 1 could train, in the order of its columns."""


class TaskSpec(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str | None = Field(default=None, min_length=1, max_length=40)
    shape: Shape = Shape.NONE
    column: NonNegativeInt | None = None
    """The task's index in outputs that several tasks share."""
    cut_off: float = Field(default=0.5, ge=0, lt=1)
    delta_min: float | None = Field(default=None, gt=0, lt=1)
    error_95: float | None = Field(default=None, gt=0, lt=1)
    """The relative error of size that 95% of validation images stayed within."""
    second_look: bool = False
    """Whether a positive frame's ellipse is averaged with that of a mirrored close-up."""
    sides: tuple[str, str] | None = None
    """What lies below the plane and above it, by the sign of the output `offset_mm`."""
    classes: list[NonNegativeInt] | None = Field(default=None, min_length=1)
    """The outputs of the bundle's `classifier` that add up to this task's probability."""

    @classmethod
    def from_task(cls, task: Task, **fields: Any) -> Self:
        """Return the spec of the built-in `task`, with the additional `fields`."""
        own_fields = {name: value for name, value in task._asdict().items() if name != "name"}
        return cls(**own_fields, **fields)


class CriterionSpec(BaseModel):
    """A learned criterion: its column in the output `criteria`, and its validated thresholds."""

    model_config = ConfigDict(extra="forbid")

    column: NonNegativeInt
    false_below: float = Field(ge=0, le=1)
    true_above: float = Field(ge=0, le=1)

    def classify_probability(self, probability: float) -> bool | None:
        """Return whether the criterion is met at `probability`, or None between the thresholds."""
        if self.false_below <= probability <= self.true_above:
            return None
        return probability > self.true_above


class ClassifierSpec(BaseModel):
    """An external classifier: an ONNX `file` in the bundle, or a Python `function`."""

    model_config = ConfigDict(extra="forbid")

    file: str | None = Field(default=None, pattern=r"^[^/\\]+\.onnx$")
    function: str | None = Field(default=None, pattern=r"^[\w.]+:\w+$")
    width: int = Field(default=224, ge=8, le=2048)
    height: int = Field(default=224, ge=8, le=2048)
    channels: Literal[1, 3] = 1
    layout: Literal["nchw", "nhwc"] = "nchw"
    fit: Literal["stretch", "letterbox"] = "stretch"
    normalise: Literal["unit", "standard"] = "unit"
    """To the range 0 to 1, or each image to zero mean and unit variance."""
    mean: list[float] = Field(default=[0], min_length=1, max_length=3)
    std: list[PositiveFloat] = Field(default=[1], min_length=1, max_length=3)
    scale: PositiveFloat = 1
    """The input is scale × (normalised − mean) / std."""
    output: str | None = None
    activation: Literal["none", "softmax", "sigmoid"] = "none"


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    name: str = "unnamed"
    trained_on: str = "Not stated."
    training_stages: list[str] = []
    weight_bits: Literal[7, 8] = 8
    """Of the integer model. With 7, a CPU without VNNI can use its fast kernels too."""
    width: int = Field(default=288, ge=32, le=2048)
    height: int = Field(default=224, ge=32, le=2048)
    context_frames: int = Field(default=1, ge=1, le=16)
    ring: Literal["embeddings", "frames"] = "embeddings"
    tau_pos: int = Field(default=TAU_POS, ge=1, le=600)
    tau_acc: int = Field(default=TAU_ACC, ge=1, le=600)
    views: list[str] = []
    """The columns of the output `view`."""
    other_views: list[str] = []
    """Those that are standard views in their own right. A freeze on one is no attempt."""
    criteria: dict[Criterion, CriterionSpec] = {}
    classifier: ClassifierSpec | None = None
    tasks: dict[Annotated[str, StringConstraints(pattern="^[a-z][a-z0-9_]*$")], TaskSpec]
    """By column and then by name, whatever their order in the file."""

    @property
    def tau(self) -> int:
        return max(self.tau_pos, self.tau_acc)

    @property
    def titles(self) -> dict[str, str]:
        """What people call each task, such as "Head · HC"."""
        return {
            name: " · ".join(filter(None, (task.title, name.upper())))
            for name, task in self.tasks.items()
        }

    def merge_outline_settings(self, default_manifest: Manifest) -> Self:
        """Return this classifier's manifest, with the outline settings of `default_manifest`."""
        inherited_keys = {"title", "shape", "column", "delta_min", "second_look", "sides"}
        tasks = {
            name: task.model_dump(exclude_unset=True, exclude={"shape", "column"})
            for name, task in self.tasks.items()
        }
        for name in tasks.keys() & default_manifest.tasks.keys():
            tasks[name] = (
                default_manifest.tasks[name].model_dump(include=inherited_keys) | tasks[name]
            )
        own_fields = self.model_dump(
            include={"name", "trained_on", "tau_pos", "tau_acc", "classifier"}
        )
        return self.model_validate(default_manifest.model_dump() | own_fields | {"tasks": tasks})

    def write_json(self, directory: Path) -> None:
        """Write this manifest to `manifest.json` in `directory`."""
        text = self.model_dump_json(indent=2, exclude_none=True)
        (directory / FILE_NAME).write_text(text + "\n", encoding="utf-8")

    @model_validator(mode="before")
    @classmethod
    def _migrate_version(cls, fields: Any) -> Any:
        version = fields.get("format_version", 1) if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError(
                f"format version {version} needs a newer sonoskill; "
                f"this one reads up to {FORMAT_VERSION}"
            )
        if version == 1 and isinstance(fields.get("tasks"), dict):
            fields = fields | {"tasks": _add_implied_columns(fields["tasks"])}
        # Version 3 only adds keys, and a bundle's digest must not depend on the version.
        return fields | {"format_version": FORMAT_VERSION} if version in (1, 2) else fields

    @field_validator("criteria")
    @classmethod
    def _sort_criteria(
        cls, criteria: dict[Criterion, CriterionSpec]
    ) -> dict[Criterion, CriterionSpec]:
        """Sort `criteria` by name, so that their order in the file does not change the digest."""
        return dict(sorted(criteria.items()))

    @field_validator("tasks")
    @classmethod
    def _validate_tasks(cls, tasks: dict[str, TaskSpec]) -> dict[str, TaskSpec]:
        if not tasks or tasks.keys() & {*Score.model_fields, "clip", "tasks"}:
            raise ValueError("name at least one task, and none like a field of a score message")
        columns = [task.column for task in tasks.values() if task.column is not None]
        if len(set(columns)) < len(columns):
            raise ValueError(f"two tasks have the same column: got {columns}")
        order = sorted(
            tasks, key=lambda name: (tasks[name].column is None, tasks[name].column, name)
        )
        return {name: tasks[name] for name in order}


def _add_implied_columns(tasks: dict[str, Any]) -> dict[str, Any]:
    """Return version 1's `tasks` with the shape and the columns that it implied.

    All are ellipses. HC and AC have a fixed order, however the file was sorted since. Other tasks
    take their order from the file.
    """
    names = list(tasks)
    if tasks.keys() <= _VERSION_1_TASKS.keys():
        names = [name for name in _VERSION_1_TASKS if name in tasks]
    implied = {
        name: {
            "title": _VERSION_1_TASKS[name].title if name in _VERSION_1_TASKS else None,
            "shape": Shape.ELLIPSE,
            "column": column,
        }
        for column, name in enumerate(names)
    }
    return {
        name: implied[name] | task if isinstance(task, dict) else task
        for name, task in tasks.items()
    }
