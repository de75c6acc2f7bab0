"""The configuration of a skill predictor. This module imports no torch."""

from dataclasses import dataclass
from enum import StrEnum

from sonoskill_models.inference.manifest import TAU_ACC, TAU_POS


class Modality(StrEnum):
    BOTH = "both"
    VIDEO = "video"
    MOTION = "motion"


@dataclass(frozen=True)
class SkillSpec:
    tau_pos: int = TAU_POS
    tau_acc: int = TAU_ACC
    cut_off: float = 0.5
    modality: Modality = Modality.BOTH

    @property
    def tau(self) -> int:
        return max(self.tau_pos, self.tau_acc)
