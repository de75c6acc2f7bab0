"""Persistence of each room's check between runs of the service."""

import hashlib
import logging
from pathlib import Path

from sonoskill.calibration import Calibration
from sonoskill.errors import InputError
from sonoskill.files import replace_text

log = logging.getLogger(__name__)


class CalibrationStore:
    """Loads the check of `room` from `data_directory`. `default` holds if there is no valid one."""

    def __init__(self, data_directory: Path, room: str, default: Calibration) -> None:
        # On Windows, names that differ only in case would share a file.
        digest = hashlib.sha256(room.encode()).hexdigest()[:8]
        self._path = data_directory / "rooms" / f"room-{room}-{digest}.json"
        self.calibration = default
        self.discard_notice: str | None = None
        """Why the stored check is not used, until a new one replaces it."""
        try:
            stored = Calibration.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return
        except OSError, ValueError:
            self.discard_notice = "The stored check was discarded, because it cannot be read."
        else:
            if stored.method or stored.stretch == 1:
                self.calibration = stored
                return
            self.discard_notice = (
                f"The stored check was discarded, because its stretch of {stored.stretch:.2f}"
                " came from a typed HC."
            )
        log.warning("room %s: %s", room, self.discard_notice)

    def save_calibration(self, calibration: Calibration) -> None:
        """Store and use `calibration`. Raise `InputError` if it cannot be written."""
        try:
            self._path.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.parent.mkdir(exist_ok=True)
            replace_text(self._path, calibration.model_dump_json(indent=2) + "\n")
        except OSError as error:
            raise InputError(f"the check cannot be saved: {error.strerror}") from error
        self.calibration, self.discard_notice = calibration, None
