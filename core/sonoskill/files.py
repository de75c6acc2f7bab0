"""The data directory, and atomic writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_data_path


def get_data_directory() -> Path:
    """Return the user's directory for the pseudonym key, the history and the rooms' checks."""
    return user_data_path("sonoskill", appauthor=False)


@contextmanager
def atomic_write_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` after the block if that succeeds."""
    temporary_path = path.with_name(f".{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    """Replace the content of `path` with `text` in UTF-8, atomically."""
    with atomic_write_path(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
