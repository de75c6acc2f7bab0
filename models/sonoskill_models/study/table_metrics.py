"""The metrics of an experiment on its test clips, as cells of a table."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from sonoskill.arrays import BoolArray, FloatArray
from sonoskill.errors import InputError
from sonoskill_models.assessment import statistics
from sonoskill_models.assessment.reports.table import Cell
from sonoskill_models.study.experiment import Experiment
from sonoskill_models.study.options import DEFAULT_HYPERPARAMETERS, Hyperparameters
from sonoskill_models.study.preparation import Study
from sonoskill_models.training.skill_spec import Modality

SCORES = ("pos", "acc")
FLAG_COLUMNS = ["Accuracy", "Sensitivity", "Specificity"]
SKILL_COLUMNS = ["RMSE", "RMSE SD", "PCC", "PCC SD", "Constant", "mean(max(p, 1 − p))"]

Row = list[Cell]


def compute_flag_cells(experiment: Experiment) -> Row:
    """Return the `FLAG_COLUMNS` of `experiment`, or Nones if it cannot be trained."""
    return _compute_or_leave_empty(
        lambda: compute_flag_metrics(*experiment.test_flags), len(FLAG_COLUMNS)
    )


def compute_skill_cells(experiments: Sequence[Experiment], score: str) -> Row:
    """Return the `SKILL_COLUMNS` of `score` over `experiments`, or Nones if untrainable.

    Each metric is computed for each test clip and then averaged, as in the paper.
    """

    def compute_cells() -> Row:
        clip_metrics = _compute_clip_metrics(experiments, score)
        with warnings.catch_warnings(action="ignore"):  # A score that never varies has no PCC.
            mean, deviation = (
                np.nanmean(clip_metrics, axis=0).tolist(),
                np.nanstd(clip_metrics, axis=0).tolist(),
            )
        return [mean[0], deviation[0], mean[1], deviation[1], mean[2], mean[3]]

    return _compute_or_leave_empty(compute_cells, len(SKILL_COLUMNS))


def compute_comparison_cells(
    study: Study, task: str, score: str, hyperparameters: Hyperparameters
) -> Row:
    """Return the skill cells of `study`'s `task` and `score` with `hyperparameters`, and a p.

    The p-value is of a paired t-test of the clips' RMSE against the default hyperparameters'.
    """
    experiments, default_experiments = (
        study.get_experiments(task, hyperparameters),
        study.get_experiments(task),
    )
    tau = f"tau_{score}"
    if hyperparameters.modality is Modality.BOTH and getattr(hyperparameters, tau) == getattr(
        DEFAULT_HYPERPARAMETERS, tau
    ):
        return [*compute_skill_cells(default_experiments, score), None]
    # A clip that both splits test is one observation, not two.
    names = [clip.name for experiment in experiments for clip in experiment.split.test]
    _, clip = np.unique(names, return_inverse=True)
    errors = [
        np.bincount(clip, _compute_clip_metrics(group, score)[:, 0]) / np.bincount(clip)
        for group in (experiments, default_experiments)
    ]
    with warnings.catch_warnings(action="ignore"):
        p_value = float(stats.ttest_rel(*errors, nan_policy="omit").pvalue)
    return [*compute_skill_cells(experiments, score), p_value]


def _compute_clip_metrics(experiments: Sequence[Experiment], score: str) -> FloatArray:
    """Return (test clips, 4): the RMSE, the PCC, and the RMSE of the two baselines."""
    return np.array(
        [
            (
                statistics.compute_rmse(curves.true, curves.predicted),
                statistics.compute_correlation(curves.true, curves.predicted),
                statistics.compute_rmse(curves.true, np.array(experiment.constants[score])),
                statistics.compute_rmse(curves.true, curves.confidence),
            )
            for experiment in experiments
            for curves in (by_score[score] for by_score in experiment.test_curves)
        ]
    )


def compute_flag_metrics(truth: BoolArray, flagged: BoolArray) -> Row:
    """Return the accuracy, sensitivity and specificity of `flagged` against `truth`."""
    accuracy = float(np.mean(truth == flagged))
    return [
        accuracy,
        statistics.compute_sensitivity(truth, flagged),
        statistics.compute_specificity(truth, flagged),
    ]


def _compute_or_leave_empty(compute_cells: Callable[[], Row], count: int) -> Row:
    """Return `compute_cells()`, or `count` Nones if δ_min leaves one class to train on."""
    try:
        return compute_cells()
    except InputError:
        return [None] * count


def compute_rank_cells(first: FloatArray, second: FloatArray) -> Row:
    """Return Spearman's correlation of `first` and `second` and its p, or Nones if constant.

    The p-value is by permutation, because the asymptotic formula is invalid for a few pairs.
    """
    ranks, others = stats.rankdata(first), stats.rankdata(second)
    if not np.ptp(ranks) or not np.ptp(others):
        return [None, None]
    test = stats.pearsonr(ranks, others, method=stats.PermutationMethod(random_state=0))
    return [float(test.statistic), float(test.pvalue)]
