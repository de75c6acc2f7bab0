"""How well the task network's learned criteria agree with their labels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sonoskill.criteria import Criterion
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.inference.manifest import CriterionSpec
from sonoskill_models.inference.models import Models
from sonoskill_models.training.samples.dataset_files import read_grey_image
from sonoskill_models.training.samples.stills import Still
from sonoskill_models.training.samples.sweep_frames import SweepFrame
from sonoskill_models.training.task_network import LEARNED_CRITERIA

_MIN_BALANCED_ACCURACY = defaultdict(lambda: 0.8, {Criterion.CSP_VISIBLE: 0.75})
_MIN_CLASS_SIZE = 5
_MIN_FAILURE_RATIO = 4
"""How many times likelier the verdict false must be if a criterion is not met than if it is."""
_FALSE_BELOW, _TRUE_ABOVE = 0.2, 0.6
"""A wrong failure is unfair to the operator, so it needs more evidence than a pass."""


class CriterionLabel(NamedTuple):
    is_sweep: bool
    is_met: bool
    probability: float


def predict_criteria(
    images: Sequence[Still | SweepFrame], models: Models
) -> dict[Criterion, list[CriterionLabel]]:
    """Return each learned criterion's labels among `images`, with the probability from `models`."""
    labels: dict[Criterion, list[CriterionLabel]] = {name: [] for name in LEARNED_CRITERIA}
    manifest = models.manifest
    for image in filter(lambda image: image.criteria, images):
        canvas = letterbox_image(read_grey_image(image.path), manifest.width, manifest.height)
        probabilities = models.task_network({"pixels": canvas[None, None]})["criteria"][0]
        for name, is_met in image.criteria.items():
            probability = float(probabilities[LEARNED_CRITERIA.index(name)])
            labels[name].append(CriterionLabel(isinstance(image, SweepFrame), is_met, probability))
    return labels


def compute_balanced_accuracy(labels: Sequence[CriterionLabel]) -> float:
    """Return the balanced accuracy at a probability of 0.5, or NaN with too few `labels`.

    Most negatives are sweep frames, so recognising the scanner would score well. Each class's
    recall is therefore the mean of that on stills and that on sweep frames.
    """
    groups = defaultdict(list)
    for label in labels:
        groups[label.is_met, label.is_sweep].append((label.probability > 0.5) == label.is_met)
    recalls = defaultdict(list)
    for (is_met, _), outcomes in groups.items():
        if len(outcomes) >= _MIN_CLASS_SIZE:
            recalls[is_met].append(np.mean(outcomes))
    return float(np.mean([np.mean(recalls.get(is_met, np.nan)) for is_met in (True, False)]))


def select_validated_criteria(
    labels: dict[Criterion, list[CriterionLabel]],
) -> dict[Criterion, CriterionSpec]:
    """Return the manifest's entry for each criterion whose `labels` reach its minimum accuracy."""
    return {
        name: CriterionSpec(column=column, false_below=_FALSE_BELOW, true_above=_TRUE_ABOVE)
        for column, name in enumerate(LEARNED_CRITERIA)
        if compute_balanced_accuracy(labels[name]) >= _MIN_BALANCED_ACCURACY[name]
        and _has_reliable_failures(labels[name])
    }


def _has_reliable_failures(labels: Sequence[CriterionLabel]) -> bool:
    met_rate, unmet_rate = (
        np.mean([label.probability < _FALSE_BELOW for label in labels if label.is_met == is_met])
        for is_met in (True, False)
    )
    return bool(unmet_rate >= _MIN_FAILURE_RATIO * met_rate)
