"""A model bundle: ONNX files and a manifest. docs/bundles.md describes the format."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from sonoskill.errors import InputError, format_validation_error
from sonoskill_models.inference import manifest
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.manifest import ClassifierSpec, Manifest, TaskSpec

LAYOUT_FILE, TEXT_FILE, ASPECT_FILE = "layout.onnx", "text.onnx", "aspect.onnx"
TASK_FILE = "task.onnx"
SKILL_FILE_PATTERN = "skill*.onnx"
DEFAULT_BUNDLE_DIRECTORY = Path(__file__).parents[1] / "weights"


def get_int8_file(model_file: Path) -> Path:
    """Return the path of the optional 8-bit version of `model_file`."""
    return model_file.with_suffix(".int8.onnx")


def get_decoder_file(encoder_file: Path) -> Path:
    """Return the path of the optional decoder of `encoder_file`, at the same precision."""
    return encoder_file.with_name(encoder_file.name.replace("task", "decoder", 1))


def select_fastest_file(model_file: Path, device: Device) -> Path:
    """Return the 8-bit version of `model_file` if it exists and `device` is the CPU."""
    int8_file = get_int8_file(model_file)
    return int8_file if device is Device.CPU and int8_file.exists() else model_file


@dataclass(frozen=True)
class Bundle:
    directory: Path | None
    manifest: Manifest

    @classmethod
    def open(cls, directory: Path | str | None = None) -> Self:
        """Return the bundle in `directory`, or the default bundle if that is None.

        Raise `InputError` if a file is missing or the manifest is invalid.
        """
        directory = Path(directory or DEFAULT_BUNDLE_DIRECTORY)
        _require_file(directory, manifest.FILE_NAME)
        try:
            text = (directory / manifest.FILE_NAME).read_text(
                encoding="utf-8-sig", errors="replace"
            )
            parsed_manifest = Manifest.model_validate_json(text)
        except ValidationError as error:
            raise InputError(
                f"{directory / manifest.FILE_NAME}: {format_validation_error(error)}"
            ) from error
        if parsed_manifest.classifier is None:
            _require_file(directory, TASK_FILE)
            return cls(directory, parsed_manifest)
        if parsed_manifest.classifier.file:
            _require_file(directory, parsed_manifest.classifier.file)
        return cls(directory, parsed_manifest.merge_outline_settings(cls.open().manifest))

    @classmethod
    def from_function(cls, name: str, tasks: Iterable[str]) -> Self:
        """Return a bundle called `name` for a Python classifier of `tasks`.

        Raise `InputError` if the task names are invalid.
        """
        specs = dict.fromkeys(tasks, TaskSpec())
        try:
            parsed_manifest = Manifest(name=name, classifier=ClassifierSpec(), tasks=specs)
        except ValidationError as error:
            raise InputError(f"the classifier's {format_validation_error(error)}") from error
        return cls(None, parsed_manifest.merge_outline_settings(cls.open().manifest))

    @property
    def task_file(self) -> Path:
        """The network that outlines. With an external classifier, it is the default bundle's."""
        return (
            self.directory
            if self.directory and not self.manifest.classifier
            else DEFAULT_BUNDLE_DIRECTORY
        ) / TASK_FILE

    @property
    def skill_files(self) -> list[Path]:
        """The skill predictors. Each serves the tasks that its outputs name."""
        return sorted(self.directory.glob(SKILL_FILE_PATTERN)) if self.directory else []

    def find_file(self, name: str) -> Path | None:
        """Return the path of the file `name` in this bundle, or None if it is absent."""
        return (
            self.directory / name if self.directory and (self.directory / name).is_file() else None
        )

    def get_screen_file(self, name: str) -> Path:
        """Return the screen network `name` from this bundle, or else from the default bundle."""
        return self.find_file(name) or DEFAULT_BUNDLE_DIRECTORY / name

    @cached_property
    def identity(self) -> str:
        """The name, and a digest of the manifest and of every network that affects a score."""
        digest = hashlib.sha256(self.manifest.model_dump_json(exclude_defaults=True).encode())
        bundle_files = self.directory.glob("*.onnx") if self.directory else ()
        files = {
            *bundle_files,
            self.task_file,
            *map(self.get_screen_file, (LAYOUT_FILE, TEXT_FILE, ASPECT_FILE)),
        }
        files.update(filter(Path.is_file, [get_decoder_file(self.task_file)]))
        for path in sorted(files, key=lambda path: path.name):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return f"{self.manifest.name}@{digest.hexdigest()[:12]}"


def _require_file(directory: Path, name: str) -> None:
    if not (directory / name).is_file():
        raise InputError(f"{directory} is not a model bundle: it has no {name}")
