"""A site's settings, from the command line or from one TOML file."""

import ipaddress
import secrets
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    StringConstraints,
    ValidationError,
    model_validator,
)

from sonoskill.calibration import Calibration
from sonoskill.clips.metadata import PixelAspect, Setup
from sonoskill.crop import Crop
from sonoskill.errors import InputError, format_validation_error
from sonoskill.files import get_data_directory
from sonoskill.messages import DEFAULT_ROOM
from sonoskill.pseudonyms import ensure_pseudonym_key, read_pseudonym_key
from sonoskill_models.assessment.learning_curve import CompetenceCriteria
from sonoskill_models.inference.device import Device

ROOM_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_NGIMU_PORT = 9000


def _parse_device_address(address: Any) -> Any:
    if not isinstance(address, str):
        return address
    host, _, port = address.partition(":")
    device = ipaddress.IPv4Address(host)
    if device.is_multicast or device.is_unspecified or device.is_reserved:
        raise ValueError(f"{host} is not one device's address")
    return device, port or _NGIMU_PORT


Port = Annotated[int, Field(ge=0, le=65535)]


class RoomSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    osc_port: Port | None = None
    ngimu: (
        Annotated[tuple[ipaddress.IPv4Address, Port], BeforeValidator(_parse_device_address)] | None
    ) = None
    motion_offset_s: float = Field(default=0, ge=-2, le=2)
    """How much later the video arrives than the motion of the same instant."""
    crop: Crop | None = None
    pixel_aspect: PixelAspect | None = None
    """A pixel's width over its height, as the user states it. It overrides a check's stretch."""
    calibration: Calibration = Calibration()
    """It holds until a check is made on the page."""

    def complete_setup(self, setup: Setup) -> Setup:
        """Return a source's `setup`, with the room's crop and pixel aspect where it has none."""
        has_aspect = setup.pixel_aspect or setup.aspect_declared or setup.mm_per_px
        pixel_aspect = setup.pixel_aspect if has_aspect else self.pixel_aspect
        return setup.model_copy(
            update={"crop": setup.crop or self.crop, "pixel_aspect": pixel_aspect}
        )

    @model_validator(mode="after")
    def _require_osc_port(self) -> Self:
        if self.ngimu and self.osc_port is None:
            raise ValueError("a room with an ngimu needs an osc_port")
        return self


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    host: str = "127.0.0.1"
    port: Port = 8000
    token: str | None = Field(default=None, min_length=8, pattern=r"^[\x21-\x7e]+$", repr=False)
    tls: FilePath | None = None
    """One PEM file with the certificate and its key."""
    allowed_hosts: list[str] = []
    models: Path | None = None
    device: Device = Device.AUTO
    threads: int | None = Field(default=None, ge=1, le=256)
    recordings: Path | None = None
    data: Path = Field(default_factory=get_data_directory)
    """The directory of the history and the rooms' checks."""
    pass_mark: CompetenceCriteria = CompetenceCriteria()
    idle_minutes: float = Field(default=10, gt=0)
    max_rooms: int = Field(default=32, ge=1)
    max_viewers: int = Field(default=64, ge=1)
    max_upload_mb: int = Field(default=2048, ge=1)
    rooms: dict[Annotated[str, StringConstraints(pattern=ROOM_NAME_PATTERN)], RoomSettings] = {}

    _token_is_generated: bool = False

    @property
    def token_is_generated(self) -> bool:
        return self._token_is_generated

    def load_pseudonym_key(self) -> bytes:
        """Return the key of rooms and uploads, stored in `recordings` or else in `data`.

        Raise `InputError` if there is none and none can be stored.
        """
        directory = self.recordings or self.data
        try:
            return ensure_pseudonym_key(directory)
        except OSError as error:
            if key := read_pseudonym_key(directory):
                return key
            raise InputError(f"the pseudonym key cannot be stored: {error.strerror}") from error

    @model_validator(mode="after")
    def _apply_safety_rules(self) -> Self:
        if not self.token and not is_loopback(self.host):
            self.token, self._token_is_generated = secrets.token_urlsafe(24), True
        ports = [room.osc_port for room in self.rooms.values() if room.osc_port]
        if len(set(ports)) < len(ports):
            raise ValueError("each room needs an osc_port of its own")
        return self


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_settings(
    file: Path | None, options: Mapping[str, Any], default_room: Mapping[str, Any]
) -> Settings:
    """Return the settings in `file`, overridden by the `options` that are not None.

    `default_room` overrides the settings of that room, which listens for motion on port 8001
    unless the file lists rooms of its own. Raise `InputError` if a setting is invalid.
    """
    try:
        fields = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    except (OSError, ValueError) as error:
        raise InputError(f"{file} is not a readable UTF-8 TOML file: {error}") from error
    fields |= {name: value for name, value in options.items() if value is not None}
    rooms = fields.setdefault("rooms", {DEFAULT_ROOM: {"osc_port": 8001}})
    overrides = {name: value for name, value in default_room.items() if value is not None}
    if overrides and isinstance(rooms, dict) and isinstance(rooms.get(DEFAULT_ROOM, {}), dict):
        rooms[DEFAULT_ROOM] = rooms.get(DEFAULT_ROOM, {}) | overrides
    try:
        return Settings.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"settings: {format_validation_error(error)}") from error
