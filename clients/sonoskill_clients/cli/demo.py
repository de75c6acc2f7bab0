"""`sonoskill demo`."""

import itertools
import os
import sys
import tempfile
import threading
import time
import webbrowser
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sonoskill.errors import InputError
from sonoskill_clients.cli.options import OVERLAY, DeviceOption, ModelsOption
from sonoskill_clients.cli.serve import finish_startup
from sonoskill_clients.cli.stream import describe_attempt
from sonoskill_clients.client import Client, ServiceError
from sonoskill_clients.replay import replay_frames
from sonoskill_models.inference.device import Device

if TYPE_CHECKING:
    from sonoskill_server.server import Server

_SKILLS = (0.45, 0.6, 0.75, 0.9)
_GESTATIONAL_AGE_WEEKS, _SCREEN_SIZE = 21, (1024, 768)
_SUMMARY_DURATION_S = 10


def run_demo(
    port: Annotated[int, Option(help="0 takes any free port.")] = 8000,
    browser: Annotated[bool, Option(help="Open the overlay.")] = True,
    scans: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    device: DeviceOption = Device.AUTO,
    models: ModelsOption = None,
) -> None:
    """Show simulated exams of a phantom, live, through the real service and models."""
    from sonoskill_server.server import Server
    from sonoskill_server.settings import load_settings

    def start_simulation(server: Server) -> None:
        finish_startup(server)
        print(
            f"Simulated scans of a phantom: watch at {server.url} and stop with Ctrl-C", flush=True
        )
        threading.Thread(
            target=_stream_simulated_exams, args=(server, scans, browser), daemon=True
        ).start()

    # A temporary data directory keeps the demo's operator out of the real history.
    room = {"osc_port": 0}
    with tempfile.TemporaryDirectory(prefix="sonoskill-") as data_directory:
        options = {"port": port, "device": device, "models": models, "data": data_directory}
        Server(load_settings(None, options, room), overlay=OVERLAY, on_ready=start_simulation).run()


def _stream_simulated_exams(server: Server, scan_count: int | None, opens_browser: bool) -> None:
    import numpy as np

    from sonoskill_models.simulation.exam import SimulatedExam, create_fetus

    # Without a desktop, Python would start a text browser in this terminal.
    if opens_browser and (
        sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    ):
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    client = Client(server.url)
    try:
        with suppress(ServiceError, InputError):  # The service stopped, or has another source.
            osc_address = (client.host, client.status().osc_port or 0)
            for number in itertools.islice(itertools.count(), scan_count):
                time.sleep(_SUMMARY_DURATION_S if number else 0)
                rng, skill = np.random.default_rng(number), _SKILLS[min(number, len(_SKILLS) - 1)]
                exam = SimulatedExam(
                    create_fetus(_GESTATIONAL_AGE_WEEKS, 10 * number),
                    rng,
                    skill=skill,
                    screen=_SCREEN_SIZE,
                )
                client.new_scan(operator="demo", gestational_age_weeks=_GESTATIONAL_AGE_WEEKS)
                with client.source(simulated=True) as source:
                    for _ in replay_frames(exam.frames(), exam.motion, source, osc_address):
                        pass
                    for attempt in source.finish():
                        print(f"simulated {describe_attempt(attempt)}", flush=True)
                client.end_scan()
    finally:
        server.should_exit = True
