"""How often a distorted screen gives a wrong size, and a true screen keeps its millimetres."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from harness import print_heading, print_row
from sonoskill import Frame, Models, Score, Scorer, Setup
from sonoskill.arrays import ImageArray
from sonoskill.images import decode_image, encode_jpeg
from sonoskill.shapes import compute_delta
from sonoskill_models.simulation.distortion import photograph_screen, stretch_screen
from sonoskill_models.training.default_bundle.aspect_recipe import select_ruler_stills
from sonoskill_models.training.samples.dataset_files import DatasetSplit
from sonoskill_models.training.samples.stills import find_stills

_MAX_SIZE_ERROR = 0.035
_JPEG_QUALITY = 90

_Distortion = Callable[[ImageArray, np.random.Generator], ImageArray]


def _stretch_at_random(still: ImageArray, rng: np.random.Generator) -> ImageArray:
    return stretch_screen(still, np.exp(rng.uniform(np.log(0.75), np.log(1.33))))


def _stretch_to_widescreen(still: ImageArray, _: np.random.Generator) -> ImageArray:
    """Pad `still` to 4:3 at the top or the left, and stretch that to 16:9."""
    height, width = still.shape[:2]
    padding = (max(round(width * 3 / 4) - height, 0), 0), (max(round(height * 4 / 3) - width, 0), 0)
    return stretch_screen(np.pad(still, padding), 4 / 3)


def _photograph_at_random(still: ImageArray, rng: np.random.Generator) -> ImageArray:
    return photograph_screen(still, rng.uniform(8, 20) * rng.choice([-1, 1]), rng.uniform(1, 3))


_DISTORTIONS: dict[str, tuple[_Distortion, int]] = {
    "Undistorted": (lambda still, _: still, 1),
    "Stretched by 0.75 to 1.33": (_stretch_at_random, 6),
    "4:3 stretched to 16:9": (_stretch_to_widescreen, 1),
    "Seen 8 to 20° from the side": (_photograph_at_random, 3),
}
"""Each with the number of draws for each still."""


def main(
    data: Annotated[Path, typer.Argument(help="The public data.")],
    split: Annotated[DatasetSplit, typer.Option(help="The subjects.")] = DatasetSplit.VALIDATION,
) -> None:
    models = Models(device="cpu")

    def score_image(pixels: ImageArray, setup: Setup | None = None) -> Score:
        return Scorer(models, setup).score(Frame(0, 0, pixels)).score

    subjects_stills = [still for still in find_stills(data) if still.split is split]
    stills = [still.read_image() for still in select_ruler_stills(subjects_stills, data)]
    references = [score_image(still, Setup(pixel_aspect=1)) for still in stills]
    print_heading(
        f"{len(stills)} real Voluson stills", "", "Images", "With a scale", "Over 3.5% off"
    )
    for name, (distort, draw_count) in _DISTORTIONS.items():
        rng, scale_count, wrong_count = np.random.default_rng(0), 0, 0
        for still, reference in list(zip(stills, references, strict=True)) * draw_count:
            score = score_image(decode_image(encode_jpeg(distort(still, rng), _JPEG_QUALITY)))
            scale_count += score.scale is not None
            wrong_count += max(_compute_errors(score, reference), default=0) > _MAX_SIZE_ERROR
        print_row(name, *map(str, (len(stills) * draw_count, scale_count, wrong_count)))

    print_heading("Other real screens", "", "Images", "With a ruler's unit", "With a scale")
    for name in ("voluson_screens", "voluson_monitor"):
        images = [decode_image(path.read_bytes()) for path in (data / name).glob("*.png")]
        counts = (
            sum(score_image(image, setup).scale is not None for image in images)
            for setup in (Setup(pixel_aspect=1), None)
        )
        print_row(name, *map(str, (len(images), *counts)))


def _compute_errors(score: Score, reference: Score) -> Iterator[float]:
    """Yield the relative error of each size in millimetres that both scores have."""
    for task, task_score in score.tasks.items():
        if task_score.size_mm and (expected_mm := reference.tasks[task].size_mm):
            yield compute_delta(task_score.size_mm, expected_mm)


if __name__ == "__main__":
    typer.run(main)
