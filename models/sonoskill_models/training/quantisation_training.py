"""Preparing the task network for 8-bit inference: channel equalisation and simulated rounding."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from sonoskill_models.training.task_network import TaskNetwork

_MAX_WEIGHT_LEVEL = 64
"""Weights have 7 bits, because x86 without VNNI sums two products in 16 bits: 2 × 255 × 64."""
_ACTIVATION_LEVELS = 255
_MIN_CHANNEL_FRACTION = 0.05
"""A channel smaller than this fraction of the median channel is not amplified any further."""


@torch.no_grad()
def equalise_channels(network: TaskNetwork) -> None:
    """Give equal ranges to the channels of `network` that share one 8-bit scale.

    Each channel is divided by its magnitude where it is written, and multiplied by it where it is
    read, so no output changes.
    """
    stages = [
        list(stage.children()) for stage in network.encoder.get_submodule("blocks").children()
    ]
    skips = list(network.skips)[::-1]
    for index, (stage, next_stage) in enumerate(itertools.pairwise(stages)):
        readers = [next_stage[0], *skips[index : index + 1]]
        if not stage[-1].has_skip:
            _equalise_tensor(stage[:1], stage[1:])
            _equalise_tensor(stage[1:], readers)
            continue
        _equalise_tensor(stage, [*stage[1:], *readers])
        for block in stage:
            layers = [layer for layer in block.children() if _list_layers(layer, nn.Conv2d)]
            for writer, reader in itertools.pairwise(layers):
                _equalise_tensor([writer], [reader])


@contextmanager
def simulate_quantisation(network: TaskNetwork) -> Iterator[None]:
    """Round the weights and activations of `network` as the 8-bit model will, within the context.

    The weights stay rounded afterwards, so the float32 and 8-bit models share them exactly.
    """
    with ExitStack() as stack:
        # The first and the last convolution stay in float32.
        for convolution in _list_layers(network, nn.Conv2d)[1:-1]:
            parametrize.register_parametrization(convolution, "weight", _WeightRounding())
            stack.callback(parametrize.remove_parametrizations, convolution, "weight")
        for layer in network.modules():
            if isinstance(layer, nn.ReLU) or getattr(layer, "has_skip", False) or _is_linear(layer):
                stack.enter_context(layer.register_forward_hook(_round_activations))
        yield


class _WeightRounding(nn.Module):
    def forward(self, weight: Tensor) -> Tensor:
        step = weight.detach().abs().amax((1, 2, 3), keepdim=True) / _MAX_WEIGHT_LEVEL
        return _round_to_step(weight, step)


def _round_activations(_layer: nn.Module, _inputs: object, values: Tensor) -> Tensor:
    step = (values.detach().amax() - values.detach().amin()) / _ACTIVATION_LEVELS
    return _round_to_step(values, step)


def _round_to_step(values: Tensor, step: Tensor) -> Tensor:
    """Round to multiples of `step`, with the straight-through gradient of the identity."""
    with torch.no_grad():
        step = step + 1e-12
        error = (values / step).round() * step - values
    return values + error


def _is_linear(layer: nn.Module) -> bool:
    """Return whether `layer` is a batch normalisation of the encoder with no ReLU after it."""
    return isinstance(getattr(layer, "act", None), nn.Identity)


def _equalise_tensor(writers: Sequence[nn.Module], readers: Sequence[nn.Module]) -> None:
    """Rescale the tensor that is the sum of the outputs of `writers` and the input of `readers`."""
    norms = [_list_layers(writer, nn.BatchNorm2d)[-1] for writer in writers]
    magnitude = torch.stack([norm.weight**2 + norm.bias**2 for norm in norms]).sum(0).sqrt()
    magnitude = (magnitude / magnitude.median()).clamp(min=_MIN_CHANNEL_FRACTION)
    for norm in norms:
        norm.weight.div_(magnitude)
        norm.bias.div_(magnitude)
    for reader in readers:
        first = _list_layers(reader, nn.Conv2d)[0]
        first.weight *= magnitude.view((-1, 1, 1, 1) if first.groups > 1 else (1, -1, 1, 1))


def _list_layers[Layer](module: nn.Module, layer_type: type[Layer]) -> list[Layer]:
    return [layer for layer in module.modules() if isinstance(layer, layer_type)]
