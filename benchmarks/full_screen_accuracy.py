"""How much a still's result changes when it is pasted into a synthetic 1080p screen.

python benchmarks/full_screen_accuracy.py DATA
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from harness import print_heading, print_row
from sonoskill import Frame, Models, Score, Scorer
from sonoskill.arrays import ImageArray
from sonoskill.process_settings import tune_for_frames
from sonoskill.shapes import compute_delta
from sonoskill_models.simulation.screens import PATIENT_NAME, draw_text, embed_in_screen
from sonoskill_models.training.samples.dataset_files import DatasetSplit
from sonoskill_models.training.samples.stills import STANDARD_PLANES, find_stills


def main(data: Path) -> None:
    tune_for_frames()
    models, flag_matches = Models(), defaultdict(list)
    errors: dict[str, list[float]] = defaultdict(list)

    def score_image(pixels: ImageArray, *, is_redacted: bool = False) -> Score:
        return Scorer(models, as_recorded=is_redacted).score(Frame(0, 0, pixels)).score

    for number, still in enumerate(
        s for s in find_stills(data) if s.split is DatasetSplit.VALIDATION
    ):
        image = still.read_image()
        screen, area, _ = embed_in_screen(image, 10_000 + number)
        screen_with_name = screen.copy()
        x, y = area[:2] + np.random.default_rng(number).uniform(0.05, [0.7, 0.95]) * area[2:]
        draw_text(screen_with_name, PATIENT_NAME, x, y)
        bare, pasted, zoom = score_image(image), score_image(screen), area.width / image.shape[1]
        comparisons = {
            "Pasted, against bare": (bare, pasted, zoom),
            "Pasted and blanked, against bare": (bare, score_image(screen, is_redacted=True), zoom),
            "A name on the tissue, against none": (pasted, score_image(screen_with_name), 1),
            "That name blanked, against none": (
                pasted,
                score_image(screen_with_name, is_redacted=True),
                1,
            ),
        }
        for label, (before, after, factor) in comparisons.items():
            flags = ([task.positive for task in s.tasks.values()] for s in (before, after))
            flag_matches[label].append(next(flags) == next(flags))
            if task := STANDARD_PLANES.get(still.view):
                old, new = before.tasks[task].size_px, after.tasks[task].size_px
                errors[label] += [compute_delta(new, old * factor)] if old and new else []
    count = len(next(iter(flag_matches.values())))
    print_heading(f"{count} real validation stills", "", "Same flags, %", "Mean change of size, %")
    for label in flag_matches:
        print_row(label, 100 * np.mean(flag_matches[label]), 100 * np.mean(errors[label]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
