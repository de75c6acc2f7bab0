"""The stage of the default bundle's recipe that builds the aspect network."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sonoskill_models.training.export import export_screen_network
from sonoskill_models.training.samples.stills import Still
from sonoskill_models.training.screens.aspect_samples import AspectSampler
from sonoskill_models.training.screens.aspect_training import train_aspect_network
from sonoskill_models.training.screens.text_rendering import TextLineCache
from sonoskill_models.training.training_loop import TrainingSchedule

ASPECT_SCHEDULE = TrainingSchedule(11_000, 4e-3)


def select_ruler_stills(stills: Iterable[Still], data_directory: Path) -> list[Still]:
    """Return the `stills` that `scale.csv` lists: full-size Voluson stills with square pixels."""
    with (data_directory / "fetal_planes/scale.csv").open(encoding="utf-8-sig") as file:
        stems = {row["image"] for row in csv.DictReader(file)}
    return [still for still in stills if still.path.stem in stems]


def build_aspect_network(
    stills: Iterable[Still],
    text_lines: TextLineCache,
    schedule: TrainingSchedule,
    checkpoint: Path,
    output_path: Path,
) -> None:
    """Train on the parameter blocks of `stills`, and export the network to `output_path`."""
    sampler = AspectSampler([still.read_image() for still in stills], text_lines)
    network = train_aspect_network(sampler, schedule, checkpoint)
    patches = [sampler.draw_sample(rng)[0] for rng in np.random.default_rng(0).spawn(2)]
    export_screen_network(network, np.array(patches), output_path, any_size=True)
