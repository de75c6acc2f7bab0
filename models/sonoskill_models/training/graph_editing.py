"""Splitting an ONNX model into an encoder and a decoder, and extending an encoder."""

from collections.abc import Collection, Iterable
from pathlib import Path

import onnx
from onnx import ModelProto, NodeProto
from onnx.utils import Extractor

from sonoskill_models.inference.bundle import get_decoder_file

_REPEATABLE_OPERATORS = {"Constant", "DequantizeLinear"}
"""Both parts may hold these, so that 8-bit tensors cross from one to the other as integers."""


def write_split_model(model: ModelProto, decoder_outputs: Collection[str], path: Path) -> None:
    """Write `model` as an encoder at `path`, and beside it a decoder of `decoder_outputs`."""
    output_names = [output.name for output in model.graph.output]
    encoder_outputs = [name for name in output_names if name not in decoder_outputs]
    producers = {name: node for node in model.graph.node for name in node.output}
    encoded = {
        name
        for name in _list_ancestors(producers, encoder_outputs, ())
        if producers[name].op_type not in _REPEATABLE_OPERATORS
    }
    boundary = sorted(encoded & _list_ancestors(producers, decoder_outputs, encoded))
    extractor = Extractor(onnx.shape_inference.infer_shapes(model))
    parts = {
        path: ([tensor.name for tensor in model.graph.input], encoder_outputs + boundary),
        get_decoder_file(path): (boundary, list(decoder_outputs)),
    }
    for file, (inputs, outputs) in parts.items():
        part = extractor.extract_model(inputs, outputs)
        del part.graph.value_info[:]
        for tensor in (*part.graph.input, *part.graph.output):
            tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
        onnx.save(part, file)


def extend_model(base: ModelProto, extension: ModelProto) -> None:
    """Add the outputs of `extension` to `base`, whose tensors of the same name are its inputs."""
    added = onnx.compose.add_prefix(
        extension, "extension_", rename_inputs=False, rename_outputs=False
    )
    base.graph.node.extend(added.graph.node)
    base.graph.initializer.extend(added.graph.initializer)
    base.graph.output.extend(added.graph.output)


def _list_ancestors(
    producers: dict[str, NodeProto], names: Iterable[str], stop_names: Collection[str]
) -> set[str]:
    """Return the computed tensors that `names` depend on, without passing `stop_names`."""
    ancestors, pending = set(), list(names)
    while pending:
        name = pending.pop()
        if name in producers and name not in ancestors:
            ancestors.add(name)
            pending += [] if name in stop_names else producers[name].input
    return ancestors
