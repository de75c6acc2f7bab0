"""Discovery of the clips in a directory tree."""

import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sonoskill.clips import metadata, sensors
from sonoskill.clips.clip import find_sidecar_files
from sonoskill.clips.formats import (
    NON_CLIP_DESCRIPTIONS,
    RECORDING_FORMATS,
    UNKNOWN_FORMAT_DESCRIPTION,
    FileFormat,
    detect_format,
)
from sonoskill.clips.image_series import is_video_series
from sonoskill.clips.recorded_scan import list_recorded_clips
from sonoskill.errors import InputError

_CLIP_SUFFIXES = {".mp4", ".mov", ".avi", ".mkv", ".webm", ".dcm", ".zip"}
_CLIP_SUFFIXES |= {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".heic"}
_CLIP_SUFFIXES |= {".wmv", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv", ".gif", ".mha", ".nrrd"}
_HIDDEN_PREFIXES = (".", "__MACOSX")
_IMAGE_FORMATS = (FileFormat.IMAGE, FileFormat.GIF)

type _FileFormats = dict[Path, FileFormat | None]


def find_clips(root: Path) -> list[Path]:
    """Find every clip below `root`, in sorted order. Each still is a clip.

    A damaged file with a clip's suffix is included, so that opening it reports the damage.
    Raises `InputError` if `root` is not a directory.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a directory")
    return list(_walk_clips(root, set(), is_dicom_export=False))


def find_structured_reports(root: Path) -> list[Path]:
    """Find every DICOM structured report below `root`, in sorted order."""
    return [
        path for path in _list_files(root) if _detect_if_readable(path) is FileFormat.DICOM_REPORT
    ]


def expand_clip_path(path: str) -> list[str]:
    """Return the clips below the directory or DICOMDIR file `path`, or `[path]` if it is one clip.

    A path with no clip is also returned as it is, so that opening it reports the cause.
    """
    root = Path(path)
    if _detect_if_readable(root) is FileFormat.DICOM_DIRECTORY:
        root = root.parent
    elif not root.is_dir() or list_recorded_clips(root):
        return [path]
    clips = find_clips(root)
    if not clips or root in clips or _is_recording_with_thumbnail(root, clips):
        return [path]
    return [str(clip) for clip in clips]


def list_skipped_files(root: Path, clips: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each file below `root` that is not one of `clips` or part of one, with the reason."""
    clip_paths = set(clips)
    has_recording = functools.cache(_has_recording)
    for path in _list_files(root):
        if path in clip_paths:
            continue
        file_format = _detect_if_readable(path)
        is_image = file_format in _IMAGE_FORMATS
        if file_format in NON_CLIP_DESCRIPTIONS:
            yield path, NON_CLIP_DESCRIPTIONS[file_format]
        elif clip_paths.isdisjoint(path.parents[:3]):
            yield path, "a preview in a DICOMDIR export" if is_image else UNKNOWN_FORMAT_DESCRIPTION
        elif is_image and path.parent in clip_paths and has_recording(path.parent):
            yield path, "a thumbnail of the recording in the same directory"


def compute_fingerprint(clip_path: Path) -> str:
    """Hash the name, size and modification time of each file of the clip at `clip_path`."""
    files = [clip_path] if clip_path.is_file() else filter(Path.is_file, clip_path.rglob("*"))
    stats = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)]
    return hashlib.sha256(ascii(stats).encode()).hexdigest()[:16]


def _walk_clips(directory: Path, visited: set[Path], *, is_dicom_export: bool) -> Iterator[Path]:
    """Yield the clips below `directory`. In a DICOMDIR export, non-DICOM images are previews."""
    if directory.resolve() in visited:  # A symbolic link cycle would count its clips twice.
        return
    visited.add(directory.resolve())
    if not os.access(directory, os.R_OK | os.X_OK):
        yield directory
        return
    entries = [p for p in sorted(directory.iterdir()) if not p.name.startswith(_HIDDEN_PREFIXES)]
    formats = {path: _detect_if_readable(path) for path in entries if not path.is_dir()}
    is_dicom_export |= FileFormat.DICOM_DIRECTORY in formats.values()
    excluded_formats = {*NON_CLIP_DESCRIPTIONS, *(_IMAGE_FORMATS if is_dicom_export else ())}
    clip_files = {
        path: file_format
        for path, file_format in formats.items()
        if file_format not in excluded_formats
        and (file_format or path.suffix.lower() in _CLIP_SUFFIXES)
    }
    yield from [directory] if _is_clip_directory(directory, clip_files) else clip_files
    for path in filter(Path.is_dir, entries):
        yield from _walk_clips(path, visited, is_dicom_export=is_dicom_export)


def _is_clip_directory(directory: Path, clip_files: _FileFormats) -> bool:
    """Return whether `directory` is one clip: it has a sidecar file, or its images are a video."""
    if find_sidecar_files(directory, metadata.FILE_NAME):
        return True
    if clip_files and (
        find_sidecar_files(directory, sensors.FILE_NAME)
        or find_sidecar_files(directory, "session.xml", depth=1)
    ):
        return True
    formats = {path: value for path, value in clip_files.items() if value is not FileFormat.GIF}
    is_all_images = set(formats.values()) - {None} == {FileFormat.IMAGE}
    return is_all_images and is_video_series(list(formats))


def _is_recording_with_thumbnail(directory: Path, clips: list[Path]) -> bool:
    """Return whether `clips` are one recording in `directory`, with at most an image and a GIF."""
    if len(clips) > 3 or any(clip.parent != directory for clip in clips):
        return False
    formats = [_detect_if_readable(clip) for clip in clips]
    other_formats = [file_format for file_format in formats if file_format not in _IMAGE_FORMATS]
    is_one_recording = len(other_formats) == 1 and other_formats[0] in RECORDING_FORMATS
    return is_one_recording and len(set(formats)) == len(formats)


def _has_recording(directory: Path) -> bool:
    return any(_detect_if_readable(path) in RECORDING_FORMATS for path in directory.iterdir())


def _list_files(root: Path) -> Iterator[Path]:
    """Yield the files below `root` that are not hidden, in sorted order."""
    for path in sorted(root.rglob("*")):
        is_hidden = any(part.startswith(_HIDDEN_PREFIXES) for part in path.relative_to(root).parts)
        if not is_hidden and path.is_file():
            yield path


def _detect_if_readable(path: Path) -> FileFormat | None:
    with suppress(OSError):
        return detect_format(path)
    return None
