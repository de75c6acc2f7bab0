"""From a frame to its score message, in process on one thread."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from harness import (
    SIZE,
    compute_median,
    compute_p50_p99,
    load_sononet,
    print_heading,
    print_row,
    render_plane_frames,
    time_calls,
    tint_images,
)
from sonoskill.arrays import ImageArray
from sonoskill.frames import Frame
from sonoskill.motion import Motion
from sonoskill_models.inference.bundle import select_fastest_file
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.models import Models
from sonoskill_models.inference.runtime import Network
from sonoskill_models.scorer import Scorer
from sonoskill_models.scoring.attempt_state import ATTEMPT_CONFIG
from sonoskill_models.simulation.screens import embed_in_screen

_MOTION = Motion(np.arange(12000) / 400, np.random.default_rng(0).normal(0, 10, (12000, 3)))


def create_scoring_call(
    models: Models, images: Sequence[ImageArray], *, is_redacted: bool = False
) -> Callable[[int], object]:
    """Return a function that scores frame n of `images` with `models`.

    With `is_redacted`, it also computes the redacted image.
    """
    scorer = Scorer(models)

    def score_frame(number: int) -> object:
        frame = Frame(number, number / 30, images[number % len(images)])
        result = scorer.score(frame, _MOTION)
        return result.score.model_dump_json(), result.picture if is_redacted else None

    return score_frame


def create_cine_scroll_call(
    models: Models, images: Sequence[ImageArray]
) -> Callable[[int], object]:
    """Return a function that scores a cine scroll through `images`, frozen after 30 s."""
    scorer, frozen_at = Scorer(models), 900
    for number in range(frozen_at + 30):
        scorer.score(Frame(number, number / 30, images[min(number, frozen_at) % len(images)]))
    return lambda n: scorer.score(Frame(1000 + n, 31 + n / 30, images[-n % len(images)]))


def benchmark_scorer(sononet_path: Path, device: Device, stills: Path | None) -> None:
    """Print the scorer's latency on `device`, against the SonoNet-16 at `sononet_path`.

    `stills` is an optional directory of HC18 images.
    """
    models, frames = Models(device=device), render_plane_frames()
    screens = [embed_in_screen(frame, 1)[0] for frame in frames]
    functions = {
        "SonoNet-16, its network alone, on the CPU": load_sononet(sononet_path),
        "1008x784": create_scoring_call(models, frames),
        "1008x784 in colour": create_scoring_call(models, tint_images(frames)),
        "1008x784, a fit abdomen": create_scoring_call(models, render_plane_frames(task="ac")),
        "640x480": create_scoring_call(models, render_plane_frames((640, 480))),
        "1080p screen": create_scoring_call(models, screens),
        "1008x784, frozen and scrolling": create_cine_scroll_call(models, frames),
        "1008x784, with its image redacted": create_scoring_call(models, frames, is_redacted=True),
        "1080p screen, with its image redacted": create_scoring_call(
            models, screens, is_redacted=True
        ),
    }
    if stills:
        files = sorted(stills.glob("*HC.*"))[:100]
        real = [cv2.resize(np.asarray(cv2.imread(str(file), 0)), SIZE) for file in files]
        functions["1008x784, a different real still every frame"] = create_scoring_call(
            models, real
        )
    times_ms = time_calls(functions)
    print_heading(
        f"In process, one thread, on the {models.device.upper()}",
        "",
        "p50, ms",
        "p99, ms",
        "Speed-up",
    )
    baseline_ms = compute_median(next(iter(times_ms.values())))
    for name, times in times_ms.items():
        print_row(name, *compute_p50_p99(times), baseline_ms / compute_median(times))


def benchmark_batches(device: Device) -> None:
    """Print the task encoder's frames per second on `device`, for each batch size."""
    models = Models(device=device)
    print_heading(
        f"The task encoder alone, on the {models.device.upper()}", "Batch", "Frames a second"
    )
    for size in (1, 16, 64):
        network = Network(
            select_fastest_file(models.bundle.task_file, models.device),
            models.device,
            batch=size,
            weight_bits=models.manifest.weight_bits,
        )
        pixels = np.zeros((size, 1, models.manifest.height, models.manifest.width), np.uint8)
        times_ms = time_calls({"": _create_network_call(network, pixels=pixels)}, 12)[""]
        print_row(size, round(1000 * size / compute_median(times_ms)))


def benchmark_paper_networks() -> None:
    """Print the latency of the paper's networks: a classifier and two predictors per task."""
    from sonoskill_models.study.architectures import PaperArchitecture
    from sonoskill_models.study.options import PaperOptions
    from sonoskill_models.training.export import export_skill_predictors, export_task_extension
    from sonoskill_models.training.skill_spec import SkillSpec
    from sonoskill_models.training.skill_training import ClipPredictions

    models, paper, spec = Models(device=Device.CPU), PaperArchitecture(PaperOptions()), SkillSpec()
    tasks, frames = list(models.manifest.tasks), render_plane_frames()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        export_task_extension(
            paper.create_graph({task: paper.create_classifier(task) for task in tasks}),
            1,
            directory,
        )
        window, empty = np.zeros((spec.tau, 224, 288), np.uint8), np.zeros(spec.tau)
        run = ClipPredictions(window, np.zeros((spec.tau, 4), np.float32), empty, empty > 0)
        export_skill_predictors(
            {task: paper.create_predictor(task, spec) for task in tasks}, run, spec, directory
        )
        models.manifest.model_copy(update={"ring": "frames"}).write_json(directory)
        functions = {
            "The paper's networks at full width, untrained": create_scoring_call(
                Models(directory, Device.CPU), frames
            ),
            "sonoskill": create_scoring_call(models, frames),
        }
        for score_frame in functions.values():
            for number in range(ATTEMPT_CONFIG.start_frame_count):
                score_frame(number - ATTEMPT_CONFIG.start_frame_count)
        times_ms = time_calls(functions, 12)
    print_heading("All tasks' flags and scores for one 1008x784 frame", "", "p50, ms", "Speed-up")
    slowest_ms = compute_median(next(iter(times_ms.values())))
    for name, times in times_ms.items():
        print_row(name, compute_median(times), slowest_ms / compute_median(times))


def _create_network_call(network: Network, **inputs: ImageArray) -> Callable[[int], object]:
    return lambda _: network(inputs)
