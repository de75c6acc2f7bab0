"""The model card's tables on real head volumes, each judged by a model that has not seen it."""

from collections.abc import Iterator, Mapping

import numpy as np

from sonoskill.tasks import HC
from sonoskill_models.assessment import statistics
from sonoskill_models.training.default_bundle.calibration import LARGE_DELTA
from sonoskill_models.training.default_bundle.flag_evaluation import FlagEvaluation
from sonoskill_models.training.default_bundle.guidance_evaluation import evaluate_guidance
from sonoskill_models.training.default_bundle.markdown import (
    Row,
    format_count,
    format_estimate,
    format_table,
)
from sonoskill_models.training.default_bundle.predictors import ImagePredictor
from sonoskill_models.training.default_bundle.recipe import SLICES_PER_HEAD, Recipe
from sonoskill_models.training.default_bundle.slice_evaluation import evaluate_slices

_GUIDED_SCANS_PER_HEAD = 9


def generate_tables(recipe: Recipe, baselines: Mapping[str, ImagePredictor]) -> Iterator[str]:
    """Yield the tables for the fold networks of `recipe`, with the slices beside `baselines`."""
    header = ["", "sonoskill", *baselines]
    yield format_table(
        "Slices of a real head left out", header, _list_slice_rows(recipe, baselines)
    )
    rows = (
        [head.name, *(f"{e:.3f}" for e in recipe.skill_stage.measure_left_out_errors(head.name))]
        for head in recipe.heads
    )
    header = ["Head", "With a learned correction", "Without one"]
    yield format_table("RMSE of `acc` on a real head left out, with simulated motion", header, rows)
    title = "Guidance 7 to 18 mm from the plane of a real head left out"
    yield format_table(title, ["", "Frames", "Fraction"], _list_guidance_rows(recipe))


def _list_slice_rows(recipe: Recipe, baselines: Mapping[str, ImagePredictor]) -> Iterator[Row]:
    by_head = {
        head.name: [
            evaluate_slices(predict, head, slice_count=recipe.scale_count(SLICES_PER_HEAD))
            for predict in (recipe.load_fold_model(head).predict_frame, *baselines.values())
        ]
        for head in recipe.heads
    }
    pooled = [FlagEvaluation.concatenate(column) for column in zip(*by_head.values(), strict=True)]
    for label, metric, columns in (
        *(
            (f"Balanced accuracy, {n}", statistics.compute_balanced_accuracy, e)
            for n, e in by_head.items()
        ),
        ("Balanced accuracy, all", statistics.compute_balanced_accuracy, pooled),
        ("Sensitivity", statistics.compute_sensitivity, pooled),
        ("Specificity", statistics.compute_specificity, pooled),
    ):
        yield [label, *(format_estimate(metric, e.groups, e.truth, e.flagged) for e in columns)]
    for limit in (HC.delta_min, LARGE_DELTA):
        cells = [format_count(e.true_delta[e.flagged] > limit) for e in pooled]
        yield [f"Flagged slices with δ over {limit:.0%}", *cells]


def _list_guidance_rows(recipe: Recipe) -> Iterator[Row]:
    scan_count = recipe.scale_count(_GUIDED_SCANS_PER_HEAD)
    frames = [
        frame
        for head in recipe.heads
        for frame in evaluate_guidance(recipe.load_fold_model(head), head, scan_count, seed=40)
    ]
    moving = [frame for frame in frames if frame.is_moving]
    for label, selected, field in (
        ("The side is given and right", frames, "side_is_right"),
        ("`guide` is given, of moving frames", moving, "is_guided"),
        ("… and right, of those", [frame for frame in moving if frame.is_guided], "guide_is_right"),
    ):
        flags = np.array([getattr(frame, field) for frame in selected])
        yield [
            label,
            str(len(selected)),
            format_estimate(np.mean, [f.scan for f in selected], flags),
        ]
