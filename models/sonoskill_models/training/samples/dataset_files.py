"""What the public data sets have in common: tables, image directories and the subject split."""

import csv
import zlib
from enum import StrEnum
from pathlib import Path

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.errors import InputError

_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp"}


class DatasetSplit(StrEnum):
    TRAIN = "train"
    CALIBRATION = "calibration"
    """Training subjects withheld from the task network, on which its errors are calibrated."""
    VALIDATION = "validation"


class SplitAssigner:
    """Subjects listed in `split.csv` keep their split. Of the rest, a sixth go to validation."""

    def __init__(self, data_directory: Path) -> None:
        rows = read_optional_rows(data_directory / "split.csv")
        self._subjects = {(row["dataset"], row["image"]): row["subject"] for row in rows}
        self._splits = {(r["dataset"], r["subject"]): DatasetSplit(r["split"]) for r in rows}

    def assign_image(self, dataset: str, image: str, subject: str) -> tuple[str, DatasetSplit]:
        """Return the subject and split of the stem `image`. `subject` applies if it is unlisted."""
        subject = self._subjects.get((dataset, image), subject)
        bucket = zlib.crc32(f"{dataset}/{subject}".encode()) % 84
        default = DatasetSplit.VALIDATION if bucket < 14 else DatasetSplit.TRAIN
        split = self._splits.get((dataset, subject), default)
        is_withheld = split is DatasetSplit.TRAIN and bucket % 14 == 0
        return subject, DatasetSplit.CALIBRATION if is_withheld else split


def index_images(directory: Path) -> dict[str, Path]:
    """Return each image file below `directory` by its stem, whatever its format."""
    paths = sorted(directory.rglob("*"))
    return {path.stem: path for path in paths if path.suffix.lower() in _IMAGE_SUFFIXES}


def read_grey_image(path: Path) -> ImageArray:
    """Return the (height, width) image at `path`. Raise `InputError` if it is unreadable."""
    pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if pixels is None:
        raise InputError(f"{path} is missing or is not a readable image")
    return np.asarray(pixels)


def read_rows(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    """Return the rows of the CSV file at `path`. Raise `InputError` if it is missing."""
    if not path.is_file():
        raise InputError(f"{path} is missing: see docs/training.md")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def read_optional_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows of the CSV file at `path`, or no rows if it is missing."""
    return read_rows(path) if path.exists() else []
