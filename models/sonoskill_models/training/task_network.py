"""The task network: one encoder, with heads for the flags and a decoder for the outlines."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from sonoskill.criteria import Criterion
from sonoskill.tasks import TASKS
from sonoskill_models.inference.outputs import ImageArtefact
from sonoskill_models.training.samples.stills import ViewClass

ENCODER = "mobilenetv4_conv_small.e2400_r224_in1k"
FEATURE_COUNT = 960
SUMMARY_SIZE = 128
OUTLINE_STRIDE = 4
POOLED_CRITERIA = (
    Criterion.SYMMETRY_OK,
    Criterion.CEREBELLUM_ABSENT,
    Criterion.STOMACH_VISIBLE,
    Criterion.UMBILICAL_VEIN_VISIBLE,
    Criterion.KIDNEYS_ABSENT,
    Criterion.ENDS_VISIBLE,
)
"""The criteria that are read from the pooled features."""
LEARNED_CRITERIA = (*POOLED_CRITERIA, Criterion.CSP_VISIBLE)
"""The columns of the output `criteria`. The cavum is small, so it is the peak of a heat map."""


class HeadLogits(NamedTuple):
    """What the classification heads read from the pooled features."""

    fit: Tensor
    in_view: Tensor
    flaws: Tensor
    is_ultrasound: Tensor
    view: Tensor
    pose: Tensor
    criteria: Tensor
    """The columns are `POOLED_CRITERIA`, or in `Logits`, `LEARNED_CRITERIA`."""


class Logits(NamedTuple):
    heads: HeadLogits
    outline: Tensor
    """(batch, tasks, height / 4, width / 4), positive inside the anatomy."""
    ends: Tensor
    """(batch, 2, height / 4, width / 4): heat maps of a bone's left end and of its right."""
    cavum: Tensor
    """(batch, height / 4, width / 4): the heat map of the cavum septi pellucidi."""
    features: Tensor


_HEAD_SIZES = [
    len(TASKS),
    len(TASKS),
    len(ImageArtefact),
    1,
    len(ViewClass),
    3,
    len(POOLED_CRITERIA),
]


class TaskNetwork(nn.Module):
    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.encoder = timm.create_model(
            ENCODER, pretrained=pretrained, in_chans=1, features_only=True, drop_path_rate=0.1
        )
        self.summary = nn.Sequential(
            nn.Dropout(0.15), nn.Linear(FEATURE_COUNT, SUMMARY_SIZE), nn.ReLU()
        )
        self.heads = nn.Linear(SUMMARY_SIZE, sum(_HEAD_SIZES))
        self.coarsest = _make_block(FEATURE_COUNT, 64, 1)
        self.skips = nn.ModuleList(
            [_make_block(96, 64, 1), _make_block(64, 32, 1), _make_block(32, 16, 1)]
        )
        self.merges = nn.ModuleList(
            [
                nn.Sequential(_make_block(64, 64, 3), _make_block(64, 32, 3)),
                nn.Sequential(_make_block(32, 32, 3), _make_block(32, 16, 3)),
                _make_block(16, 16, 3),
            ]
        )
        self.outline = nn.Conv2d(16, len(TASKS) + 3, 1)

    def forward(self, pixels: Tensor) -> Logits:
        """Return the logits of `pixels`, which is (batch, height, width) uint8."""
        _, *finer, coarsest = self.encode_pixels(pixels)
        decoded = self.coarsest(coarsest)
        for skip, merge, level in zip(self.skips, self.merges, reversed(finer), strict=True):
            doubled = functional.interpolate(decoded, scale_factor=2, mode="bilinear")
            decoded = merge(doubled + skip(level))
        with torch.autocast(pixels.device.type, enabled=False):
            features = coarsest.mean((2, 3)).float()
            heads = self.classify_features(features)
            outline, ends, cavum = (4 * self.outline(decoded.float())).split([len(TASKS), 2, 1], 1)
        criteria = torch.cat([heads.criteria, cavum.amax((2, 3))], dim=1)
        return Logits(heads._replace(criteria=criteria), outline, ends, cavum[:, 0], features)

    def encode_pixels(self, pixels: Tensor) -> list[Tensor]:
        """Return the feature maps of (batch, height, width) uint8 `pixels`, finest first."""
        grey = standardise_frames(pixels[:, None])
        return list(self.encoder(grey.to(memory_format=torch.channels_last)))

    def classify_features(self, features: Tensor) -> HeadLogits:
        """Return the heads' logits for (batch, `FEATURE_COUNT`) pooled `features`."""
        return HeadLogits(*self.heads(self.summary(features)).split(_HEAD_SIZES, 1))


def standardise_frames(frames: Tensor) -> Tensor:
    """Return `frames`, (batch, frames, height, width), each at zero mean and unit variance.

    A constant in the variance keeps a blank frame's noise from being amplified.
    """
    grey = frames.float()
    grey = grey - grey.mean((2, 3), keepdim=True)
    return grey * ((grey * grey).mean((2, 3), keepdim=True) + 16).rsqrt()


def _make_block(inputs: int, outputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
