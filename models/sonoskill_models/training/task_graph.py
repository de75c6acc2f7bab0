"""The task network as it is served: probabilities in place of logits."""

import torch
from torch import Tensor, nn

from sonoskill.tasks import HC, TASKS, get_task_column
from sonoskill_models.training.samples.example import OFFSET_UNIT_MM
from sonoskill_models.training.task_network import Logits, TaskNetwork

DECODER_OUTPUTS = ("outline", "ends", "criteria")
"""The outputs that are needed only if some anatomy is in view."""
CROWN_LIMIT_MM = 7.5
"""About where a section of a second-trimester skull has shrunk by δ_min."""


class TaskGraph(nn.Module):
    """A head is not flagged beyond `crown_limit_mm` from its plane, by the network's own estimate.

    Towards the base the cerebellum marks the limit, but towards the crown no landmark does.
    """

    temperature: Tensor
    least_offsets_mm: Tensor

    def __init__(
        self, network: TaskNetwork, temperature: float = 1, crown_limit_mm: float = CROWN_LIMIT_MM
    ) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("temperature", torch.tensor([float(temperature)]))
        min_offsets_mm = [-crown_limit_mm if task == HC.name else -torch.inf for task in TASKS]
        self.register_buffer("least_offsets_mm", torch.tensor(min_offsets_mm))

    @property
    def crown_limit_mm(self) -> float:
        return -float(self.least_offsets_mm[get_task_column(HC.name)])

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        """Return the outputs for `pixels`, (batch, frames, height, width) uint8, newest last."""
        return self.convert_logits(self.network(pixels[:, -1]))

    def convert_logits(self, logits: Logits) -> dict[str, Tensor]:
        """Return `logits` as the outputs that docs/bundles.md describes."""
        in_view, flaws = logits.heads.in_view.sigmoid(), logits.heads.flaws.sigmoid()
        offset_mm = logits.heads.pose[:, :1] * OFFSET_UNIT_MM
        fit = (
            (logits.heads.fit / self.temperature)
            .minimum(offset_mm - self.least_offsets_mm)
            .sigmoid()
        )
        return {
            "probability": fit.minimum(
                compute_probability_limit(in_view, flaws.amax(1, keepdim=True))
            ),
            "in_view": in_view,
            "flaws": flaws,
            "is_ultrasound": logits.heads.is_ultrasound.sigmoid(),
            "view": logits.heads.view.softmax(1),
            "outline": logits.outline,
            "ends": torch.stack([logits.ends] * len(TASKS), dim=1),
            "offset_mm": offset_mm.expand(-1, len(TASKS)),
            "criteria": logits.heads.criteria.sigmoid(),
            "features": logits.features,
        }


def compute_probability_limit(in_view: Tensor, artefact: Tensor) -> Tensor:
    """Return the upper bound on the probability of fit: min(`in_view`, 1 − `artefact`)."""
    return in_view.minimum(1 - artefact)
