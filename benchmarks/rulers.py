"""How often the ruler is read, and how wrongly, on real stills and screens."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import typer

from harness import print_heading, print_row
from sonoskill import Frame, Models, Scorer
from sonoskill.arrays import ImageArray
from sonoskill.images import decode_image, encode_jpeg, to_grey
from sonoskill_models.simulation.screens import embed_in_screen

_Transform = Callable[[ImageArray, int], tuple[ImageArray, float]]


def _paste_into_screen(still: ImageArray, seed: int) -> tuple[ImageArray, float]:
    screen, area, _ = embed_in_screen(to_grey(still), seed)
    return screen, area.height / len(still)


def _enlarge_still(still: ImageArray, _: int) -> tuple[ImageArray, float]:
    zoom = 1080 / len(still)
    return cv2.resize(still, None, fx=zoom, fy=zoom), zoom


def _add_compression(transform: _Transform, quality: int) -> _Transform:
    def compress_still(still: ImageArray, seed: int) -> tuple[ImageArray, float]:
        pixels, zoom = transform(still, seed)
        return decode_image(encode_jpeg(pixels, quality)), zoom

    return compress_still


_TRANSFORMS: dict[str, _Transform] = {
    "As stored": lambda still, _: (still, 1),
    "JPEG at quality 60": _add_compression(lambda still, _: (still, 1), 60),
    "Enlarged to 1080 rows": _enlarge_still,
    "In a made-up 1080p screen, JPEG at quality 75": _add_compression(_paste_into_screen, 75),
}


def main(data: Annotated[Path, typer.Argument(help="The public data.")]) -> None:
    models = Models(device="cpu")

    def read_mm_per_px(pixels: ImageArray) -> float:
        ruling = Scorer(models).preprocess_frame(Frame(0, 0, pixels)).evidence.ruler
        return ruling.unit_mm / ruling.pitch_px if ruling and ruling.unit_mm else np.nan

    paths_by_stem = {path.stem: path for path in (data / "fetal_planes/Images").iterdir()}
    with (data / "fetal_planes/scale.csv").open() as file:
        true_scales = {
            paths_by_stem[line["image"]]: float(line["mm_per_px"]) for line in csv.DictReader(file)
        }
    print_heading(f"{len(true_scales)} real Voluson stills", "", "Read, %", "Largest error, %")
    for name, transform in _TRANSFORMS.items():
        images = (transform(_read_image(path), seed) for seed, path in enumerate(true_scales))
        scales = np.array([read_mm_per_px(pixels) * zoom for pixels, zoom in images])
        errors = abs(scales / list(true_scales.values()) - 1)
        print_row(name, 100 * np.isfinite(errors).mean(), 100 * np.nanmax(errors))
    print_heading("Other real pictures", "", "Given a scale")
    for name, paths in _list_other_images(data):
        scale_count = sum(np.isfinite(read_mm_per_px(_read_image(path))) for path in paths)
        print_row(name, f"{scale_count} of {len(paths)}")


def _list_other_images(data: Path) -> Iterator[tuple[str, list[Path]]]:
    yield "HC18, which has no ruler", sorted(data.glob("hc18/training_set/*HC.*"))
    for directory in (
        data / "voluson_screens",
        data / "voluson_monitor",
        *data.glob("other_organs/*/"),
    ):
        yield directory.name, sorted(directory.glob("*.[jp][pn]g"))


def _read_image(path: Path) -> ImageArray:
    return decode_image(path.read_bytes())


if __name__ == "__main__":
    typer.run(main)
