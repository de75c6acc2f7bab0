"""Whether a directory's images are the frames of one video or separate stills."""

import re
from pathlib import Path

import numpy as np

from sonoskill.errors import InputError
from sonoskill.images import decode_image, resize_image, to_grey

_STILL_NAME = re.compile(
    r"^(img?|image|dsc[nf]?|photo|pic|still|screenshot)[\W_]*\d|\d[\W_]*of[\W_]*\d", re.IGNORECASE
)
_MIN_UNNAMED_FRAME_COUNT = 10
"""Fewer similar images may be repeated stills of one plane."""
_SAMPLED_PAIR_COUNT = 9
_THUMBNAIL_SIZE = (64, 48)
_MAX_FRAME_DIFFERENCE = 0.25
"""The median over 9 consecutive pairs is at most 0.16 in ACOUSLIC-AI's sweeps, and at least 0.34
in the stills of HC18 and FETAL_PLANES_DB (the first 500 images of each)."""


def has_still_names(paths: list[Path]) -> bool:
    """Return whether all `paths` are named like stills, such as `IMG_0001` or `head_1_of_9`."""
    return all(_STILL_NAME.search(p.stem) and "frame" not in p.stem.lower() for p in paths)


def sort_series(paths: list[Path]) -> list[Path]:
    """Sort `paths` by the numbers in their names, so that 2.png precedes 10.png.

    Raises `InputError` if the names differ in more than their numbers, or a number repeats.
    """
    if not _has_one_name_pattern(paths):
        raise InputError("the directory's images are not one numbered series; open each as a clip")
    paths_by_number = {tuple(map(int, re.findall(r"\d+", path.stem))): path for path in paths}
    if len(paths_by_number) < len(paths):
        raise InputError("two of the directory's images have the same number")
    return [path for _, path in sorted(paths_by_number.items())]


def is_video_series(paths: list[Path]) -> bool:
    """Return whether `paths` are numbered images with "frame" in their names or continuous content.

    Stills are numbered too, so numbers alone are no evidence of a video.
    """
    if len(paths) < 2 or not _has_one_name_pattern(paths):
        return False
    if "frame" in paths[0].stem.lower():
        return True
    if len(paths) < _MIN_UNNAMED_FRAME_COUNT or has_still_names(paths):
        return False
    try:
        series = sort_series(paths)
    except InputError:
        return False
    indices = np.linspace(0, len(series) - 2, _SAMPLED_PAIR_COUNT).round().astype(int)
    differences = [_compute_difference(series[index], series[index + 1]) for index in indices]
    return bool(np.median(differences) <= _MAX_FRAME_DIFFERENCE)


def _has_one_name_pattern(paths: list[Path]) -> bool:
    return len({re.sub(r"\d+", "#", path.stem.casefold()) for path in paths}) == 1


def _compute_difference(first_path: Path, second_path: Path) -> float:
    """Compute sum(|a - b|) / sum(max(a, b)) over two images' thumbnails, from 0 to 1.

    Images that differ in size, or that cannot be decoded, give 1.
    """
    try:
        first, second = (to_grey(decode_image(p.read_bytes())) for p in (first_path, second_path))
    except InputError, OSError:
        return 1.0
    if first.shape != second.shape:
        return 1.0
    a, b = (resize_image(pixels, *_THUMBNAIL_SIZE).astype(int) for pixels in (first, second))
    return float(np.abs(a - b).sum() / max(np.maximum(a, b).sum(), 1))
