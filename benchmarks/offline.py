"""REST, the commands that read recordings, and start-up."""

import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import av
import httpx2
import numpy as np
import psutil

from harness import get_memory_mb, print_heading, print_row, render_plane_frames
from local_services import SONOSKILL, run_server_process
from sonoskill.arrays import ImageArray
from sonoskill_models.inference.device import Device
from sonoskill_models.simulation.cohort import simulate_cohort
from sonoskill_models.simulation.exam import SimulatedExam, create_fetus
from sonoskill_models.simulation.geometry import Plane
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.simulation.screens import draw_ruler, embed_in_screen


def write_h264_video(path: Path, images: Sequence[ImageArray], count: int) -> Path:
    """Write `count` frames to `path` by repeating `images`, which are encoded only once."""
    return _write_repeated_scenes(path, [(images, count // len(images))], 1)


def _write_repeated_scenes(
    path: Path, scenes: Sequence[tuple[Iterable[ImageArray], int]], rounds: int
) -> Path:
    """Write `scenes`, each (images, repeat count), to `path`, and repeat all `rounds` times."""
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 30, options={"preset": "veryfast", "forced-idr": "1"})
        starts, packets, count = [], [], 0
        for images, _ in scenes:
            starts.append(count)
            for image in images:
                frame = av.VideoFrame.from_ndarray(image, "gray")
                if count == 0:
                    stream.codec_context.height, stream.codec_context.width = image.shape
                if count == starts[-1]:
                    frame.pict_type = av.video.frame.PictureType.I
                packets += stream.encode(frame)
                count += 1
        packets += stream.encode()
        spans = [
            span
            for span, (_, n) in zip(pairwise([*starts, count]), scenes, strict=True)
            for _ in range(n)
        ]
        written = 0
        for start, end in spans * rounds:
            for packet in packets[start:end]:
                copy, shift = av.Packet(bytes(packet)), written - start
                copy.stream, copy.time_base, copy.is_keyframe = (
                    stream,
                    packet.time_base,
                    packet.is_keyframe,
                )
                copy.pts, copy.dts = (packet.pts or 0) + shift, (packet.dts or 0) + shift
                container.mux(copy)
            written += end - start
    return path


def benchmark_exam(device: Device) -> None:
    """Print the speed of `score` and `extract` on `device`, for a 30-minute exam.

    Every three minutes contain the three planes, other tissue, and one minute of frozen frames.
    """
    exam = SimulatedExam(
        create_fetus(21, 1), np.random.default_rng(1), skill=0.6, duration_s=8, screen=(1920, 1080)
    )
    # With only one sequence, each round would be detected as a cine scroll of the last.
    first, second = _render_off_plane_screens(1), _render_off_plane_screens(2)
    planes = (frame.pixels for frame in exam.frames())
    scenes = [(planes, 1), (first, 24), (second, 24), (second[-1:] * 60, 27)]
    print_heading(
        "A 30-minute 1080p exam in H.264", "", "Video, s", "Took, s", "Times real time", "Peak MB"
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        video, output_directory = (
            _write_repeated_scenes(Path(temporary_directory, "exam.mp4"), scenes, 10),
            Path(temporary_directory, "clips"),
        )
        _time_decoding(video, 1800)
        _time_command("`score`", 1800, "score", video, "--device", device)
        _time_command(
            "`extract`, 30 clips",
            1800,
            "extract",
            video,
            "--out",
            output_directory,
            "--device",
            device,
        )


def _render_off_plane_screens(seed: int) -> list[ImageArray]:
    head, planes = Phantom("hc", seed), (Plane(np.array([n / 3, 0, 60.0])) for n in range(60))
    return [embed_in_screen(draw_ruler(head.render_image(plane), 0.2), 1)[0] for plane in planes]


def _time_decoding(video: Path, video_s: int) -> None:
    started_s = time.monotonic()
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass
    elapsed_s = time.monotonic() - started_s
    print_row("FFmpeg's decoding alone", video_s, elapsed_s, video_s / elapsed_s, "")


def benchmark_recordings(device: Device) -> None:
    """Print the speed and peak memory of `score`, REST, `audit` and `label` on `device`."""
    print_heading(
        "Recordings, start-up included", "", "Video, s", "Took, s", "Times real time", "Peak MB"
    )
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        run_server_process("--device", device) as (url, server),
    ):
        directory, images = Path(temporary_directory), render_plane_frames()
        for seconds in (2, 20, 200):
            video = write_h264_video(directory / f"{seconds}.mp4", images, 30 * seconds)
            _time_command(
                "`score`, H.264 1008x784",
                seconds,
                "score",
                video,
                "--format",
                "jsonl",
                "--device",
                device,
            )
            _time_upload(url, video, seconds, server)
        clips = simulate_cohort(
            directory / "clips", clips=12, operators=4, tasks=["hc", "ac"], duration_s=8
        )
        seconds = 8 * len(list(clips))
        _time_command(
            "`audit`, 12 clips of 640x480",
            seconds,
            "audit",
            directory / "clips",
            "--out",
            directory / "audit",
        )
        _time_command("`label`, the same clips", seconds, "label", directory / "clips")


def benchmark_startup(device: Device) -> None:
    """Print the start-up time and memory of `serve` on `device`."""
    print_heading("Start-up", "", "Seconds", "MB")
    started_s = time.monotonic()
    with run_server_process("--device", device) as (_, server):
        print_row("`serve`, until ready", time.monotonic() - started_s, get_memory_mb(server))


def _time_command(name: str, video_s: int, *arguments: object) -> None:
    started_s, peak_mb = time.monotonic(), 0
    with psutil.Popen([*SONOSKILL, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_mb = max(peak_mb, sum(map(get_memory_mb, [process, *process.children()])))
            time.sleep(0.1)
    if process.returncode:
        raise RuntimeError(f"{name} exited with status {process.returncode}")
    elapsed_s = time.monotonic() - started_s
    print_row(name, video_s, elapsed_s, video_s / elapsed_s, peak_mb)


def _time_upload(url: str, video: Path, video_s: int, server: psutil.Process) -> None:
    started_s, peak_mb = time.monotonic(), 0
    with (
        video.open("rb") as file,
        httpx2.stream(
            "POST",
            f"{url}/v1/score?stream=true",
            files={"video": file},
            timeout=60,
            trust_env=False,
        ) as response,
    ):
        for number, _ in enumerate(response.raise_for_status().iter_lines()):
            if number % 100 == 50:
                peak_mb = max(peak_mb, sum(map(get_memory_mb, [server, *server.children()])))
    elapsed_s = time.monotonic() - started_s
    print_row("REST, streamed, the same video", video_s, elapsed_s, video_s / elapsed_s, peak_mb)
