"""Temporary directories for uploads. They hold unredacted video, so none may survive a crash."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "sonoskill-upload-"
_LOCK_FILE_NAME = ".lock"
_LOCK_TIMEOUT_S = 0.5
"""A killed process may release its lock a moment after it closes its pipes."""


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a private directory that is locked during the block and removed after it."""
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as directory,
        FileLock(Path(directory, _LOCK_FILE_NAME)),
    ):
        yield Path(directory)


def remove_stale_directories() -> None:
    """Remove each scratch directory whose process has died, and so holds no lock on it."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        if not directory.is_symlink():
            with suppress(OSError):  # A lock's timeout is one.
                with FileLock(directory / _LOCK_FILE_NAME, timeout=_LOCK_TIMEOUT_S):
                    pass
                shutil.rmtree(directory)
