"""`labels.json`: each frame's δ, which any δ_min turns into labels."""

from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ValidationError

from sonoskill.errors import InputError, format_validation_error
from sonoskill.files import replace_text

FILE_NAME = "labels.json"


class LabellingMethod(StrEnum):
    """The source of the estimates. Both methods give model-labelled frames."""

    OUTLINES = "outlines"
    SIMILARITY = "similarity"


class FrameLabel(BaseModel):
    delta: float
    """The annotation's, where there is one, and otherwise the estimate."""
    annotated: bool
    estimate: float
    positive: bool
    """δ ≤ `Labels.delta_min`."""


class Labels(BaseModel):
    format_version: int = 1
    method: LabellingMethod = LabellingMethod.SIMILARITY
    task: str
    delta_min: float
    frames: dict[int, FrameLabel]

    def write(self, clip_directory: Path) -> None:
        """Write these labels atomically to `labels.json` in `clip_directory`."""
        replace_text(clip_directory / FILE_NAME, self.model_dump_json() + "\n")


def read_labels(clip_directory: Path) -> Labels:
    """Read `labels.json` in `clip_directory`. Raise `InputError` if it is invalid."""
    try:
        return Labels.model_validate_json((clip_directory / FILE_NAME).read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{clip_directory / FILE_NAME}: {format_validation_error(error)}"
        ) from error
