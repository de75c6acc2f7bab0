"""The model card's metrics, as Markdown tables."""

import logging
from collections.abc import Iterator
from pathlib import Path

from sonoskill_models.inference.models import Models
from sonoskill_models.training.default_bundle import (
    card_heads,
    card_negatives,
    card_stills,
    card_sweeps,
)
from sonoskill_models.training.default_bundle.markdown import format_table
from sonoskill_models.training.default_bundle.predictors import load_sononet_predictor
from sonoskill_models.training.default_bundle.recipe import Recipe
from sonoskill_models.training.default_bundle.sweep_evaluation import score_sweep_runs
from sonoskill_models.training.samples.dataset_files import DatasetSplit

log = logging.getLogger(__name__)


def generate_card_tables(
    recipe: Recipe, models: Models, sononet_file: Path | None
) -> Iterator[str]:
    """Yield the tables for `models`, beside SonoNet-16 if `sononet_file` is given.

    The tables on left-out heads need the fold networks in the recipe's work directory.
    """
    baselines = {"SonoNet-16": load_sononet_predictor(sononet_file)} if sononet_file else {}
    stills = recipe.list_stills(DatasetSplit.VALIDATION)
    frames = recipe.list_sweep_frames(DatasetSplit.VALIDATION)
    stages = (stage.split(": ", 1) for stage in models.manifest.training_stages)
    yield format_table(
        f"The stages that made `{models.bundle.identity}`", ["Stage", "Training"], stages
    )
    yield from card_stills.generate_tables(stills, frames, models, baselines)
    if frames:
        yield from card_sweeps.generate_tables(score_sweep_runs(frames, models))
    yield from card_negatives.generate_tables(stills, recipe.data_directory, models)
    if recipe.stages.has_fold_networks():
        yield from card_heads.generate_tables(recipe, baselines)
    else:
        log.warning(
            "%s holds no fold networks: left-out heads are not reported", recipe.work_directory
        )
