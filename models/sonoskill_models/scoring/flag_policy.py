"""Which evidence decides whether a frame is flagged: the bundle's network, or a classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from sonoskill.arrays import ImageArray
from sonoskill.messages import Hint
from sonoskill.shapes import Outline
from sonoskill_models.inference.classifier import Classifier
from sonoskill_models.inference.outputs import ImageArtefact
from sonoskill_models.scoring.hints import has_doppler


class FlagPolicy(Protocol):
    """The steps of `TaskModel` that depend on the source of the probabilities."""

    def classify_image(self, pixels: ImageArray) -> Mapping[str, float]:
        """Return the probabilities for `pixels` that override the network's, by task."""

    def should_fit_outline(self, *, is_in_view: bool) -> bool:
        """Return whether to outline a task that is positive or, by the network, `is_in_view`."""

    def accepts_missing_outline(self) -> bool:
        """Return whether a prediction stands when its task's shape cannot be outlined."""

    def find_veto(
        self, outline: Outline | None, pixels: ImageArray, artefacts: Mapping[ImageArtefact, float]
    ) -> Hint | None:
        """Return the hint that makes `pixels` negative at any probability, or None."""

    def select_probability(self, original: float, flip_averaged: float) -> float:
        """Return the final probability, from the `original` and the mean with a flipped crop."""

    def confirms_anatomy(self, *, is_positive: bool) -> bool:
        """Return whether a flag that `is_positive` is enough to identify the anatomy."""


class NetworkFlagPolicy(FlagPolicy):
    """The bundle's network flags a frame only if its outline and the image support that."""

    def classify_image(self, pixels: ImageArray) -> Mapping[str, float]:
        return {}

    def should_fit_outline(self, *, is_in_view: bool) -> bool:
        return True

    def accepts_missing_outline(self) -> bool:
        return False

    def find_veto(
        self, outline: Outline | None, pixels: ImageArray, artefacts: Mapping[ImageArtefact, float]
    ) -> Hint | None:
        if outline and has_doppler(pixels, outline.region):
            return Hint.DOPPLER
        return Hint.SPLIT_SCREEN if artefacts[ImageArtefact.SPLIT_SCREEN] > 0.5 else None

    def select_probability(self, original: float, flip_averaged: float) -> float:
        return flip_averaged

    def confirms_anatomy(self, *, is_positive: bool) -> bool:
        return is_positive


@dataclass(frozen=True)
class ExternalFlagPolicy(FlagPolicy):
    """An external `classifier` is under evaluation, so nothing overrides its flags."""

    classifier: Classifier

    def classify_image(self, pixels: ImageArray) -> Mapping[str, float]:
        return self.classifier(pixels)

    def should_fit_outline(self, *, is_in_view: bool) -> bool:
        return is_in_view

    def accepts_missing_outline(self) -> bool:
        return True

    def find_veto(
        self, outline: Outline | None, pixels: ImageArray, artefacts: Mapping[ImageArtefact, float]
    ) -> Hint | None:
        return None

    def select_probability(self, original: float, flip_averaged: float) -> float:
        return original

    def confirms_anatomy(self, *, is_positive: bool) -> bool:
        return False
