"""Dynamic batching of the inputs of several threads."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

import numpy as np

from sonoskill_models.inference.device import Device
from sonoskill_models.inference.runtime import Inputs, Network, Tensors

_Request = tuple[Inputs, Future[Tensors]]


class BatchedNetwork:
    """A `Network` of batch size 1 whose calls during one run are batched into the next.

    No call waits for a batch to fill. A batch is padded to one of the fixed `sizes`, each with its
    own session, because cuDNN autotunes for every new shape. With size 1 alone, which is fastest on
    a CPU, calls run concurrently instead.
    """

    def __init__(
        self, model_file: Path, device: Device, sizes: Sequence[int], *, weight_bits: int = 8
    ) -> None:
        self._networks = {
            size: Network(model_file, device, batch=size, weight_bits=weight_bits)
            for size in sorted({1, *sizes})
        }
        self.inputs, self.outputs = self._networks[1].inputs, self._networks[1].outputs
        self._max_batch_size = max(self._networks)
        self._pending_requests: deque[_Request] = deque()
        self._run_lock = threading.Lock()

    def warm_up(self, inputs: Inputs) -> None:
        """Run `inputs`, a batch of one, at every batch size."""
        for size, network in self._networks.items():
            network({name: np.concatenate([value] * size) for name, value in inputs.items()})

    def __call__(self, inputs: Inputs) -> Tensors:
        if self._max_batch_size == 1:
            return self._networks[1](inputs)
        future: Future[Tensors] = Future()
        self._pending_requests.append((inputs, future))
        with self._run_lock:
            while not future.done():
                request_count = min(len(self._pending_requests), self._max_batch_size)
                self._run_batch([self._pending_requests.popleft() for _ in range(request_count)])
        return future.result()

    def _run_batch(self, requests: list[_Request]) -> None:
        size = next(size for size in self._networks if size >= len(requests))
        rows = [inputs for inputs, _ in requests] + [requests[0][0]] * (size - len(requests))
        try:
            batch = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
            outputs = self._networks[size](batch)
        except Exception as error:  # Propagate it to every caller, so that none blocks.
            for _, future in requests:
                future.set_exception(error)
            return
        for row, (_, future) in enumerate(requests):
            future.set_result({name: value[row : row + 1] for name, value in outputs.items()})
