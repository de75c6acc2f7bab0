"""The image classifiers that the model card compares, behind one signature."""

from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.frames import Frame
from sonoskill.images import to_grey
from sonoskill.tasks import AC, FL, HC, TASKS
from sonoskill_models.inference.models import Models
from sonoskill_models.inference.runtime import Network
from sonoskill_models.scorer import Scorer
from sonoskill_models.scoring.task_model import FramePrediction, TaskPrediction

type ImagePredictor = Callable[[ImageArray], FramePrediction]

_SONONET_CLASSES = {HC.name: 5, AC.name: 2, FL.name: 6}


def create_scorer_predictor(models: Models) -> ImagePredictor:
    """Return what `sonoskill score` makes of a still with `models`, image area included."""

    def predict_image(pixels: ImageArray) -> FramePrediction:
        result = Scorer(models, is_still=True).score(Frame(0, 0, pixels))
        return result.prediction or _wrap_findings(dict.fromkeys(TASKS, TaskPrediction()))

    return predict_image


def load_sononet_predictor(path: Path) -> ImagePredictor:
    """Return SonoNet-16 from the ONNX file at `path`. It flags the likeliest of its 14 classes."""
    network = Network(path)

    def predict_image(pixels: ImageArray) -> FramePrediction:
        image = cv2.resize(to_grey(pixels), (288, 224), interpolation=cv2.INTER_AREA)
        image = (255 * (image - image.mean()) / (image.std() + 1e-6)).astype(np.float32)
        probabilities = network({"image": image[None, None]})["probabilities"].ravel()
        return _wrap_findings(
            {
                task: TaskPrediction(float(probabilities[i]), bool(probabilities.argmax() == i))
                for task, i in _SONONET_CLASSES.items()
            }
        )

    return predict_image


def _wrap_findings(findings: Mapping[str, TaskPrediction]) -> FramePrediction:
    return FramePrediction(True, dict(findings), None, np.empty(0), np.empty(0))
