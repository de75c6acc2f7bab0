"""A site's classifiers, as extensions of the default task model."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from sonoskill.tasks import TASKS, get_task_column
from sonoskill_models.training.task_graph import compute_probability_limit


class FineTunedGraph(nn.Module):
    """Each task's classifier reads the default encoder's features."""

    def __init__(self, classifiers: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.classifiers = nn.ModuleDict(classifiers)

    def forward(self, features: Tensor, in_view: Tensor, flaws: Tensor) -> dict[str, Tensor]:
        """Return each task's (batch,) probability, from the default model's outputs."""
        outputs = {}
        for task, classifier in self.classifiers.items():
            probability = classifier(features).sigmoid()
            if task in TASKS:
                probability = probability.minimum(
                    compute_probability_limit(in_view[:, get_task_column(task)], flaws.amax(1))
                )
            outputs[f"{task}.probability"] = probability
        return outputs


class PaperGraph(nn.Module):
    """The paper's classifiers. The embedding is the downsampled frame, for the ring buffer."""

    def __init__(self, classifiers: Mapping[str, nn.Module], downscale: int) -> None:
        super().__init__()
        self.classifiers, self.downscale = nn.ModuleDict(classifiers), downscale

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """Return each task's (batch,) probability, from (batch, frames, height, width) uint8."""
        frames = functional.avg_pool2d(pixels.float(), self.downscale).round().to(torch.uint8)
        outputs = {"embedding": frames[:, -1]}
        for task, classifier in self.classifiers.items():
            outputs[f"{task}.probability"] = classifier(frames).sigmoid()
        return outputs
