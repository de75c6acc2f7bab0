"""The default models behind Ray Serve (WebSocket) and LitServe (REST), beside `sonoskill serve`.

Needs `pip install 'ray[serve]' litserve`. Both run the same `Scorer`, on loopback, with
telemetry off. Neither has motion to handle, which favours them.
"""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil

from harness import (
    compute_median,
    compute_p50_p99,
    get_memory_mb,
    print_heading,
    print_row,
    render_plane_frames,
    time_calls,
)
from live import ROOM_COLUMNS, pack_frames, print_rooms_row
from load import get_frames_url, run_load
from local_services import run_local_ray, run_server_process
from sonoskill.images import encode_jpeg

_BASELINE_DIRECTORY = Path(__file__).with_name("baselines")


def compare_frameworks() -> None:
    """Print the latency of Ray Serve and LitServe. Skip both if a non-loopback link is up."""
    # Each Ray Serve replica opens a port on every interface, and no setting stops it.
    if any(state.isup and name != "lo" for name, state in psutil.net_if_stats().items()):
        print("\nSkipped Ray Serve and LitServe: run in a network namespace with loopback only.")
        return
    frames = render_plane_frames()
    messages = pack_frames(frames)
    print_heading("Ray Serve: rooms at 30 Hz, raw 1008x784, for 20 s", *ROOM_COLUMNS)
    with (
        run_local_ray() as (address, environment),
        _run_baseline("ray_serve.py", environment, address) as url,
    ):
        for count in (1, 4, 5, 6, 7, 8):
            room_counters = run_load([get_frames_url(url, "any")] * count, messages, 20)
            print_rooms_row(
                count,
                room_counters,
                sum(map(get_memory_mb, psutil.Process().children(recursive=True))),
            )

    files = {"video": encode_jpeg(frames[0], 90)}
    with (
        _run_baseline("lit_serve.py", None) as litserve_url,
        run_server_process() as (sonoskill_url, _),
        httpx2.Client(trust_env=False, timeout=30) as http,
    ):
        times_ms = time_calls(
            {
                "LitServe": lambda _: http.post(
                    f"{litserve_url}/predict", files=files
                ).raise_for_status(),
                "sonoskill": lambda _: http.post(
                    f"{sonoskill_url}/v1/score", files=files
                ).raise_for_status(),
            },
            300,
        )
    print_heading("REST: one 1008x784 JPEG", "", "p50, ms", "p99, ms", "Speed-up")
    for name, times in times_ms.items():
        print_row(
            name,
            *compute_p50_p99(times),
            compute_median(times_ms["LitServe"]) / compute_median(times),
        )


@contextmanager
def _run_baseline(
    script: str, environment: Mapping[str, str] | None, *arguments: str
) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    command, url = (
        [sys.executable, str(_BASELINE_DIRECTORY / script), str(port), *arguments],
        f"http://127.0.0.1:{port}",
    )
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as app:
        try:
            for _ in range(240):
                with suppress(httpx2.HTTPError):
                    httpx2.get(f"{url}/health", trust_env=False).raise_for_status()
                    break
                time.sleep(0.5)
            else:
                raise RuntimeError(f"{script} did not start: run it alone to see why")
            yield url
        finally:
            for process in psutil.Process(app.pid).children(recursive=True):
                process.kill()
            app.kill()
