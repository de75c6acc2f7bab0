"""Names drawn on real screens: how many stay legible, and how much tissue is retained.

    python benchmarks/redaction_leaks.py DATA [--cases 1000] [--seed 0] [--failures DIRECTORY]

The fonts are of the families that training leaves out. A letter is shown if half of its ink is,
and a name is legible if three of its letters are.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import typer

from harness import print_heading, print_row
from sonoskill import Frame, Models, Scorer, open_clip
from sonoskill.arrays import BoolArray, ImageArray
from sonoskill.crop import Crop
from sonoskill.images import decode_image, encode_jpeg, resize_image, to_bgr, to_grey
from sonoskill.process_settings import tune_for_frames
from sonoskill_models.training.screens.text_rendering import blend_mask, find_fonts, render_text
from sonoskill_models.training.screens.tissue import find_scanned_region

NAMES = ("QUILLFEATHER, Marcie", "Okonkwo^Adaeze", "DOE JANE 03/02/1990", "Lindqvist Åsa 4471-09")
POSITIONS = ("in the banner", "beside the picture", "on the picture")
COLOURS = ((255, 255, 255), (200, 200, 200), (0, 255, 255), (255, 255, 0), (90, 230, 90))
SCREENS = {
    "voluson_monitor/*": (0.27, 0, 0.98, 0.785),
    "voluson_screens/*": (0.02, 0.11, 1, 1),
    "dicom/OBXXXX1A*": (0.15, 0.11, 0.94, 1),
    "dicom/examples_palette*": (0.15, 0.18, 0.94, 1),
    "dicom/examples_rgb*": (0.07, 0.22, 0.93, 0.7),
    "dicom/examples_ybr*": (0.15, 0.08, 0.85, 0.87),
    "dicom/US1*": (0.07, 0.22, 0.93, 0.7),
    "dicom/JPGLossless*": (0.12, 0.13, 0.9, 0.85),
    "not_fetal/*.mp4": (0.08, 0.08, 0.9, 0.92),
    "other_organs/plus_phantom/000[459].jpg": (0.1, 0.16, 0.78, 0.95),
    "other_organs/plus_phantom/001[01].jpg": (0.1, 0.16, 0.78, 0.95),
}
"""Each screen's image area: left, top, right and bottom, as fractions. Model-labelled."""
_MIN_TISSUE_LEVEL = 20
_MIN_TISSUE_FRACTION = 0.02
"""A screen with less shows wires in water, and counts for its names alone."""
_LEGIBLE_LETTERS = 3
_MIN_INK_DIFFERENCE = 30
"""Ink is where the name changed a pixel by more grey levels than this."""


class RedactionCase(NamedTuple):
    screen: ImageArray
    tissue: BoolArray
    letters: ImageArray
    """Each letter's ink holds its number, from 1."""


def load_real_screens(data: Path) -> Iterator[tuple[ImageArray, BoolArray]]:
    """Yield each of the `SCREENS` under `data` in BGR, with its tissue mask."""
    for pattern, fractions in SCREENS.items():
        for path in sorted(data.glob(pattern)):
            with open_clip(path) as clip:
                screen = to_bgr(next(clip.frames()).pixels)
            left, top, right, bottom = (np.tile(screen.shape[1::-1], 2) * fractions).astype(int)
            grey = np.zeros(screen.shape[:2], np.uint8)
            grey[top:bottom, left:right] = to_grey(screen)[top:bottom, left:right]
            broad = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
            tissue = (find_scanned_region(grey) > 0) & (broad > _MIN_TISSUE_LEVEL)
            yield screen, tissue & (tissue.mean() > _MIN_TISSUE_FRACTION)


