"""Conversion between torch modules and ONNX files."""

import inspect
import logging
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnxscript import ir, optimizer
from torch import Tensor, nn

from sonoskill.arrays import ImageArray
from sonoskill.errors import InputError
from sonoskill.files import atomic_write_path
from sonoskill.tasks import TASKS
from sonoskill_models.inference.bundle import (
    DEFAULT_BUNDLE_DIRECTORY,
    TASK_FILE,
    get_decoder_file,
    get_int8_file,
)
from sonoskill_models.inference.letterbox import letterbox_image
from sonoskill_models.inference.runtime import Network
from sonoskill_models.simulation.geometry import Plane
from sonoskill_models.simulation.phantom import Phantom
from sonoskill_models.training.graph_editing import extend_model, write_split_model
from sonoskill_models.training.quantise import quantise_model
from sonoskill_models.training.samples.example import HEIGHT, WIDTH
from sonoskill_models.training.skill_network import SkillGraph
from sonoskill_models.training.skill_spec import SkillSpec
from sonoskill_models.training.skill_training import ClipPredictions, extract_window
from sonoskill_models.training.task_graph import DECODER_OUTPUTS, TaskGraph
from sonoskill_models.training.task_network import TaskNetwork

_TOLERANCE = 2e-3


def export_task_model(
    graph: TaskGraph, directory: Path, canvases: Sequence[ImageArray] = ()
) -> None:
    """Write the encoder and the decoder of `graph` into `directory`.

    With `canvases`, real images that calibrate it, also write the 8-bit model.
    """
    model = _export_module(graph, {"pixels": _draw_check_inputs(1)})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "context"
    directory.mkdir(parents=True, exist_ok=True)
    write_split_model(model, DECODER_OUTPUTS, directory / TASK_FILE)
    if canvases:
        quantised = quantise_model(model, canvases)
        write_split_model(quantised, DECODER_OUTPUTS, get_int8_file(directory / TASK_FILE))


def export_task_extension(extension: nn.Module, context_frames: int, directory: Path) -> None:
    """Write the default task model into `directory`, with the outputs of `extension` added.

    Each parameter of `extension.forward` names the default model's input or one of its outputs.
    The default layers are copied, so the outputs that `extension` leaves alone stay identical.
    """
    pixels = _draw_check_inputs(context_frames)
    outputs = Network(DEFAULT_BUNDLE_DIRECTORY / TASK_FILE, batch=len(pixels))(
        {"pixels": pixels.numpy()}
    )
    tensors = {"pixels": pixels} | {n: torch.from_numpy(value) for n, value in outputs.items()}
    names = inspect.signature(extension.forward).parameters
    added = _export_module(extension, {name: tensors[name] for name in names})
    for source in (
        DEFAULT_BUNDLE_DIRECTORY / TASK_FILE,
        get_int8_file(DEFAULT_BUNDLE_DIRECTORY / TASK_FILE),
    ):
        model = onnx.load(source)
        extend_model(model, added)
        onnx.save(model, directory / source.name)
        shutil.copy(get_decoder_file(source), directory)


def export_screen_network(
    network: nn.Module, examples: ImageArray, path: Path, *, any_size: bool
) -> None:
    """Write `network` to `path`, checked on a batch of two or more `examples`.

    With `any_size`, the input's height and width are dynamic.
    """
    size_axes = {2: "height", 3: "width"}
    inputs = {"pixels": torch.from_numpy(examples)}
    with atomic_write_path(path) as temporary_path:
        onnx.save(_export_module(network, inputs, size_axes if any_size else {}), temporary_path)


def export_skill_predictors(
    predictors: Mapping[str, nn.Module], run: ClipPredictions, spec: SkillSpec, directory: Path
) -> None:
    """Write each task's predictor into `directory`, checked on two windows of `run`."""
    ends = (min(spec.tau, len(run)), len(run))
    for task, predictor in predictors.items():
        graph = SkillGraph(task, predictor)
        inputs = {
            name: torch.from_numpy(
                np.array([extract_window(values, end, spec.tau) for end in ends])
            )
            for name, values in (graph.build_ring_input(run.embeddings), ("motion", run.motion))
        }
        onnx.save(_export_module(graph, inputs), get_skill_file(directory, task))


def get_skill_file(directory: Path, task: str) -> Path:
    """Return the path of the skill predictor of `task` in the bundle `directory`."""
    return directory / f"skill-{task}.onnx"


def _draw_check_inputs(context_frames: int) -> Tensor:
    """Return each plane of the phantom as (tasks, `context_frames`, height, width) uint8."""
    images = [Phantom(task, 0, width=WIDTH).render_image(Plane()) for task in TASKS]
    canvases = [[letterbox_image(image, WIDTH, HEIGHT)] * context_frames for image in images]
    return torch.from_numpy(np.array(canvases))


def _export_module(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    free_axes: Mapping[int, object] | None = None,
) -> onnx.ModelProto:
    """Return `module` as ONNX, and check it against torch on a batch of two or more `inputs`.

    Only shapes and other constants are folded, so that each weight keeps its own name for
    `load_weights`. ONNX Runtime fuses the layers on loading.
    """
    with torch.no_grad():
        torch_outputs = module.eval()(*inputs.values())
    expected = torch_outputs if isinstance(torch_outputs, dict) else {"logits": torch_outputs[0]}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(expected),
            dynamic_shapes=[{0: "batch", **(free_axes or {})}] * len(inputs),
            opset_version=18,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    optimizer.fold_constants(
        program.model, onnx_shape_inference=True, should_fold=_should_fold_node
    )
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # Stack traces, with the paths of the machine that trained.
    with TemporaryDirectory() as directory:
        onnx.save(model, path := Path(directory, "model.onnx"))
        network = Network(path)
    for row in range(len(next(iter(inputs.values())))):
        onnx_outputs = network(
            {name: value[row : row + 1].numpy() for name, value in inputs.items()}
        )
        for name, value in expected.items():
            np.testing.assert_allclose(
                onnx_outputs[name][0].astype(float),
                value[row].numpy(),
                atol=1 if value.dtype == torch.uint8 else _TOLERANCE,
                rtol=_TOLERANCE,
                err_msg=f"ONNX Runtime and torch disagree on '{name}'",
            )
    return model


def _should_fold_node(node: ir.Node) -> bool | None:
    """Return False for a transposition, and None for the optimiser's default."""
    return False if node.op_type == "Transpose" else None


def load_weights(module: nn.Module, *paths: Path) -> None:
    """Load into `module` the weights of the ONNX files at `paths`, exported from one like it.

    Raise `InputError` if a file or a weight is missing.
    """
    stored = {
        weight.name: torch.from_numpy(onnx.numpy_helper.to_array(weight).copy())
        for path in filter(Path.is_file, paths)
        for weight in onnx.load(path).graph.initializer
    }
    names = {name for name in module.state_dict() if not name.endswith("num_batches_tracked")}
    if missing := sorted(names - stored.keys()):
        raise InputError(
            f"{paths[0]} is not one of sonoskill's own networks: it has no weight '{missing[0]}'"
        )
    module.load_state_dict(stored, strict=False)


def load_task_graph(directory: Path) -> TaskGraph:
    """Return the task network of the bundle in `directory`. Raise `InputError` if external."""
    graph = TaskGraph(TaskNetwork(pretrained=False))
    load_weights(graph, directory / TASK_FILE, get_decoder_file(directory / TASK_FILE))
    return graph
