"""Zipped clip directories."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sonoskill.errors import InputError, translate_disk_full_errors

MAX_FILE_COUNT = 50_000
MAX_EXTRACTED_BYTES = 8 * 2**30
_MAX_COMPRESSION_RATIO = 100


def is_zip(header: bytes) -> bool:
    """Return whether `header`, a file's first bytes, has the zip signature."""
    return header.startswith(b"PK\x03\x04")


@contextmanager
def extract_zip(path: Path) -> Iterator[Path]:
    """Extract `path` into a temporary directory, and yield the clip's directory at any depth.

    Raises `InputError` if the zip is damaged or exceeds a limit, or if the disk is full.
    """
    with translate_disk_full_errors():
        temporary_directory = TemporaryDirectory(prefix="sonoskill-")
    with temporary_directory:
        directory = Path(temporary_directory.name)
        _extract_members(path, directory)
        while len(entries := [p for p in directory.iterdir() if not p.name.startswith(".")]) == 1:
            if not entries[0].is_dir():
                break
            directory = entries[0]
        yield directory


def _extract_members(path: Path, output_directory: Path) -> None:
    try:
        with translate_disk_full_errors(), zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.filename.startswith("__MACOSX/")]
            total_bytes = sum(member.file_size for member in members)
            max_bytes = min(
                MAX_EXTRACTED_BYTES, max(_MAX_COMPRESSION_RATIO * path.stat().st_size, 2**28)
            )
            if len(members) > MAX_FILE_COUNT or total_bytes > max_bytes:
                raise InputError(
                    f"the zip extracts to {len(members)} files and {total_bytes >> 20} MiB:"
                    f" the limits are {MAX_FILE_COUNT} and {max_bytes >> 20} MiB"
                )
            archive.extractall(output_directory, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise InputError(
            f"the zip is truncated, damaged or encrypted ({type(error).__name__})"
        ) from error
