"""An external classifier as the task model. docs/bundles.md has an example."""

import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.images import resize_image, to_bgr, to_grey
from sonoskill_models.inference.bundle import Bundle
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.inference.manifest import ClassifierSpec, TaskSpec
from sonoskill_models.inference.runtime import Network

Classifier = Callable[[ImageArray], Mapping[str, float]]
"""From a frame's image area to each task's probability. Several threads may call it at once."""


def load_classifier(bundle: Bundle, device: Device) -> Classifier | None:
    """Return the external classifier of `bundle` on `device`, or None if it declares none.

    Raise `ValueError` if the manifest's `classifier` is inconsistent.
    """
    if (spec := bundle.manifest.classifier) is None:
        return None
    if spec.function and not spec.file:
        function: Classifier = pkgutil.resolve_name(spec.function)
        return function
    if spec.function or not spec.file or not (file := bundle.find_file(spec.file)):
        raise ValueError("give the classifier either a file or a function")
    return OnnxClassifier(file, spec, bundle.manifest.tasks, device)


class OnnxClassifier:
    """The ONNX classifier in `file`, with the preprocessing that `spec` describes."""

    def __init__(
        self, file: Path, spec: ClassifierSpec, tasks: Mapping[str, TaskSpec], device: Device
    ) -> None:
        self._network, self._spec = Network(file, device), spec
        self._classes = {name: task.classes or [] for name, task in tasks.items()}
        if unmapped_tasks := [name for name, classes in self._classes.items() if not classes]:
            raise ValueError(f"task {unmapped_tasks[0]!r} needs 'classes': its output indices")
        if len(inputs := self._network.inputs) != 1:
            raise ValueError(f"the classifier must take one input, and takes {len(inputs)}")
        outputs = self._network.outputs
        self._output = spec.output or (outputs[0] if len(outputs) == 1 else "")
        if self._output not in outputs:
            raise ValueError(f"set the classifier's 'output' to one of {', '.join(outputs)}")

    def __call__(self, image: ImageArray) -> dict[str, float]:
        """Return each task's probability for `image`."""
        values = self._network({self._network.inputs[0]: self._preprocess_image(image)})[
            self._output
        ].ravel()
        if self._spec.activation == "softmax":
            values = np.exp(values - np.logaddexp.reduce(values))
        elif self._spec.activation == "sigmoid":
            values = np.exp(-np.logaddexp(0, -values))
        if max(map(max, self._classes.values())) >= len(values):
            raise ValueError(f"the classifier has {len(values)} classes, which count from 0")
        return {task: float(values[classes].sum()) for task, classes in self._classes.items()}

    def _preprocess_image(self, image: ImageArray) -> FloatArray:
        spec = self._spec
        resize_function = resize_image if spec.fit == "stretch" else letterbox_image
        resized = resize_function(image, spec.width, spec.height)
        if spec.channels == 1:
            levels = to_grey(resized)[..., None].astype(np.float32)
        else:
            levels = cv2.cvtColor(to_bgr(resized), cv2.COLOR_BGR2RGB).astype(np.float32)
        if spec.normalise == "standard":
            levels = (levels - levels.mean()) / (levels.std() + 1e-6)
        else:
            levels /= 255
        levels = (spec.scale * (levels - spec.mean) / spec.std).astype(np.float32)
        return np.ascontiguousarray(levels.transpose(2, 0, 1) if spec.layout == "nchw" else levels)[
            None
        ]
