"""Integer quantisation of the task model, which halves its CPU time."""

import logging
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import onnx

from sonoskill.arrays import ImageArray

WEIGHT_BITS: Final = 7


def quantise_model(model: onnx.ModelProto, canvases: Sequence[ImageArray]) -> onnx.ModelProto:
    """Return `model` with 7-bit weights and 8-bit activations, whose ranges are from `canvases`.

    `canvases` are real (height, width) images at the model's input size.
    """
    import onnxruntime  # After `runtime`, which switches its telemetry off.
    from onnxruntime import quantization

    batches = ({"pixels": canvas[None, None]} for canvas in canvases)
    reader = type(
        "Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(batches, None)}
    )
    with TemporaryDirectory() as directory, redirect_stdout(None):
        fused, quantised = Path(directory, "fused.onnx"), Path(directory, "quantised.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(fused)
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        logging.disable(logging.WARNING)  # It advises the fusing that has just been done.
        quantization.quantize_static(
            fused,
            quantised,
            reader(),
            nodes_to_quantize=_list_trunk_nodes(onnx.load(fused).graph),
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,
            # The extremes would waste range, and a typical image's would clip a bone's ends.
            calibrate_method=quantization.CalibrationMethod.Percentile,
            extra_options={"CalibPercentile": 99.999},
        )
        logging.disable(logging.NOTSET)
        return onnx.load(quantised)


def _list_trunk_nodes(graph: onnx.GraphProto) -> list[str]:
    """Return the convolutions but the first and the last, and the layers that connect them.

    The standardisation before them and the heads after them stay in float32.
    """
    names, outputs = [], set()
    for node in graph.node:
        is_connector = node.op_type in ("Relu", "Add", "Resize") and node.input[0] in outputs
        if is_connector or node.op_type == "Conv":
            names.append(node.name)
            outputs.update(node.output)
    convolutions = [node.name for node in graph.node if node.op_type == "Conv"]
    return [name for name in names if name not in (convolutions[0], convolutions[-1])]
