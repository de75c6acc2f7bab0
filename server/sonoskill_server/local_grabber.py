"""What the service needs of a grabber in its own process."""

from collections.abc import Callable
from typing import Protocol

from sonoskill.frames import Frame


class GrabberProtocol(Protocol):
    @property
    def mode(self) -> object:
        """The mode that the device reports."""

    @property
    def problem(self) -> str | None:
        """Why no frames arrive, if none do."""

    def set_frame_callback(self, callback: Callable[[Frame], object] | None) -> None:
        """Call `callback` with each frame, on the grabber's thread."""
