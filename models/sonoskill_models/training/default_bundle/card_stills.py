"""The model card's tables on real stills of validation subjects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from sonoskill.arrays import BoolArray
from sonoskill.shapes import compute_delta
from sonoskill.tasks import AC, FL, HC, TASKS
from sonoskill_models.assessment import statistics
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.inference.models import Models
from sonoskill_models.inference.split_network import SplitNetwork
from sonoskill_models.scoring.task_model import FramePrediction, TaskModel
from sonoskill_models.training.default_bundle.criterion_evaluation import (
    compute_balanced_accuracy,
    predict_criteria,
)
from sonoskill_models.training.default_bundle.flag_evaluation import evaluate_stills
from sonoskill_models.training.default_bundle.markdown import (
    Row,
    format_count,
    format_estimate,
    format_table,
)
from sonoskill_models.training.default_bundle.predictors import (
    ImagePredictor,
    create_scorer_predictor,
)
from sonoskill_models.training.samples.sections import transplant_region
from sonoskill_models.training.samples.stills import (
    OTHER_VIEWS,
    STANDARD_PLANES,
    Still,
    ViewClass,
    remove_corner_text,
)
from sonoskill_models.training.samples.sweep_frames import SweepFrame

_EXAM_DATASET = "fetal_planes"
_SMALL_RADIUS_PX = 80


def generate_tables(
    stills: Sequence[Still],
    frames: Sequence[SweepFrame],
    models: Models,
    baselines: Mapping[str, ImagePredictor],
) -> Iterator[str]:
    """Yield the tables for `models` on `stills`. `frames` add labels for the criteria."""
    predict_image = create_scorer_predictor(models)
    predictions = {still.path: predict_image(still.read_image()) for still in stills}
    exam_stills = [still for still in stills if still.dataset == _EXAM_DATASET]
    exam_predictions = [predictions[still.path] for still in exam_stills]
    columns = {
        "sonoskill": exam_predictions,
        "With the corner text removed": [
            predict_image(remove_corner_text(s.read_image())) for s in exam_stills
        ],
        **{
            name: [predict(s.read_image()) for s in exam_stills]
            for name, predict in baselines.items()
        },
    }
    title = f"Flags on {len(exam_stills):,} stills of whole exams"
    yield format_table(title, ["", *columns], _list_flag_rows(exam_stills, list(columns.values())))
    header = [
        "",
        "Mean error",
        "Outlined",
        "Flagged, and within the 95% interval",
        "Outlined when small",
    ]
    yield format_table(
        "Sizes on stills", header, _list_size_rows(stills, list(predictions.values()), models)
    )
    header = ["View", "Named rightly", "Named as any other view", "Outlined", "Flagged"]
    yield format_table("Views", header, _list_view_rows(exam_stills, exam_predictions))
    header = [
        "Criterion",
        "Balanced accuracy",
        "Met, but called false",
        "Not met, and called false",
    ]
    yield format_table("Learned criteria", header, _list_criterion_rows([*stills, *frames], models))
    yield format_table(
        "8 bits against float32", ["", "Value"], _list_precision_rows(stills, models)
    )


def _compute_precision(truth: BoolArray, flagged: BoolArray) -> float:
    return statistics.compute_sensitivity(flagged, truth)


def _list_flag_rows(
    stills: Sequence[Still], columns: Sequence[Sequence[FramePrediction]]
) -> Iterator[Row]:
    metrics = {
        "precision": _compute_precision,
        "sensitivity": statistics.compute_sensitivity,
        "balanced accuracy": statistics.compute_balanced_accuracy,
    }
    for task in TASKS:
        evaluations = [evaluate_stills(stills, predictions, task) for predictions in columns]
        for name, metric in metrics.items():
            cells = [
                format_estimate(metric, e.groups, e.truth, e.flagged, digits=2) for e in evaluations
            ]
            yield [f"{task.upper()} {name}", *cells]


def _list_size_rows(
    stills: Sequence[Still], predictions: Sequence[FramePrediction], models: Models
) -> Iterator[Row]:
    for label, task, multipliers in (
        ("HC on HC18, mm", HC.name, [still.circumference_mm or np.nan for still in stills]),
        ("AC, %", AC.name, [100] * len(stills)),
        ("FL, %", FL.name, [100] * len(stills)),
    ):
        evaluation = evaluate_stills(stills, predictions, task)
        errors = evaluation.size_error * multipliers
        is_known = np.isfinite(errors)
        has_truth = evaluation.truth & np.isfinite(multipliers) & [bool(s.outline) for s in stills]
        yield [
            label,
            format_estimate(np.mean, evaluation.groups[is_known], errors[is_known], digits=2),
            format_count(is_known[has_truth]),
            format_count(
                evaluation.measured.size_error <= (models.manifest.tasks[task].error_95 or 0)
            ),
            format_count(_outline_small_anatomy(stills, TaskModel.from_models(models), task)),
        ]


def _outline_small_anatomy(stills: Sequence[Still], model: TaskModel, task: str) -> Iterator[bool]:
    """Yield whether each plane is outlined within 15% at a third of the height, set in a thorax."""
    rng = np.random.default_rng(0)
    backgrounds = [still for still in stills if still.view is ViewClass.THORAX]
    for still in stills:
        if still.outline and STANDARD_PLANES.get(still.view) == task:
            background = letterbox_image(
                backgrounds[int(rng.integers(len(backgrounds)))].read_image(), 640, 480
            )
            source, (cx, cy) = still.outline.region, rng.uniform([170, 130], [470, 370])
            zoom = _SMALL_RADIUS_PX / source.a
            target = replace(source, cx=cx, cy=cy, a=_SMALL_RADIUS_PX, b=_SMALL_RADIUS_PX)
            softened = cv2.GaussianBlur(still.read_image(), (0, 0), 0.4 / zoom)
            pixels = transplant_region(
                background, target, softened, replace(source, b=source.a), reach=1.35, opacity=1
            )
            outline = model.predict_frame(pixels).tasks[task].outline
            yield bool(outline and compute_delta(outline.size, zoom * still.outline.size) < 0.15)


def _list_view_rows(
    stills: Sequence[Still], predictions: Sequence[FramePrediction]
) -> Iterator[Row]:
    for view in ViewClass:
        if selected := [p for s, p in zip(stills, predictions, strict=True) if s.view is view]:
            findings = [prediction.tasks.values() for prediction in selected]
            yield [
                f"`{view}`",
                format_count(prediction.view == view for prediction in selected),
                str(sum(prediction.view in OTHER_VIEWS for prediction in selected)),
                str(sum(any(task.outline for task in tasks) for tasks in findings)),
                str(sum(any(task.positive for task in tasks) for tasks in findings)),
            ]


def _list_criterion_rows(images: Sequence[Still | SweepFrame], models: Models) -> Iterator[Row]:
    for name, labels in predict_criteria(images, models).items():
        cells = ["always `null`"] * 2
        if spec := models.manifest.criteria.get(name):
            cells = [
                format_count(
                    spec.classify_probability(label.probability) is False
                    for label in labels
                    if label.is_met == is_met
                )
                for is_met in (True, False)
            ]
        yield [f"`{name}`", f"{compute_balanced_accuracy(labels):.2f}", *cells]


def _list_precision_rows(stills: Sequence[Still], models: Models) -> Iterator[Row]:
    quantised = TaskModel.from_models(models)
    exact = TaskModel(SplitNetwork(models.bundle.task_file), models.manifest)
    by_still = [
        list(
            zip(*(m.predict_frame(pixels).tasks.values() for m in (quantised, exact)), strict=True)
        )
        for pixels in (still.read_image() for still in stills)
    ]
    yield [
        "Stills on which all three flags agree",
        format_count(all(a.positive == b.positive for a, b in pairs) for pairs in by_still),
    ]
    outlined = [
        (a, b, compute_delta(a.outline.size, b.outline.size))
        for pairs in by_still
        for a, b in pairs
        if a.outline and b.outline
    ]
    changes = {
        "Change of probability": [abs(a.probability - b.probability) for a, b, _ in outlined],
        "Change of size on flags, %": [100 * change for _, b, change in outlined if b.positive],
    }
    for label, values in changes.items():
        yield [
            f"{label}: mean; largest",
            f"{np.mean(values or [0]):.3f}; {max(values, default=0):.3f}",
        ]
