"""The options of site training. This module imports no torch."""

from dataclasses import dataclass
from enum import StrEnum

from sonoskill_models.inference.manifest import TAU_ACC, TAU_POS
from sonoskill_models.training.samples.example import HEIGHT, WIDTH
from sonoskill_models.training.skill_spec import Modality


class ArchitectureName(StrEnum):
    FAST = "fast"
    PAPER = "paper"


class Backbone(StrEnum):
    VGG16 = "vgg16"
    RESNET18 = "resnet18"


@dataclass(frozen=True)
class PaperOptions:
    width: float = 1.0
    downscale: int = 1
    context_frames: int = 1
    backbone: Backbone = Backbone.VGG16

    def __str__(self) -> str:
        size = f"{WIDTH // self.downscale}x{HEIGHT // self.downscale}"
        return f"the paper's networks ({self.backbone}, width {self.width:g}, frames of {size})"


@dataclass(frozen=True)
class Hyperparameters:
    """The settings that the paper's tables vary."""

    delta_min: float | None = None
    """None is each task's default."""
    specificity: float | None = None
    """The cut-off gives this on validation clips. None is a cut-off of 0.5."""
    tau_pos: int = TAU_POS
    tau_acc: int = TAU_ACC
    modality: Modality = Modality.BOTH


DEFAULT_HYPERPARAMETERS = Hyperparameters()
DEFAULT_STEP_COUNT = 400
