"""The task model: which anatomy an image shows, and whether it is fit to measure."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.criteria import Criteria
from sonoskill.ellipse import Ellipse
from sonoskill.images import to_grey
from sonoskill.messages import Hint
from sonoskill.segment import Segment
from sonoskill.shapes import Outline, Shape
from sonoskill_models.inference.classifier import Classifier
from sonoskill_models.inference.letterbox import (
    compute_inverse_letterbox,
    create_resize_affine,
    letterbox_image,
)
from sonoskill_models.inference.manifest import Manifest
from sonoskill_models.inference.models import Models
from sonoskill_models.inference.outputs import SHAPE_OUTPUTS, ImageArtefact, NetworkOutputs
from sonoskill_models.inference.runtime import Inputs
from sonoskill_models.scoring.flag_policy import ExternalFlagPolicy, FlagPolicy, NetworkFlagPolicy
from sonoskill_models.scoring.hints import select_hint
from sonoskill_models.scoring.image_criteria import evaluate_criteria, measure_geometry
from sonoskill_models.scoring.outline import fit_ends, fit_outline
from sonoskill_models.scoring.split_screen import has_central_gutter


@dataclass(frozen=True)
class TaskModelConfig:
    min_in_view_probability: float = 0.5
    high_confidence_probability: float = 0.9
    """Above this probability of being in view, even a negative frame can start an attempt."""
    min_view_probability: float = 0.6
    crop_fill_fraction: float = 0.75
    """The fraction of the flipped crop's height that the anatomy spans."""


_CONFIG = TaskModelConfig()
_FRAME_OUTPUT_NAMES = ("is_ultrasound", "flaws", "view", "embedding", "features")


@dataclass(frozen=True, slots=True)
class TaskPrediction:
    """One task's anatomy in one image."""

    probability: float = 0.0
    positive: bool = False
    in_view: float = 0.0
    """The probability that the anatomy is in view."""
    outline: Outline | None = None
    """Present whenever the anatomy is in view, if the task has a shape."""
    hint: Hint | None = None
    """Present whenever the anatomy is in view, but not fit to measure."""
    is_high_confidence: bool = False
    """Whether the anatomy is identified confidently enough to start an attempt."""
    offset_mm: float | None = None
    """The signed distance from the plane, for a task that has sides."""
    criteria: Criteria | None = None
    """Present whenever the anatomy is outlined, if the task has criteria."""


_NOT_IN_VIEW = TaskPrediction()


@dataclass(frozen=True, slots=True)
class FramePrediction:
    is_ultrasound: bool
    tasks: dict[str, TaskPrediction]
    view: str | None
    embedding: FloatArray
    """The input of a skill predictor that reads embeddings. Empty if the model has none."""
    features: FloatArray
    """The encoder's features, for comparing frames. Empty if the model has none."""
    artefact_probability: float = 0.0
    """The probability of the likeliest artefact."""
    is_split_screen: bool = False
    """Whether the image has two panes, which may differ in zoom."""

    def encode_task_findings(self, task: str) -> list[float]:
        """Return the `ENTRY_FIELDS` of `task`. Unlike features, they are model-independent."""
        prediction = self.tasks.get(task, _NOT_IN_VIEW)
        log_size = math.log(prediction.outline.size) if prediction.outline else 0
        return [
            prediction.probability,
            prediction.in_view,
            log_size,
            (prediction.offset_mm or 0) / 10,
            self.artefact_probability,
        ]


