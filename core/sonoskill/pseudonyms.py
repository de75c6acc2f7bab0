"""Pseudonyms: constant for one subject at one site, and useless without the site's key."""

import functools
import hmac
import logging
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from sonoskill.files import get_data_directory

KEY_FILE = ".pseudonym-key"
_KEY_BYTES = 32

log = logging.getLogger(__name__)


def pseudonym(subject: str, key: bytes) -> str:
    """Return the first 8 bytes of HMAC-SHA256(`key`, `subject`), in hexadecimal."""
    return hmac.digest(key, subject.encode(), "sha256")[:8].hex()


def clip_code(name: str, key: bytes) -> str:
    """Return the code that replaces a clip's `name`, which may be a patient's, in a report."""
    return f"c{hmac.digest(key, os.fsencode(name), 'sha256')[:4].hex()}"


def read_pseudonym_key(path: Path) -> bytes | None:
    """Return the key in the nearest directory from `path` upwards, or else the user's own.

    The user's key is created on first use. Return None if that is impossible.
    """
    resolved_path = path.resolve()
    for directory in (resolved_path, *resolved_path.parents):
        if key := _read_key_file(directory):
            return key
    with suppress(OSError):
        return _store_key(get_data_directory(), secrets.token_bytes(_KEY_BYTES))
    return None


def find_pseudonym_key(path: Path) -> bytes:
    """Return `read_pseudonym_key(path)`, or else a key that lasts until the process exits."""
    return read_pseudonym_key(path) or _get_ephemeral_key()


def ensure_pseudonym_key(directory: Path) -> bytes:
    """Store the key that applies to `directory` in it, so that both move together, and return it.

    Raise `OSError` if it has no key and is not writable.
    """
    return _store_key(directory, read_pseudonym_key(directory) or secrets.token_bytes(_KEY_BYTES))


@functools.cache
def _get_ephemeral_key() -> bytes:
    log.warning("the data directory is not writable, so pseudonyms will differ in the next run")
    return secrets.token_bytes(_KEY_BYTES)


def _read_key_file(directory: Path) -> bytes:
    try:
        return (directory / KEY_FILE).read_bytes()
    except OSError:
        return b""


def _store_key(directory: Path, new_key: bytes) -> bytes:
    """Return the key in `directory`, first storing `new_key` if it has none.

    Concurrent processes all get the key of the first.
    """
    if key := _read_key_file(directory):
        return key
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    key_path = directory / KEY_FILE
    with FileLock(directory / f"{KEY_FILE}.lock"):
        if not key_path.exists() or not key_path.stat().st_size:
            descriptor, temporary_path = tempfile.mkstemp(dir=directory)  # Its mode is 0o600.
            with os.fdopen(descriptor, "wb") as file:
                file.write(new_key)
                file.flush()
                os.fsync(descriptor)
            Path(temporary_path).replace(key_path)
    return key_path.read_bytes()
