"""The service over WebSocket."""

import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import httpx2
import numpy as np
from websockets.sync.client import ClientConnection, connect

from harness import (
    SIZE,
    compute_median,
    compute_p50_p99,
    get_memory_mb,
    load_sononet,
    print_heading,
    print_row,
    render_plane_frames,
    time_calls,
    tint_images,
)
from load import LoadCounters, get_frames_url, renumber_frame, run_load
from local_services import run_server_process
from offline import write_h264_video
from sonoskill import Client
from sonoskill.arrays import ImageArray
from sonoskill.frames import Frame, pack_frame
from sonoskill_models.inference.device import Device
from sonoskill_models.simulation.screens import embed_in_screen

ROOM_COLUMNS = ("Rooms", "p50, ms", "p99, ms", "Not scored, %", "MB")


def pack_frames(images: Sequence[ImageArray], jpeg_quality: int | None = None) -> list[bytes]:
    """Return `images` as frame messages: raw, or JPEG if `jpeg_quality` is given."""
    return [pack_frame(Frame(0, 0, image), jpeg_quality=jpeg_quality) for image in images]


def benchmark_round_trips(sononet_path: Path, device: Device) -> None:
    """Print WebSocket round trips on `device`, against the SonoNet-16 at `sononet_path`."""
    frames = render_plane_frames()
    sizes = {
        "640x480": render_plane_frames((640, 480)),
        "1008x784": frames,
        "1008x784 in colour": tint_images(frames),
        "1080p screen": [embed_in_screen(frame, 1)[0] for frame in frames],
    }
    cases = {
        f"{size}, {form}": pack_frames(images, quality)
        for size, images in sizes.items()
        for form, quality in (("raw", None), ("JPEG", 90))
    }
    with (
        run_server_process("--threads", "1", "--device", device) as (url, server),
        ExitStack() as stack,
    ):
        functions = {"SonoNet-16": load_sononet(sononet_path)}
        for number, (name, messages) in enumerate(cases.items()):
            room = get_frames_url(url, f"room{number}")
            connection = stack.enter_context(connect(room, compression=None, proxy=None))
            functions[name] = _create_round_trip_call(connection, messages)
        times_ms = time_calls(functions, 400)
        baseline_ms = compute_median(times_ms["SonoNet-16"])
        print_heading(
            f"WebSocket round trip, one inference thread;"
            f" SonoNet-16 in process: {baseline_ms:.2f} ms",
            *(
                "Frames",
                "Back to back: p50, ms",
                "Speed-up",
                "At 30 Hz: p50, ms",
                "p99, ms",
                "Drops",
                "MB",
            ),
        )
        for name, messages in cases.items():
            (counters,) = run_load([get_frames_url(url, "default")], messages, 4)
            median_ms = compute_median(times_ms[name])
            paced = (*compute_p50_p99(counters.round_trips_ms), counters.sent - counters.scored)
            print_row(name, median_ms, baseline_ms / median_ms, *paced, get_memory_mb(server))


