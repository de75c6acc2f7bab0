"""The timing of every entry point. It prints Markdown, and docs/performance.md explains it."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import frameworks
import in_process
import live
import offline
from sonoskill.process_settings import tune_for_frames
from sonoskill_models.inference.device import Device


class BenchmarkName(StrEnum):
    PROCESS = "process"
    BATCHES = "batches"
    WEBSOCKET = "websocket"
    GRABBER = "grabber"
    EXAM = "exam"
    ROOMS = "rooms"
    BESIDE = "beside"
    RECORDINGS = "recordings"
    START = "start"
    PAPER = "paper"
    FRAMEWORKS = "frameworks"


def main(
    sononet_path: Annotated[Path, typer.Argument(exists=True, help="sononet16.onnx")],
    parts: Annotated[list[BenchmarkName] | None, typer.Argument(show_default="all")] = None,
    device: Device = Device.CPU,
    stills: Annotated[Path | None, typer.Option(help="HC18's training_set directory.")] = None,
) -> None:
    tune_for_frames()
    runs = {
        BenchmarkName.PROCESS: lambda: in_process.benchmark_scorer(sononet_path, device, stills),
        BenchmarkName.BATCHES: lambda: in_process.benchmark_batches(device),
        BenchmarkName.WEBSOCKET: lambda: live.benchmark_round_trips(sononet_path, device),
        BenchmarkName.GRABBER: lambda: live.benchmark_local_capture(sononet_path, device),
        BenchmarkName.EXAM: lambda: offline.benchmark_exam(device),
        BenchmarkName.ROOMS: lambda: live.benchmark_rooms(device),
        BenchmarkName.BESIDE: lambda: live.benchmark_concurrent_upload(device),
        BenchmarkName.RECORDINGS: lambda: offline.benchmark_recordings(device),
        BenchmarkName.START: lambda: offline.benchmark_startup(device),
        BenchmarkName.PAPER: in_process.benchmark_paper_networks,
        BenchmarkName.FRAMEWORKS: frameworks.compare_frameworks,
    }
    for part in parts or BenchmarkName:
        runs[part]()


if __name__ == "__main__":
    typer.run(main)
