"""A task network whose decoder runs only when one of its outputs is read."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from sonoskill.arrays import FloatArray
from sonoskill_models.inference.batching import BatchedNetwork
from sonoskill_models.inference.bundle import get_decoder_file
from sonoskill_models.inference.device import Device
from sonoskill_models.inference.runtime import Inputs, Tensors


class SplitNetwork:
    """The encoder in `encoder_file`, and the decoder beside it if there is one.

    `batch_sizes` and `weight_bits` are as for `BatchedNetwork`.
    """

    def __init__(
        self,
        encoder_file: Path,
        device: Device = Device.CPU,
        batch_sizes: Sequence[int] = (1,),
        *,
        weight_bits: int = 8,
    ) -> None:
        def load_network(file: Path) -> BatchedNetwork:
            return BatchedNetwork(file, device, batch_sizes, weight_bits=weight_bits)

        decoder_file = get_decoder_file(encoder_file)
        self._encoder = load_network(encoder_file)
        self._decoder = load_network(decoder_file) if decoder_file.is_file() else None

    def warm_up(self, inputs: Inputs) -> None:
        """Run both parts on `inputs` at every batch size."""
        self._encoder.warm_up(inputs)
        if self._decoder:
            encoded = self._encoder(inputs)
            self._decoder.warm_up({name: encoded[name] for name in self._decoder.inputs})

    def __call__(self, inputs: Inputs) -> Mapping[str, FloatArray]:
        """Return the outputs of both parts for `inputs`, a batch of one."""
        encoded = self._encoder(inputs)
        return _LazyOutputs(encoded, self._decoder) if self._decoder else encoded


class _LazyOutputs(Mapping[str, FloatArray]):
    def __init__(self, encoded: Tensors, decoder: BatchedNetwork) -> None:
        self._encoded, self._decoder = encoded, decoder

    def __getitem__(self, name: str) -> FloatArray:
        return self._decoded[name] if name in self._decoder.outputs else self._encoded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._encoded or name in self._decoder.outputs

    def __iter__(self) -> Iterator[str]:
        return iter([*self._encoded, *self._decoder.outputs])

    def __len__(self) -> int:
        return len(self._encoded) + len(self._decoder.outputs)

    @cached_property
    def _decoded(self) -> Tensors:
        return self._decoder({name: self._encoded[name] for name in self._decoder.inputs})
