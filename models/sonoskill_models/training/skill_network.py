"""The skill predictor: a video branch and a motion branch over the ring buffer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sonoskill.arrays import NumericArray
from sonoskill_models.training.skill_spec import Modality, SkillSpec


class SkillNetwork(nn.Module):
    """One task's predictor. It has an output for each frame, and a score is their window mean.

    For `acc` it corrects the task model's confidence in each flag, from the window around the
    frame. The correction is initialised to zero. It has few inputs, because with more it overfits
    to the training heads.
    """

    def __init__(self, spec: SkillSpec) -> None:
        super().__init__()
        self.spec = spec
        self.pos = nn.Sequential(nn.Conv1d(3, 8, 1), nn.ReLU(), nn.Conv1d(8, 1, 1))
        self.video = nn.Conv1d(5, 8, 5, padding=2)
        self.motion = nn.Conv1d(2, 4, 5, padding=2)
        self.correction = nn.Conv1d(12, 1, 1)
        for weight in (*self.correction.parameters(), *self.pos[-1].parameters()):
            nn.init.zeros_(weight)

    def forward(self, entries: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        """Return each frame's probability, and the probability that its flag is correct.

        `entries` is (batch, τ, `ENTRY_FIELDS`), and `motion` is (batch, τ, 4).
        """
        spec = self.spec
        entries, motion = entries.transpose(1, 2), motion.transpose(1, 2)
        if spec.modality is Modality.MOTION:
            entries = torch.full_like(entries, 0.5)
        if spec.modality is Modality.VIDEO:
            motion = torch.zeros_like(motion)
        probability, in_view, size, _, artefact = entries.split(1, dim=1)
        # Speed alone, since the axes depend on how the IMU is strapped to the probe.
        speed = (torch.linalg.vector_norm(motion[:, :3], dim=1, keepdim=True) / 10 + 1).log()
        motion_features = torch.cat([speed, motion[:, 3:]], dim=1)
        log_odds = ((probability + 1e-3) / (1 + 1e-3 - probability)).log()
        pos = (log_odds + self.pos(torch.cat([log_odds, motion_features], dim=1))).sigmoid()

        max_probability = probability.amax(2, keepdim=True).expand_as(probability)
        gaps = _compute_size_gaps(probability, size, 3 * (1 - in_view) + artefact)
        video = torch.cat(
            [log_odds / 3, max_probability, max_probability * gaps[:, :1], gaps], dim=1
        )
        branches = torch.cat([self.video(video), self.motion(motion_features)], dim=1)
        corrected_log_odds = log_odds + self.correction(branches.relu())
        correct_probability = torch.where(
            probability > spec.cut_off, corrected_log_odds, -corrected_log_odds
        ).sigmoid()
        return pos[:, 0, -spec.tau_pos :], correct_probability[:, 0, -spec.tau_acc :]


def _compute_size_gaps(probability: Tensor, size: Tensor, penalty: Tensor) -> Tensor:
    """Return each outline's deficit against the window's largest and its weighted mean size.

    One frame does not determine its distance from the largest section, but a window often does.
    """
    weight = probability**4 + 1e-6
    smoothed_size = functional.avg_pool1d(size - penalty, 5, 1, 2, count_include_pad=False)
    weighted_size = (size * weight).sum(2, keepdim=True) / weight.sum(2, keepdim=True)
    references = torch.cat([smoothed_size.amax(2, keepdim=True), weighted_size], dim=1)
    return (30 * (references - size)).clamp(-3, 3)


class SkillGraph(nn.Module):
    """The `predictor` of one `task` as it is served. It reads findings, or else frames."""

    def __init__(self, task: str, predictor: nn.Module) -> None:
        super().__init__()
        self.task, self.predictor = task, predictor
        self._reads_findings = isinstance(predictor, SkillNetwork)

    def forward(self, ring: Tensor, motion: Tensor) -> dict[str, Tensor]:
        """Return (batch,) `pos` and `acc` by output name, for windows of `ring` and `motion`."""
        pos, acc = self.predictor(ring[:, :, 0] if self._reads_findings else ring, motion)
        return {f"{self.task}.pos": pos.mean(1), f"{self.task}.acc": acc.mean(1)}

    def build_ring_input(self, entries: NumericArray) -> tuple[str, NumericArray]:
        """Return the name and the content of the ring input, for each frame's `entries`."""
        return ("findings", entries[:, None]) if self._reads_findings else ("embeddings", entries)
