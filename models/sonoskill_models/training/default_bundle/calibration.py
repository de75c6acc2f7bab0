"""The temperature, the limit towards the crown and the intervals, from images not trained on."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, logit

from sonoskill_models.training.default_bundle.flag_evaluation import FlagEvaluation
from sonoskill_models.training.task_graph import CROWN_LIMIT_MM

LARGE_DELTA = 0.05
_MIN_CROWN_LIMIT_MM = 5.0
_MAX_LARGE_DELTA_FRACTION = 0.0075
"""Short of 1%, as a margin for heads unlike these few."""


def fit_temperature(evaluation: FlagEvaluation) -> float:
    """Return the divisor of the logits that minimises the cross-entropy of `evaluation`."""
    logits = logit(evaluation.probability.clip(1e-4, 1 - 1e-4))
    margins = logits * np.where(evaluation.truth, 1, -1)
    best = minimize_scalar(lambda divisor: -log_expit(margins / divisor).mean(), bounds=(0.3, 4))
    return round(float(best.x), 2)


def fit_crown_limit_mm(slices: FlagEvaluation) -> float:
    """Return the widest limit at which hardly any flagged slice has a δ over `LARGE_DELTA`."""
    for limit_mm in np.arange(CROWN_LIMIT_MM, _MIN_CROWN_LIMIT_MM, -0.25):
        flagged = slices.flagged & (slices.offset_mm > -limit_mm)
        large_count = np.sum(slices.true_delta[flagged] > LARGE_DELTA)
        if large_count <= _MAX_LARGE_DELTA_FRACTION * flagged.sum():
            break
    return float(limit_mm)


def fit_error_95(*error_sets: Iterable[float]) -> float | None:
    """Return a relative error that covers 95% of new images like those of each of `error_sets`.

    For a set of n errors this is the conformal quantile: the ⌈0.95 (n + 1)⌉-th smallest, or the
    largest if n is under 19. It is None if every set is empty.
    """
    quantiles = [
        errors[min(math.ceil(0.95 * (len(errors) + 1)), len(errors)) - 1]
        for errors in map(sorted, error_sets)
        if errors
    ]
    return round(float(np.clip(max(quantiles), 0.001, 0.99)), 4) if quantiles else None