def benchmark_rooms(device: Device) -> None:
    """Print the latency, drops and memory on `device`, for increasing numbers of rooms."""
    messages = pack_frames(render_plane_frames())
    print_heading("Rooms at 30 Hz, raw 1008x784, with 400 Hz motion, for 30 s", *ROOM_COLUMNS)
    at_20_hz = [messages[2 * number // 3] for number in range(len(messages) * 3 // 2)]
    for count, note, sent, watched in (
        (4, ", each with an overlay", messages, True),
        (10, "", messages, False),
        (12, "", messages, False),
        (16, "", messages, False),
        (16, ", scanners at 20 Hz", at_20_hz, False),
        (24, ", scanners at 20 Hz", at_20_hz, False),
    ):
        names = [f"room{number}" for number in range(count)]
        with tempfile.TemporaryDirectory() as directory:
            config = Path(directory, "rooms.toml")
            config.write_text("".join(f"rooms.{name}.osc_port = 0\n" for name in names))
            with run_server_process("--config", str(config), "--device", device) as (url, server):
                ports = [Client(url, room=name).status().osc_port or 0 for name in names]
                urls = [get_frames_url(url, name) for name in names]
                room_counters = run_load(urls, sent, 30, ports, watched=watched)
                print_rooms_row(f"{count}{note}", room_counters, get_memory_mb(server))


def benchmark_local_capture(sononet_path: Path, device: Device) -> None:
    """Print the latency of `serve --capture` on `device`, against `sononet_path`'s model.

    A video file simulates the grabber. The service times each frame from its arrival.
    """
    screens = [embed_in_screen(frame, 1)[0] for frame in render_plane_frames()]
    classify = load_sononet(sononet_path)
    with tempfile.TemporaryDirectory() as directory:
        video = write_h264_video(Path(directory, "screen.mp4"), screens, 1800)
        with run_server_process("--capture", str(video), "--device", device) as (url, _):
            client, latencies_ms = Client(url), []
            for _ in range(30):
                time.sleep(0.5)
                latencies_ms.append(client.status().latency_ms or np.nan)
    paced_ms = []
    for number in range(150):
        time.sleep(1 / 30)
        paced_ms.append(time_calls({"": classify}, 1)[""][0] if number else np.nan)
    latency_ms, unpaced_ms, paced = (
        np.nanmedian(latencies_ms),
        compute_median(time_calls({"": classify})[""]),
        np.nanmedian(paced_ms),
    )
    print_heading("`serve --capture`, from a 1080p colour frame to its score", "", "ms", "Speed-up")
    print_row("sonoskill, at 30 Hz", float(latency_ms), "")
    print_row("SonoNet-16, at 30 Hz", float(paced), float(paced / latency_ms))
    print_row("SonoNet-16, back to back", unpaced_ms, float(unpaced_ms / latency_ms))


def print_rooms_row(label: object, room_counters: Sequence[LoadCounters], memory_mb: int) -> None:
    """Print the `ROOM_COLUMNS` of `room_counters` and `memory_mb`, starting with `label`."""
    dropped_fraction = 1 - sum(counters.scored for counters in room_counters) / sum(
        counters.sent for counters in room_counters
    )
    round_trips_ms = [ms for counters in room_counters for ms in counters.round_trips_ms]
    print_row(label, *compute_p50_p99(round_trips_ms), 100 * dropped_fraction, memory_mb)


def benchmark_concurrent_upload(device: Device) -> None:
    """Print one room's latency on `device`, with and without concurrent REST uploads."""
    messages = pack_frames(render_plane_frames())
    times_ms: dict[bool, list[float]] = {False: [], True: []}
    with (
        tempfile.TemporaryDirectory() as directory,
        run_server_process("--device", device) as (url, _),
    ):
        video = write_h264_video(
            Path(directory, "clip.mp4"), render_plane_frames(SIZE), 600
        ).read_bytes()

        def upload_repeatedly(stop: threading.Event) -> None:
            while not stop.is_set():
                httpx2.post(f"{url}/v1/score", files={"video": video}, timeout=300, trust_env=False)

        for is_uploading in (False, True) * 2:
            stop = threading.Event()
            uploader = threading.Thread(
                target=upload_repeatedly if is_uploading else id, args=[stop]
            )
            uploader.start()
            times_ms[is_uploading] += run_load([get_frames_url(url, "default")], messages, 15)[
                0
            ].round_trips_ms
            stop.set()
            uploader.join()
    print_heading("One room beside REST uploads", "", "p50, ms", "p99, ms", "Ratio of p99")
    for is_uploading, times in times_ms.items():
        ratio = compute_p50_p99(times)[1] / compute_p50_p99(times_ms[False])[1]
        print_row(
            "One upload after another" if is_uploading else "Alone", *compute_p50_p99(times), ratio
        )


def _create_round_trip_call(
    connection: ClientConnection, messages: Sequence[bytes]
) -> Callable[[int], object]:
    def exchange_frame(number: int) -> object:
        connection.send(renumber_frame(messages[number % len(messages)], number))
        return connection.recv()

    return exchange_frame
