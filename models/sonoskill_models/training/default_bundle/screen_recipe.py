"""Building the default screen networks from the public data and a directory of fonts."""

from pathlib import Path

import numpy as np

from sonoskill_models.inference.bundle import ASPECT_FILE, LAYOUT_FILE, TEXT_FILE
from sonoskill_models.screen.preprocessing import create_layout_input
from sonoskill_models.training.default_bundle.aspect_recipe import (
    ASPECT_SCHEDULE,
    build_aspect_network,
    select_ruler_stills,
)
from sonoskill_models.training.default_bundle.recipe import Recipe
from sonoskill_models.training.export import export_screen_network
from sonoskill_models.training.samples.dataset_files import DatasetSplit
from sonoskill_models.training.screens.patches import compose_patch
from sonoskill_models.training.screens.screen_synthesis import compose_screen
from sonoskill_models.training.screens.text_rendering import TextLineCache, find_fonts
from sonoskill_models.training.screens.tissue import TissueSampler, generate_tissue_images
from sonoskill_models.training.screens.trainers import train_layout, train_text
from sonoskill_models.training.training_loop import TrainingSchedule

LAYOUT_SCHEDULE = TrainingSchedule(16_000, 4e-3)
TEXT_SCHEDULE = TrainingSchedule(36_000, 4e-3)
_LINE_COUNT, _SLICE_COUNT = 24_000, 300


def build_screen_networks(recipe: Recipe, font_directory: Path, output_directory: Path) -> None:
    """Train the three screen networks, and write them into `output_directory`.

    No real full screen or validation subject of `recipe` is trained on. Raise `InputError` if
    `font_directory` has too few fonts.
    """
    for directory in (recipe.work_directory, output_directory):
        directory.mkdir(parents=True, exist_ok=True)
    text_lines = TextLineCache(find_fonts(font_directory), recipe.scale_count(_LINE_COUNT))
    stills = recipe.list_stills(DatasetSplit.TRAIN) + recipe.list_stills(DatasetSplit.CALIBRATION)
    organs_directory = recipe.data_directory / "other_organs"
    tissue = TissueSampler(
        generate_tissue_images(
            stills, organs_directory, recipe.heads, recipe.scale_count(_SLICE_COUNT)
        )
    )
    rngs = np.random.default_rng(0).spawn(2)

    layout = train_layout(
        tissue,
        text_lines,
        recipe.scale_schedule(LAYOUT_SCHEDULE),
        recipe.work_directory / "layout.pt",
    )
    screens = [create_layout_input(compose_screen(tissue, text_lines, rng).pixels) for rng in rngs]
    export_screen_network(layout, np.array(screens), output_directory / LAYOUT_FILE, any_size=False)

    text = train_text(
        tissue, text_lines, recipe.scale_schedule(TEXT_SCHEDULE), recipe.work_directory / "text.pt"
    )
    patches = [compose_patch(tissue, text_lines, rng)[0] for rng in rngs]
    export_screen_network(text, np.array(patches), output_directory / TEXT_FILE, any_size=True)

    build_aspect_network(
        select_ruler_stills(recipe.list_stills(DatasetSplit.TRAIN), recipe.data_directory),
        text_lines,
        recipe.scale_schedule(ASPECT_SCHEDULE),
        recipe.work_directory / "aspect.pt",
        output_directory / ASPECT_FILE,
    )