class TaskModel:
    def __init__(
        self,
        network: Callable[[Inputs], Mapping[str, FloatArray]],
        manifest: Manifest,
        classifier: Classifier | None = None,
    ) -> None:
        self._network, self._manifest = network, manifest
        self._policy: FlagPolicy = (
            ExternalFlagPolicy(classifier) if classifier else NetworkFlagPolicy()
        )

    @classmethod
    def from_models(cls, models: Models) -> Self:
        """Return the task model of the loaded `models`."""
        return cls(models.task_network, models.manifest, models.classifier)

    def create_canvas(self, pixels: ImageArray) -> ImageArray:
        """Return the image area `pixels` in grey, letterboxed to the network's input size."""
        return letterbox_image(to_grey(pixels), self._manifest.width, self._manifest.height)

    def predict_frame(
        self, pixels: ImageArray, canvases: Sequence[ImageArray] = ()
    ) -> FramePrediction:
        """Return the prediction for the image area `pixels`.

        For a model with context, `canvases` holds the recent frames, ending with this one.
        """
        manifest = self._manifest
        probabilities = self._policy.classify_image(pixels)
        canvases = list(canvases) or [self.create_canvas(pixels)]
        outputs = NetworkOutputs(self._run_network(canvases), manifest, probabilities)
        is_ultrasound, artefact_outputs, views, embedding, features = (
            np.empty(0, np.float32) if values is None else values
            for values in map(outputs.get_frame_output, _FRAME_OUTPUT_NAMES)
        )
        if (is_ultrasound <= 0.5).any():
            tasks = dict.fromkeys(manifest.tasks, TaskPrediction())
            return FramePrediction(False, tasks, None, embedding, features)
        artefacts = dict.fromkeys(ImageArtefact, 0.0) | dict(
            zip(ImageArtefact, artefact_outputs.tolist(), strict=False)
        )
        if has_central_gutter(canvases[-1]):
            artefacts[ImageArtefact.SPLIT_SCREEN] = 1.0
        tasks = {
            task: self._predict_task(task, outputs, pixels, artefacts) for task in manifest.tasks
        }
        view = (
            manifest.views[views.argmax()]
            if manifest.views and views.max() > _CONFIG.min_view_probability
            else None
        )
        artefact_probability, is_split_screen = (
            max(artefacts.values()),
            artefacts[ImageArtefact.SPLIT_SCREEN] > 0.5,
        )
        return FramePrediction(
            True, tasks, view, embedding, features, artefact_probability, is_split_screen
        )

    def _run_network(self, canvases: list[ImageArray]) -> Mapping[str, FloatArray]:
        padding_count = self._manifest.context_frames - len(canvases)
        return self._network({"pixels": np.stack([canvases[0]] * padding_count + canvases)[None]})

    def _predict_task(
        self,
        task: str,
        outputs: NetworkOutputs,
        pixels: ImageArray,
        artefacts: Mapping[ImageArtefact, float],
    ) -> TaskPrediction:
        spec, policy = self._manifest.tasks[task], self._policy
        probability = round(outputs.get_task_scalar(task, "probability") or 0.0, 4)
        is_positive = probability > spec.cut_off
        in_view_output = outputs.get_task_scalar(task, "in_view")
        in_view = probability if in_view_output is None else in_view_output
        is_in_view = (in_view_output or 0) > _CONFIG.min_in_view_probability
        if not is_in_view and not is_positive:
            return TaskPrediction(probability, False, in_view)
        outline = None
        if policy.should_fit_outline(is_in_view=is_in_view):
            outline = self._decode_outline(task, outputs, pixels)
        if outline is None and spec.shape is not Shape.NONE:
            if policy.accepts_missing_outline():
                return TaskPrediction(probability, is_positive, in_view)
            return _NOT_IN_VIEW
        if hint := policy.find_veto(outline, pixels, artefacts):
            probability = 0.0
        else:
            if is_positive and spec.second_look and isinstance(outline, Ellipse):
                outline, mean_probability = self._average_with_flipped_crop(
                    task, outline, probability, pixels
                )
                probability = policy.select_probability(probability, mean_probability)
            hint = None if probability > spec.cut_off else select_hint(outline, pixels, artefacts)
        is_high_confidence = (
            policy.confirms_anatomy(is_positive=hint is None)
            or in_view_output is None
            or in_view > _CONFIG.high_confidence_probability
        )
        offset_mm = outputs.get_task_scalar(task, "offset_mm") if spec.sides else None
        criteria = None
        if outline:
            geometry = measure_geometry(outline, pixels.shape)
            criteria = evaluate_criteria(
                task, geometry, outputs.get_frame_output("criteria"), self._manifest.criteria
            )
        return TaskPrediction(
            probability,
            hint is None,
            in_view,
            outline,
            hint,
            is_high_confidence,
            offset_mm,
            criteria,
        )

    def _average_with_flipped_crop(
        self, task: str, first: Ellipse, probability: float, pixels: ImageArray
    ) -> tuple[Ellipse, float]:
        """Return `first` and `probability`, averaged with the prediction for a flipped crop.

        The network's errors on the two inputs differ, and partly cancel.
        """
        manifest = self._manifest
        half_size = (
            np.array([manifest.width / manifest.height, 1]) * first.a / _CONFIG.crop_fill_fraction
        )
        corners = np.array([first.centre - half_size, first.centre + half_size + 1])
        (left, top), (right, bottom) = corners.clip(0, pixels.shape[1::-1]).astype(int).tolist()
        if left == right or top == bottom:
            return first, probability
        flipped_crop = cv2.flip(pixels[top:bottom, left:right], 1)
        outputs = NetworkOutputs(self._run_network([self.create_canvas(flipped_crop)]), manifest)
        mean_probability = round(
            (probability + (outputs.get_task_scalar(task, "probability") or 0.0)) / 2, 4
        )
        second = self._decode_outline(task, outputs, flipped_crop)
        if not isinstance(second, Ellipse):
            return first, mean_probability
        unflipped = second.apply_affine(np.array([[-1, 0, right - 1], [0, 1, top]]))
        return first.average_with(unflipped), mean_probability

    def _decode_outline(
        self, task: str, outputs: NetworkOutputs, pixels: ImageArray
    ) -> Outline | None:
        """Return the outline of `task` in the coordinates of `pixels`, or None."""
        manifest, shape = self._manifest, self._manifest.tasks[task].shape
        if (
            shape is Shape.NONE
            or (values := outputs.get_task_output(task, SHAPE_OUTPUTS[shape])) is None
        ):
            return None
        to_image = compute_inverse_letterbox(pixels.shape, manifest.width, manifest.height)
        if values.size == 4:
            segment = Segment(*values.ravel().tolist())
            return segment.apply_affine(to_image) if segment.size >= 1 else None
        from_cells = create_resize_affine(
            manifest.width / values.shape[-1], manifest.height / values.shape[-2]
        )
        cell_outline: Outline | None
        if shape is Shape.SEGMENT:
            cell_outline = fit_ends(values, outputs.get_task_output(task, "outline"))
        else:
            cell_outline = fit_outline(values)
        return cell_outline and cell_outline.apply_affine(
            to_image @ np.vstack([from_cells, [0, 0, 1]])
        )
