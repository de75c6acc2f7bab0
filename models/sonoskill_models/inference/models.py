"""A bundle's networks, loaded once and shared by every scorer."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from sonoskill.errors import InputError
from sonoskill_models.inference.bundle import (
    LAYOUT_FILE,
    TASK_FILE,
    TEXT_FILE,
    Bundle,
    select_fastest_file,
)
from sonoskill_models.inference.classifier import Classifier, load_classifier
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.device_selection import create_reference_input, select_device
from sonoskill_models.inference.outputs import ENTRY_FIELDS, NetworkOutputs
from sonoskill_models.inference.runtime import Network, format_single_line
from sonoskill_models.inference.skill_predictor import load_skill_predictors
from sonoskill_models.inference.split_network import SplitNetwork

_BATCH_SIZES = {Device.CPU: (1,), Device.CUDA: (1, 4, 16)}
_MAX_CPU_THREADS = 4
_BLANK_IMAGE = np.zeros((480, 640), np.uint8)


class ScreenNetworks(NamedTuple):
    """The layout and text networks. They use the CPU, as cuDNN autotunes for each image size."""

    layout: Network
    text: Network

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """Load the screen networks of `bundle`, or raise `InputError` if one is unusable."""
        return cls(*(Network(bundle.get_screen_file(name)) for name in (LAYOUT_FILE, TEXT_FILE)))


class Models:
    """A bundle, loaded and warmed up. Make one, and share it between scorers and threads.

    `folder` is a bundle's directory, or None for the default bundle. `device` is "cpu", "cuda", or
    "auto" for CUDA where it agrees with the CPU. A `classifier` replaces the default network's
    probabilities, but not its outlines. `batch_sizes` overrides the device's own. Raise
    `InputError` if the bundle or the device cannot be used.

    >>> Models(device="cpu").manifest.titles
    {'hc': 'Head · HC', 'ac': 'Abdomen · AC', 'fl': 'Femur · FL'}
    >>> Models(classifier=lambda image: {"hc": my_model(image)})
    """

    def __init__(
        self,
        folder: Path | str | None = None,
        device: Device | str = Device.AUTO,
        *,
        classifier: Classifier | None = None,
        batch_sizes: Sequence[int] | None = None,
    ) -> None:
        if classifier:
            name = getattr(classifier, "__name__", "function")
            self.bundle = bundle = Bundle.from_function(name, classifier(_BLANK_IMAGE))
        else:
            self.bundle = bundle = Bundle.open(folder)
        self.manifest = bundle.manifest
        self.screen = ScreenNetworks.from_bundle(bundle)
        self.device_selection = select_device(
            bundle.task_file, create_reference_input(self.manifest), Device(device)
        )
        self.device = self.device_selection.device
        """The device that runs the task model."""
        sizes = batch_sizes or _BATCH_SIZES[self.device]
        self.threads = max(*sizes, min(os.cpu_count() or 1, _MAX_CPU_THREADS))
        """The number of concurrent frames beyond which throughput no longer rises."""
        task_file = select_fastest_file(bundle.task_file, self.device)
        self.task_network = SplitNetwork(
            task_file, self.device, sizes, weight_bits=self.manifest.weight_bits
        )
        # A predictor with small inputs has many small operators, and takes 0.1 ms on a CPU.
        skill_device = self.device if self.manifest.ring == "frames" else Device.CPU
        self.skill_predictors = load_skill_predictors(
            bundle.skill_files, self.manifest.tasks, skill_device
        )
        try:
            self.classifier = classifier or load_classifier(bundle, self.device)
            self._validate_networks()
        except Exception as error:  # ONNX Runtime's errors share no other base class.
            raise InputError(
                f"the models in {bundle.directory or 'use'} do not run as their manifest says:"
                f" {format_single_line(error)}"
            ) from error

    def _validate_networks(self) -> None:
        manifest, inputs = self.manifest, create_reference_input(self.manifest)
        self.task_network.warm_up(inputs)
        probabilities = (
            self.classifier(inputs["pixels"][0, 0].astype(np.uint8)) if self.classifier else {}
        )
        if self.classifier and (missing := manifest.tasks.keys() - probabilities.keys()):
            raise ValueError(f"the classifier gives no probability for {missing.pop()}")
        outputs = NetworkOutputs(self.task_network(inputs), manifest, probabilities)
        outputs.check_task_model()
        for task, predictor in self.skill_predictors.items():
            entry = outputs.get_frame_output("embedding")
            if predictor.input_tasks:
                entry = np.zeros((len(predictor.input_tasks), len(ENTRY_FIELDS)), np.float32)
            if entry is None:
                raise ValueError(
                    f"the skill predictor needs an output 'embedding' from {TASK_FILE}"
                )
            motion = np.zeros((manifest.tau, 4), np.float32)
            scores = predictor.predict_scores(np.stack([entry] * manifest.tau), motion)
            NetworkOutputs(scores, manifest).get_task_scalar(task, "acc")
