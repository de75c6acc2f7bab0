"""`clip.json`: a clip's metadata.

Errors reach shared reports, so they name the field or line and never quote the file.
"""

import dataclasses
import datetime
import difflib
import json
import logging
import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    Tag,
    ValidationError,
    model_validator,
)

from sonoskill.biometry import Weeks
from sonoskill.crop import Crop
from sonoskill.ellipse import Ellipse
from sonoskill.errors import InputError, format_validation_error
from sonoskill.files import replace_text
from sonoskill.framing import Framing
from sonoskill.segment import Segment
from sonoskill.shapes import Outline

FILE_NAME = "clip.json"
FORMAT_VERSION = 2
_MAX_BYTES = 16 * 2**20

log = logging.getLogger(__name__)


def _validate_outline_size(outline: Outline) -> Outline:
    if not min(outline.region.a, outline.region.b) > 0:
        raise ValueError("an ellipse's semi-axes a and b, or a segment's length, must be above 0")
    return outline


def _get_shape_tag(outline: object) -> str:
    is_segment = "x1" in outline if isinstance(outline, dict) else isinstance(outline, Segment)
    return "segment" if is_segment else "ellipse"


def is_blank(value: object) -> bool:
    """Return whether `value` is None, or text with only whitespace and unprintable characters."""
    return value is None or normalise_text(value) == ""


def normalise_text(text: object) -> object:
    """Apply NFKC to `text`, and collapse whitespace and unprintable characters to one space."""
    if not isinstance(text, str):
        return text
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(unicodedata.normalize("NFKC", printable_text).split())


def _parse_iso_date(value: object) -> datetime.date:
    """Parse `value` as year-month-day. pydantic would read 20260102 as a Unix timestamp."""
    try:
        return datetime.datetime.fromisoformat(str(value).replace("/", "-")).date()
    except ValueError:
        raise ValueError("write it as year-month-day, like 2026-03-31") from None


Identifier = Annotated[
    str, StringConstraints(min_length=1, max_length=100), BeforeValidator(normalise_text)
]
TaskName = Annotated[Identifier, AfterValidator(str.lower)]
Date = Annotated[datetime.date, BeforeValidator(_parse_iso_date)]
PixelAspect = Annotated[float, Field(ge=0.5, le=2)]
Annotation = Annotated[
    Annotated[Ellipse, Tag("ellipse")] | Annotated[Segment, Tag("segment")],
    Discriminator(_get_shape_tag),
    AfterValidator(_validate_outline_size),
]


class Setup(Framing):
    """A video's parameters for a scorer. A live source passes the same fields in its URL.

    >>> Setup(task="hc", mm_per_px=0.21, crop=(456, 150, 1008, 784))

    The scale and the crop apply to each frame that has no `framing` of its own.
    """

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    task: TaskName | None = None
    """If set, the whole video is one attempt at this task."""
    skips_repeats: bool = False
    """Whether repeated frames may be omitted, so that a gap in the timestamps is a freeze."""
    screen: tuple[PositiveInt, PositiveInt] | None = None
    """The width and height of the grabber's frames, if these frames were cropped from them."""
    pixel_aspect: PixelAspect | None = None
    """A pixel's width over its height, as the user states it. It overrides a file's header."""
    aspect_declared: bool = False
    """Whether the file declares non-square pixels, which the reader has resampled."""

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        """Validate user-supplied `fields`. Raises `InputError` naming the first invalid one."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(format_validation_error(error)) from error


class SimulationGroundTruth(BaseModel):
    """A simulated clip's ground truth for each frame. It is empty in a recording of one."""

    source: str | None = None
    operator_skill: float | None = None
    delta: list[float] = []
    acceptable: list[bool] = []
    """Whether a sonographer would accept the section, whatever its circumference."""


class AttemptInterval(BaseModel):
    """Identifies an attempt by its task, and by its times in the clip."""

    task: TaskName
    start_s: float
    end_s: float


class ClipMetadata(Setup):
    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    operator: Identifier | None = None
    years_of_experience: float | None = Field(default=None, ge=0, le=80)
    subject: Identifier | None = None
    date: Date | None = None
    gestational_age_weeks: Weeks | None = None
    frame_rate_hz: float | None = Field(default=None, ge=0.1, le=1000)
    frame_times_s: list[float] | None = None
    motion_offset_s: float = 0
    """The time in `sensors.csv` at which the first frame was captured."""
    diagnostic_frame: NonNegativeInt | None = None
    annotations: dict[NonNegativeInt, Annotation] = Field(default_factory=dict)
    framings: dict[NonNegativeInt, Framing] = Field(default_factory=dict)
    """Each overrides the clip's crop and scale, from its frame number until the next one."""
    discarded_attempts: list[AttemptInterval] = Field(default_factory=list)
    """An attempt that overlaps one of these, at the same task, is scored as discarded."""
    simulated: SimulationGroundTruth | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_fields(cls, fields: Any) -> Any:
        """Remove blank values from `fields`, so that they take their defaults."""
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if not is_blank(value)}

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.format_version > FORMAT_VERSION:
            raise ValueError("its format version needs a newer sonoskill")
        if any(later <= earlier for earlier, later in pairwise(self.frame_times_s or [])):
            raise ValueError("frame_times_s must rise from each frame to the next")
        return self

    def write(self, output_directory: Path) -> None:
        """Write the fields that were set to `clip.json` in `output_directory`, atomically."""
        field_names = {*self.model_fields_set, "format_version"}
        text = self.model_dump_json(include=field_names, exclude_none=True)
        replace_text(output_directory / FILE_NAME, text + "\n")


_KNOWN_KEYS = {*ClipMetadata.model_fields, *SimulationGroundTruth.model_fields, *Crop._fields}
_KNOWN_KEYS |= AttemptInterval.model_fields.keys()
_KNOWN_KEYS |= {field.name for shape in (Ellipse, Segment) for field in dataclasses.fields(shape)}


def read_metadata(path: Path) -> ClipMetadata:
    """Read the `clip.json` at `path`. Raises `InputError` naming the first invalid field."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{FILE_NAME} is over the limit of {_MAX_BYTES >> 20} MiB")
    fields = _parse_json(path.read_bytes())
    try:
        metadata = ClipMetadata.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(
            str(p) for p in first_error["loc"] if p in _KNOWN_KEYS or isinstance(p, int)
        )
        parts = (FILE_NAME, location, first_error["msg"].removeprefix("Value error, "))
        raise InputError(": ".join(filter(None, parts))) from None
    custom_keys = [key.lower() for key in fields if key not in ClipMetadata.model_fields]
    for name in ClipMetadata.model_fields:
        if name not in fields and difflib.get_close_matches(name, custom_keys[:100], 1, 0.8):
            log.warning("%s has no '%s'; a key that resembles it is ignored", FILE_NAME, name)
    return metadata


def _parse_json(data: bytes) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_reject_duplicate_keys)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        detail = str(error)
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].decode(error.encoding, "replace").split("\n")
        detail = f"another encoding at line {len(lines)} column {len(lines[-1]) + 1}"
    except ValueError, RecursionError:
        detail = "a number is too long, or the nesting too deep"
    raise InputError(f"{FILE_NAME} is not valid UTF-8 JSON: {detail}")


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object from `pairs`. Only custom keys, such as comments, may be duplicated."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields and fields[key] != value and (key in _KNOWN_KEYS or key.isdecimal()):
            name = f"'{key}'" if key in _KNOWN_KEYS else "a frame's number"
            raise InputError(f"{FILE_NAME}: {name} is given twice, with different values")
        fields[key] = value
    return fields
