"""The model card's tables on real abdominal sweeps of validation cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sonoskill.shapes import compute_delta
from sonoskill.tasks import AC
from sonoskill_models.assessment import statistics
from sonoskill_models.training.default_bundle.flag_evaluation import FlagEvaluation
from sonoskill_models.training.default_bundle.markdown import (
    Row,
    format_count,
    format_estimate,
    format_table,
)
from sonoskill_models.training.default_bundle.sweep_evaluation import (
    ScoredRun,
    list_measurement_errors,
)
from sonoskill_models.training.samples.sweep_frames import MAX_HIDDEN_FRACTION
from sonoskill_models.training.skill_training import compute_window_means

_LARGE_ERROR = 0.06
_TAU_ACC = 15
_PAPER_TABLE_1 = {
    0.01: "0.80, 0.38, 0.84; 0.60, 0.57, 0.60",
    0.02: "0.71, 0.62, 0.75; 0.73, 0.69, 0.75",
    0.03: "0.71, 0.58, 0.82; 0.77, 0.79, 0.74",
    0.04: "0.64, 0.59, 0.76; 0.65, 0.61, 0.77",
}
"""Wang et al. 2022, for AC by δ_min: accuracy, sensitivity and specificity on their two splits."""


def generate_tables(runs: Sequence[ScoredRun]) -> Iterator[str]:
    """Yield the tables for `runs`. Only the cases that have a b* count."""
    optimal_runs = [run for run in runs if run.frames[0].diagnostic_size_px]
    yield format_table(
        "Real sweeps through the abdomen", ["", "Value"], _list_sweep_rows(optimal_runs)
    )
    header = ["δ_min", "Accuracy", "Sensitivity", "Specificity", "The paper's, on its two splits"]
    yield format_table(
        "The paper's Table 1, on those sweeps", header, _list_table_1_rows(optimal_runs)
    )
    header = ["Windows", "Mean `acc`", "RMSE", "RMSE of the best constant", "Correlation"]
    yield format_table(
        f"`acc` at τ = {_TAU_ACC}, on those sweeps", header, _list_acc_rows(optimal_runs)
    )


def _list_sweep_rows(runs: Sequence[ScoredRun]) -> Iterator[Row]:
    pairs = [pair for run in runs for pair in zip(run.frames, run.predictions, strict=True)]
    optimal = [(frame, prediction) for frame, prediction in pairs if frame.is_optimal]
    yield ["Optimal frames outlined", format_count(prediction.outline for _, prediction in optimal)]
    yield [
        f"Optimal frames flagged, of those at most {MAX_HIDDEN_FRACTION:.0%} hidden",
        format_count(
            p.positive for frame, p in optimal if frame.hidden_fraction <= MAX_HIDDEN_FRACTION
        ),
    ]
    errors = FlagEvaluation.concatenate([run.evaluation for run in runs]).measured.size_error
    yield [
        f"Flagged frames that measure over {_LARGE_ERROR:.0%} from b\\*",
        format_count(errors > _LARGE_ERROR),
    ]
    ratios = defaultdict(list)
    for frame, prediction in pairs:
        if prediction.positive and prediction.outline and frame.diagnostic_size_px:
            ratios[frame.case].append(prediction.outline.size / frame.diagnostic_size_px)
    yield [
        "Cases with a flagged frame",
        format_count(case in ratios for case in {frame.case for frame, _ in pairs}),
    ]
    case_errors = np.array(
        [100 * compute_delta(float(np.median(values)), 1) for values in ratios.values()]
    )
    yield ["Mean error of their median, %", format_estimate(np.mean, ratios, case_errors, digits=1)]
    yield [
        "Runs with an optimal frame that give a measurement",
        format_count(run.measurements for run in runs if any(f.is_optimal for f in run.frames)),
    ]
    yield [
        "Measurements whose 95% interval covers b\\*",
        format_count(error <= (margin or 0) for error, margin in list_measurement_errors(runs)),
    ]


def _list_table_1_rows(runs: Sequence[ScoredRun]) -> Iterator[Row]:
    frames = FlagEvaluation.concatenate([run.evaluation for run in runs])
    metrics = (
        lambda truth, flagged: np.mean(truth == flagged),
        statistics.compute_sensitivity,
        statistics.compute_specificity,
    )
    for delta_min, paper_cell in _PAPER_TABLE_1.items():
        truth = frames.true_delta <= delta_min
        cells = [
            format_estimate(m, frames.groups, truth, frames.flagged, digits=2) for m in metrics
        ]
        yield [str(delta_min), *cells, paper_cell]


def _list_acc_rows(runs: Sequence[ScoredRun]) -> Iterator[Row]:
    """The abdomen's predictor has no correction, so it is the mean confidence at any τ."""
    cases, true_values, predicted_values = [], [], []
    for frames in (run.evaluation for run in runs):
        is_right = frames.flagged == (frames.true_delta <= AC.delta_min)
        confidence = np.maximum(frames.probability, 1 - frames.probability)
        cases.append(frames.groups[_TAU_ACC - 1 :])
        true_values.append(compute_window_means(is_right, _TAU_ACC)[_TAU_ACC - 1 :])
        predicted_values.append(compute_window_means(confidence, _TAU_ACC)[_TAU_ACC - 1 :])
    groups, true, predicted = (
        np.concatenate(cases),
        np.concatenate(true_values),
        np.concatenate(predicted_values),
    )
    if len(true):
        yield [
            f"{len(true)}, in {len(set(groups))} cases",
            f"{true.mean():.2f}",
            format_estimate(statistics.compute_rmse, groups, true, predicted),
            f"{true.std():.3f}",
            format_estimate(statistics.compute_correlation, groups, true, predicted, digits=2),
        ]
