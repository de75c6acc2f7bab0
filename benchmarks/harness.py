"""Shared code of the benchmarks: input frames, timing and Markdown output."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import psutil

from sonoskill.arrays import FloatArray, ImageArray

SIZE = (1008, 784)


def render_plane_frames(
    size: tuple[int, int] = SIZE, count: int = 60, task: str = "hc"
) -> list[ImageArray]:
    """Return `count` live frames of `task`'s phantom at its plane, with a ruler.

    `size` is (width, height) in pixels.
    """
    from sonoskill_models.simulation.phantom import Phantom
    from sonoskill_models.simulation.scan import SimulatedScan
    from sonoskill_models.simulation.screens import draw_ruler

    phantom = Phantom(task, 3)
    scan = SimulatedScan(phantom, np.random.default_rng(3), skill=1, duration_s=count / 15)
    mm_per_px = phantom.geometry.mm_per_px * phantom.geometry.height / size[1]
    return [draw_ruler(cv2.resize(f.pixels, size), mm_per_px) for f in scan.frames()][-count:]


def tint_images(images: Sequence[ImageArray]) -> list[ImageArray]:
    """Return grey `images` in BGR with a sepia tint, as a grabber delivers them."""
    return [(image[..., None] * [0.8, 0.92, 1]).astype(np.uint8) for image in images]


def load_sononet(model_path: Path) -> Callable[[int], object]:
    """Return a function that runs the SonoNet-16 at `model_path` on one thread, with no resize."""
    from sonoskill_models.inference.runtime import Network

    network = Network(model_path)
    image = np.random.default_rng(0).normal(0, 255, (1, 1, 224, 288)).astype(np.float32)
    return lambda _: network({"image": image})


def time_calls(
    functions: Mapping[str, Callable[[int], object]], call_count: int = 600
) -> dict[str, FloatArray]:
    """Call each of `functions` `call_count` times, and return the durations in ms, by name.

    The functions alternate in blocks, so machine load affects them equally. The first quarter of
    the calls is discarded as warm-up.
    """
    times_ms: dict[str, list[float]] = {name: [] for name in functions}
    for first in range(0, call_count, block_size := min(call_count, 50)):
        for name, call in functions.items():
            for number in range(first, first + block_size):
                started_s = time.perf_counter()
                call(number)
                times_ms[name].append(1000 * (time.perf_counter() - started_s))
    return {name: np.array(times[len(times) // 4 :]) for name, times in times_ms.items()}


def get_memory_mb(process: psutil.Process) -> int:
    """Return the resident memory of `process` in MB."""
    return round(process.memory_info().rss / 1e6)


def compute_median(times_ms: FloatArray) -> float:
    """Return the median of `times_ms`."""
    return float(np.median(times_ms))


def compute_p50_p99(times_ms: FloatArray | Sequence[float]) -> list[float]:
    """Return the 50th and 99th percentiles of `times_ms`, or NaNs if it is empty."""
    return (
        [float(value) for value in np.percentile(times_ms, [50, 99])]
        if len(times_ms)
        else [np.nan] * 2
    )


def print_heading(title: str, *columns: str) -> None:
    """Print `title` and the header of a Markdown table with `columns`."""
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    """Print `cells` as a Markdown table row, with two decimals for floats."""
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
