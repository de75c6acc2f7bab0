"""Training the task network's classification heads alone, on cached features.

The heads learn rare views and criteria slowly. On frozen features a batch costs a thousandth as
much, so they can be trained to convergence.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sonoskill_models.training.samples.sampler import Sampler
from sonoskill_models.training.task_loss import collate_examples, sum_classification_loss
from sonoskill_models.training.task_network import TaskNetwork
from sonoskill_models.training.training_loop import Batch, TrainingSchedule, train_network

_EXAMPLES_PER_STEP = 6
"""The number of distinct examples that are encoded, for each step of the schedule."""
_ENCODING_BATCH_SIZE = 8


def train_classification_heads(
    network: TaskNetwork,
    sampler: Sampler,
    schedule: TrainingSchedule,
    checkpoint: Path,
    *,
    batch_size: int,
) -> None:
    """Train the heads of `network` in place on examples from `sampler`, resuming `checkpoint`."""
    table = encode_examples(network, sampler, _EXAMPLES_PER_STEP * schedule.steps, schedule.seed)
    # The flags have learnt from far more examples than these, so their own outputs are the targets.
    with torch.no_grad():
        start = network.classify_features(table["features"])
    table |= {"fit": start.fit.sigmoid(), "in_view": start.in_view.sigmoid()}

    def draw_batch(rng: np.random.Generator) -> Batch:
        rows = torch.from_numpy(rng.integers(len(table["features"]), size=batch_size))
        return {name: values[rows] for name, values in table.items()}

    def compute_loss(batch: Batch) -> Tensor:
        logits = network.classify_features(batch["features"])
        return sum_classification_loss(logits, batch) / batch_size

    heads = nn.ModuleList([network.summary, network.heads])
    train_network(heads, draw_batch, compute_loss, schedule, checkpoint)


@torch.no_grad()
def encode_examples(network: TaskNetwork, sampler: Sampler, example_count: int, seed: int) -> Batch:
    """Return the features and targets of about `example_count` examples, drawn from `seed`."""
    network.eval().to(memory_format=torch.channels_last)
    batches = []
    for rng in np.random.default_rng(seed).spawn(-(-example_count // _ENCODING_BATCH_SIZE)):
        batch = collate_examples([sampler.draw_example(r) for r in rng.spawn(_ENCODING_BATCH_SIZE)])
        del batch["depth"]
        batch["features"] = network.encode_pixels(batch.pop("pixels"))[-1].mean((2, 3))
        batches.append(batch)
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
