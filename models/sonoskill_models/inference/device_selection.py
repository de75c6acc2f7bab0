"""Device selection. CUDA is used only if its outputs agree with the CPU's."""

import logging
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sonoskill.errors import InputError
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.manifest import Manifest
from sonoskill_models.inference.runtime import CudaError, Inputs, format_single_line
from sonoskill_models.inference.split_network import SplitNetwork

CUDA_REQUIREMENTS = (
    "It needs the 'cuda' extra (CUDA 13 and cuDNN 9), NVIDIA driver 580 or later, and a Turing or"
    " later GPU"
)
_MAX_DIFFERENCE = 0.01

log = logging.getLogger(__name__)


class DeviceSelection(NamedTuple):
    device: Device
    """The device for the task model."""
    difference: float | None = None
    """On CUDA: the maximum of |output − CPU output| / (1 + |CPU output|)."""
    cpu_fallback_reason: str | None = None


def create_reference_input(manifest: Manifest) -> Inputs:
    """Return an input of the size in `manifest`: a ring in speckle, to activate every layer."""
    height, width = manifest.height, manifest.width
    image = np.random.default_rng(0).integers(20, 90, (height, width), np.uint8)
    cv2.ellipse(image, ((width / 2, height / 2), (0.55 * width, 0.55 * height), 10), (230,), 4)
    return {"pixels": np.stack([image] * manifest.context_frames)[None]}


def select_device(model_file: Path, inputs: Inputs, requested_device: Device) -> DeviceSelection:
    """Return the device for `model_file`, after comparing CUDA with the CPU on `inputs`.

    If CUDA fails, a `requested_device` of `auto` falls back to the CPU, and `cuda` raises
    `InputError`.
    """
    if requested_device is Device.CPU:
        return DeviceSelection(Device.CPU)
    try:
        return DeviceSelection(Device.CUDA, _measure_cuda_difference(model_file, inputs))
    except CudaError as error:
        if requested_device is Device.CUDA:
            raise InputError(f"CUDA cannot be used: {error}. {CUDA_REQUIREMENTS}") from error
        log.log(logging.WARNING if error.__cause__ else logging.DEBUG, "using the CPU: %s", error)
        return DeviceSelection(Device.CPU, cpu_fallback_reason=str(error))


def _measure_cuda_difference(model_file: Path, inputs: Inputs) -> float:
    cuda_network = SplitNetwork(model_file, Device.CUDA)
    try:
        actual, expected = cuda_network(inputs), SplitNetwork(model_file)(inputs)
        differences = [
            abs(actual[n].astype(float) - value) / (1 + abs(value)) for n, value in expected.items()
        ]
        difference = float(np.max([values.max() for values in differences]))
        if not difference <= _MAX_DIFFERENCE:
            raise ArithmeticError(
                f"its outputs differ from the CPU's by {difference:.2g}; "
                f"the limit is {_MAX_DIFFERENCE}"
            )
    except Exception as error:  # ONNX Runtime's errors share no other base class.
        raise CudaError(f"it loads, but {format_single_line(error)}") from error
    return difference