def insert_name(
    screen: ImageArray, tissue: BoolArray, position: str, font: Path, rng: np.random.Generator
) -> RedactionCase:
    """Draw a name from `rng` in `font` on `screen`, at `position` relative to `tissue`."""
    scale = rng.choice([1, min(1080 / len(screen), 1920 / screen.shape[1])])
    width, height = (round(side * scale) for side in screen.shape[1::-1])
    screen, tissue = (
        resize_image(screen, width, height),
        resize_image(tissue.view(np.uint8), width, height) > 0,
    )
    name = NAMES[rng.integers(len(NAMES))]
    size_px = max(round(height * np.exp(rng.uniform(np.log(0.013), np.log(0.045)))), 10)
    ink = render_text(name, font, size_px)
    candidates = np.argwhere(tissue if position == POSITIONS[2] and tissue.any() else ~tissue)
    candidates = (
        candidates[(candidates[:, 0] < 0.08 * height) == (position == POSITIONS[0])]
        if position != POSITIONS[2]
        else candidates
    )
    y, x = candidates[rng.integers(len(candidates))] - np.array(ink.shape) // 2
    x, y = max(min(x, width - ink.shape[1]), 0), max(min(y, height - len(ink)), 0)
    text_area = Crop(x, y, *ink.shape[::-1])
    is_light = to_grey(text_area.crop_image(screen)).mean() > 150
    before = text_area.crop_image(screen).copy()
    blend_mask(screen, ink, x, y, (0, 0, 0) if is_light else COLOURS[rng.integers(len(COLOURS))])
    letters = np.zeros((height, width), np.uint8)
    numbers = 1 + np.arange(ink.shape[1]) * len(name) // ink.shape[1]
    text_area.crop_image(letters)[:] = numbers[:width] * (
        cv2.absdiff(before, text_area.crop_image(screen)).max(axis=2) > _MIN_INK_DIFFERENCE
    )
    Crop(max(x - size_px, 0), max(y - size_px, 0), *np.add(text_area[2:], 2 * size_px)).crop_image(
        tissue.view(np.uint8)
    )[:] = 0
    return RedactionCase(screen, tissue, letters)


def degrade_capture(case: RedactionCase, rng: np.random.Generator) -> RedactionCase:
    """Return `case` with a border, noise and JPEG compression, each at random from `rng`."""
    if rng.random() < 0.35:
        across, down = (rng.uniform(0.03, [0.45, 0.25]) * case.screen.shape[1::-1]).astype(int)
        margins = ((down, down), (across, across), (0, 0))
        case = RedactionCase._make(np.pad(layer, margins[: layer.ndim]) for layer in case)
    screen = case.screen
    if sigma := rng.choice([0, 0, 2, 5, 8]):
        noise = sigma * rng.standard_normal(screen.shape, np.float32)
        screen = cv2.add(screen, noise.astype(np.float32), dtype=cv2.CV_8U)
    if quality := int(rng.choice([0, 90, 60, 35])):
        screen = decode_image(encode_jpeg(screen, quality))
    return case._replace(screen=screen)


def main(
    data: Path,
    cases: int = 1000,
    seed: int = 0,
    fonts: Path = Path("/usr/share/fonts"),
    failures: Path | None = None,
) -> None:
    tune_for_frames()
    models, screens = Models(), list(load_real_screens(data))
    held_out = find_fonts(fonts, held_out=True)
    outcomes = defaultdict(list)
    for number in range(cases):
        rng = np.random.default_rng([seed, number])
        position, font = (
            POSITIONS[rng.integers(len(POSITIONS))],
            held_out[int(rng.integers(len(held_out)))],
        )
        case = degrade_capture(
            insert_name(*screens[number % len(screens)], position, font, rng), rng
        )
        result = Scorer(models).score(Frame(0, 0, case.screen))
        redacted = np.zeros_like(case.screen)
        if result.picture is not None:
            result.score.crop.crop_image(redacted)[:] = result.picture
        is_unchanged = (redacted == case.screen).all(axis=2)
        ink = case.letters > 0
        counts, left = (
            np.bincount(case.letters[ink]),
            np.bincount(case.letters[ink], is_unchanged[ink]),
        )
        # Black ink equals blanking, so a letter is shown only with something around it.
        around = cv2.dilate(redacted.max(axis=2), np.ones((5, 5), np.uint8)) > 0
        left = np.minimum(left, np.bincount(case.letters[ink], around[ink]))
        letters, retained = int(np.sum(left > counts / 2)), is_unchanged[case.tissue]
        outcomes[position].append((letters, retained.sum(), retained.size))
        if failures and (letters or retained.sum() < 0.9 * retained.size):
            file = (
                f"{letters}-letters-{retained.sum() / (retained.size or 1):.2f}-kept-{number}.jpg"
            )
            (failures / file).write_bytes(encode_jpeg(np.hstack([case.screen, redacted]), 90))

    columns = ("Cases", "Legible", "Any letter shown", "Tissue kept, %", "Cases that keep 90%, %")
    print_heading(f"{len(screens)} real screens, {len(held_out)} fonts", "The name lies", *columns)
    outcomes["anywhere"] = [outcome for position in POSITIONS for outcome in outcomes[position]]
    for position in (*POSITIONS, "anywhere"):
        letters_shown, retained_px, tissue_px = np.array(outcomes[position]).T
        fractions = retained_px[tissue_px > 0] / tissue_px[tissue_px > 0]
        leaks = (np.sum(letters_shown >= minimum) for minimum in (_LEGIBLE_LETTERS, 1))
        print_row(
            position,
            len(letters_shown),
            *leaks,
            100 * fractions.mean(),
            100 * np.mean(fractions >= 0.9),
        )


if __name__ == "__main__":
    typer.run(main)
