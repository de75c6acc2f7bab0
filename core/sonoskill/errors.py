"""The exceptions that are shown to users."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

_RETAINED_CHARACTER_COUNT = 500


class InputError(ValueError):
    """An input from the user is invalid. The message names the cause in one line."""

    def __init__(self, cause: str) -> None:
        """Truncate `cause` and escape its unprintable characters, since it may quote the input."""
        if len(cause) > 2 * _RETAINED_CHARACTER_COUNT:
            cause = f"{cause[:_RETAINED_CHARACTER_COUNT]}...{cause[-_RETAINED_CHARACTER_COUNT:]}"
        super().__init__("".join(c if c.isprintable() else ascii(c)[1:-1] for c in cause))


class DiskFullError(InputError):
    """The input does not fit in the temporary directory."""

    MESSAGE = "the temporary directory is full; free space in it, or set TMPDIR to a larger disk"


def is_disk_full(error: BaseException | None) -> bool:
    """Return whether `error` is the `OSError` of a full disk or an exceeded quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def translate_disk_full_errors() -> Iterator[None]:
    """Convert the `OSError` of a full disk to `DiskFullError`."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise DiskFullError(DiskFullError.MESSAGE) from error
        raise


class _ValidationErrorProtocol(Protocol):
    """pydantic's or FastAPI's validation error."""

    def errors(self) -> Sequence[Any]: ...


def format_validation_error(error: _ValidationErrorProtocol) -> str:
    """Return a one-line message for the first invalid field of `error`."""
    first_error = error.errors()[0]
    field = ".".join(str(part) for part in first_error["loc"])
    message = first_error["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
