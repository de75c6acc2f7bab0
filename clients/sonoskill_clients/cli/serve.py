"""`sonoskill serve`."""

import gc
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sonoskill_clients.cli.logs import enable_log_timestamps
from sonoskill_clients.cli.options import (
    OVERLAY,
    CodecOption,
    ConfigOption,
    CropOption,
    DataOption,
    HeightOption,
    ModelsOption,
    RateOption,
    TokenOption,
    WidthOption,
    parse_crop,
)
from sonoskill_clients.grabber import DEFAULT_MODE, CaptureMode, Grabber
from sonoskill_models.inference.device import Device

if TYPE_CHECKING:
    from sonoskill_server.server import Server


def run_service(
    capture: Annotated[
        str | None, Option(metavar="DEVICE", help="A grabber for room 'default', such as 0.")
    ] = None,
    host: Annotated[
        str | None, Option(help="Any other address needs a token.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, Option(help="For HTTP and WebSocket.", show_default="8000")] = None,
    osc_port: Annotated[
        int | None, Option(help="UDP port for the motion of room 'default'.", show_default="8001")
    ] = None,
    ngimu: Annotated[
        str | None,
        Option(
            metavar="ADDRESS", help="Configure this NGIMU for room 'default', and ignore others."
        ),
    ] = None,
    motion_offset: Annotated[
        float | None, Option(metavar="SECONDS", help="How much later video arrives than motion.")
    ] = None,
    crop: CropOption = None,
    pixel_aspect: Annotated[
        float | None, Option(help="A pixel's width over its height, in room 'default'.")
    ] = None,
    device: Annotated[Device | None, Option(help="Where models run.", show_default="auto")] = None,
    threads: Annotated[
        int | None, Option(help="Frames scored at once.", show_default="cores, up to 4")
    ] = None,
    models: ModelsOption = None,
    recordings: Annotated[
        Path | None, Option(metavar="DIR", help="Where to record the scans that ask for it.")
    ] = None,
    token: TokenOption = None,
    tls: Annotated[Path | None, Option(metavar="PEM", help="A certificate and its key.")] = None,
    data: DataOption = None,
    config: ConfigOption = None,
    width: WidthOption = DEFAULT_MODE.width,
    height: HeightOption = DEFAULT_MODE.height,
    fps: RateOption = DEFAULT_MODE.rate_hz,
    codec: CodecOption = DEFAULT_MODE.codec,
) -> None:
    """Run the service."""
    from sonoskill_server.server import Server
    from sonoskill_server.settings import load_settings

    enable_log_timestamps()
    options = {
        "host": host,
        "port": port,
        "device": device,
        "threads": threads,
        "models": models,
        "recordings": recordings,
        "token": token,
        "tls": tls,
        "data": data,
    }
    default_room = {
        "osc_port": osc_port,
        "ngimu": ngimu,
        "motion_offset_s": motion_offset,
        "crop": parse_crop(crop),
        "pixel_aspect": pixel_aspect,
    }
    settings, mode = (
        load_settings(config, options, default_room),
        CaptureMode(width, height, fps, codec),
    )
    with Grabber(capture, mode) if capture else nullcontext() as grabber:
        Server(settings, overlay=OVERLAY, grabber=grabber, on_ready=finish_startup).run()


def finish_startup(server: Server) -> None:
    """Freeze the heap, and print the URL, device and models of `server`, and a generated token."""
    gc.freeze()  # Otherwise each full collection traverses the libraries, stalling the rooms.
    service = server.service
    models, settings = service.models, service.settings
    motion = [f"{name} on UDP {room.imu.port}" for name, room in service.rooms.items() if room.imu]
    print(
        f"sonoskill is ready at {server.url} (device: {models.device};"
        f" models: {models.bundle.identity}; motion: {', '.join(motion) or 'none'})",
        flush=True,
    )
    if settings.token_is_generated:
        print(
            f"No token was set, so this one holds until the next start: {settings.token}",
            flush=True,
        )
