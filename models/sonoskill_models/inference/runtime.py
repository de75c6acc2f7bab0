"""ONNX Runtime sessions on the requested device, with no silent fallback."""

import contextlib
import ctypes
import io
import os
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from sonoskill.arrays import FloatArray, NumericArray
from sonoskill.errors import InputError
from sonoskill_models.inference.device import Device

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Only read when the library is first imported.

import onnxruntime

Inputs = Mapping[str, NumericArray]
Tensors = dict[str, FloatArray]

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_FATAL_LOG_SEVERITY = 4
_OVERFLOW_TEST_MODEL = Path(__file__).with_name("product.onnx")


class CudaError(InputError):
    """CUDA cannot be used. The message says why."""


class Network:
    """One ONNX model at a fixed batch size. Calls run on their own threads, any number at once.

    `weight_bits` is the width of its integer weights. At 7, their products cannot overflow.
    """

    def __init__(
        self, model_file: Path, device: Device = Device.CPU, *, batch: int = 1, weight_bits: int = 8
    ) -> None:
        onnxruntime.disable_telemetry_events()
        onnxruntime.set_default_logger_severity(_FATAL_LOG_SEVERITY)
        if device is Device.CUDA:
            self._session = _load_cuda_session(model_file, batch)
        else:
            self._session = _load_cpu_session(
                model_file, batch, exact_kernels=weight_bits > 7 and _has_int8_overflow()
            )
        self._session.disable_fallback()
        self.inputs: list[str] = [tensor.name for tensor in self._session.get_inputs()]
        self.outputs: list[str] = [tensor.name for tensor in self._session.get_outputs()]

    def __call__(self, inputs: Inputs) -> Tensors:
        """Return every output for `inputs`, by name."""
        return dict(zip(self.outputs, self._session.run(self.outputs, inputs), strict=True))


def format_single_line(error: Exception | str) -> str:
    """Return the text of `error`, with each run of whitespace replaced by one space."""
    return " ".join(str(error).split())


def _load_cpu_session(
    model_file: Path, batch: int, *, exact_kernels: bool = False
) -> onnxruntime.InferenceSession:
    try:
        return _create_session(model_file, batch, [_CPU], exact_kernels=exact_kernels)
    except Exception as error:  # ONNX Runtime's errors share no other base class.
        raise InputError(f"{model_file} is not a usable ONNX model") from error


def _load_cuda_session(model_file: Path, batch: int) -> onnxruntime.InferenceSession:
    """Return a CUDA session for `model_file` at size `batch`, or raise `CudaError`.

    Without a GPU, ONNX Runtime still lists CUDA, prints why it failed and uses the CPU.
    """
    if _CUDA not in onnxruntime.get_available_providers():
        raise CudaError("this build of ONNX Runtime has no CUDA")
    try:
        ctypes.CDLL(_DRIVER_LIBRARY)  # Without a driver, do not spend 200 MB on loading cuDNN.
    except OSError:
        raise CudaError("there is no NVIDIA driver") from None
    try:
        with contextlib.redirect_stdout(io.StringIO()) as captured_output:
            onnxruntime.preload_dlls()
            # TF32 keeps 10 bits of each product, which would move sizes from the CPU's.
            session = _create_session(model_file, batch, [(_CUDA, {"use_tf32": "0"}), _CPU])
    except Exception as error:
        raise CudaError(format_single_line(error)) from error
    if _CUDA not in session.get_providers():
        raise CudaError(
            format_single_line(captured_output.getvalue())
            or "the CUDA or cuDNN libraries did not load"
        )
    return session


def _create_session(
    model_file: Path, batch: int, providers: list[object], *, exact_kernels: bool = False
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_LOG_SEVERITY
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.x64quantprecision", str(int(exact_kernels)))
    options.add_free_dimension_override_by_name("batch", batch)
    return onnxruntime.InferenceSession(model_file, options, providers=providers)


@cache
def _has_int8_overflow() -> bool:
    """Return whether this CPU needs the exact 8-bit kernels, which take twice as long.

    Without VNNI, x86 adds pairs of products in 16 bits. The test model is one `MatMulInteger`.
    """
    a, b = np.full((8, 64), 255, np.uint8), np.full((64, 16), 127, np.int8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(_OVERFLOW_TEST_MODEL, options, providers=[_CPU])
    return not np.array_equal(session.run(None, {"a": a, "b": b})[0], a.astype(np.int32) @ b)
