"""Evaluation metrics, and their confidence intervals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, NumericArray


class BootstrapEstimate(NamedTuple):
    value: float
    low: float
    high: float


def compute_sensitivity(truth: BoolArray, flagged: BoolArray) -> float:
    """Return the fraction of the positives in `truth` that are `flagged`, or NaN if none."""
    return _compute_mean(flagged[truth.astype(bool)])


def compute_specificity(truth: BoolArray, flagged: BoolArray) -> float:
    """Return the fraction of the negatives in `truth` that are not `flagged`, or NaN if none."""
    return 1 - _compute_mean(flagged[~truth.astype(bool)])


def compute_balanced_accuracy(truth: BoolArray, flagged: BoolArray) -> float:
    """Return the mean of the sensitivity and specificity of `flagged` against `truth`."""
    return (compute_sensitivity(truth, flagged) + compute_specificity(truth, flagged)) / 2


def compute_rmse(truth: FloatArray, predicted: FloatArray) -> float:
    """Return the root mean square error of `predicted` against `truth`."""
    return float(_compute_mean((truth - predicted) ** 2) ** 0.5)


def compute_correlation(truth: FloatArray, predicted: FloatArray) -> float:
    """Return Pearson's r, or NaN if `truth` or `predicted` is constant."""
    if len(truth) < 2 or min(truth.std(), predicted.std()) < 1e-6:
        return float("nan")
    return float(np.corrcoef(truth, predicted)[0, 1])


def compute_calibration_error(truth: BoolArray, probability: FloatArray) -> float:
    """Return the weighted mean of |positive fraction − mean `probability`| over ten bins."""
    bins = np.minimum(probability * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, truth - probability)).sum() / len(truth))


def bootstrap_metric(
    metric: Callable[..., float], groups: Sequence[str], *columns: NumericArray
) -> BootstrapEstimate:
    """Return `metric(*columns)` with a 95% interval, resampling whole `groups` of rows."""
    _, labels = np.unique(groups, return_inverse=True)
    rows = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    draws = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
    samples = (np.concatenate([rows[group] for group in draw]) for draw in draws)
    values = [metric(*(column[sample] for column in columns)) for sample in samples]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return BootstrapEstimate(float(metric(*columns)), float(low), float(high))


def _compute_mean(values: NumericArray) -> float:
    return float(values.mean()) if len(values) else float("nan")
