"""The networks of Wang et al., with every layer's channels scaled by a `width`."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from sonoskill_models.study.options import Backbone
from sonoskill_models.training.skill_spec import Modality, SkillSpec
from sonoskill_models.training.task_network import standardise_frames

_VGG16 = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
_RESNET18 = (64, 64, 64, 128, 128, 256, 256, 512, 512)
_GYRO_SCALE_DPS = 30
_JOINED_FEATURES = 32


class PaperClassifier(nn.Module):
    """SonoNet's layout: VGG16's convolutions with batch norm, two 1x1 layers, and the mean."""

    def __init__(self, context_frames: int, width: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _build_vgg(context_frames, width),
            _build_convolution(2, _scale_channels(512, width), _scale_channels(256, width), 1),
            nn.ReLU(),
            nn.Conv2d(_scale_channels(256, width), 1, 1),
        )

    def forward(self, frames: Tensor) -> Tensor:
        """Return (batch,) logits from (batch, context, height, width) uint8 `frames`."""
        logits: Tensor = self.layers(standardise_frames(frames)).mean((1, 2, 3))
        return logits


class PaperPredictor(nn.Module):
    """One network for each score, as in the paper. Each gives one output per window."""

    def __init__(self, spec: SkillSpec, backbone: Backbone, width: float) -> None:
        super().__init__()
        self.pos = _TwoBranchNetwork(spec.tau_pos, spec.modality, backbone, width)
        self.acc = _TwoBranchNetwork(spec.tau_acc, spec.modality, backbone, width)

    def forward(self, frames: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        return self.pos(frames, motion), self.acc(frames, motion)


class _TwoBranchNetwork(nn.Module):
    def __init__(self, tau: int, modality: Modality, backbone: Backbone, width: float) -> None:
        super().__init__()
        self.tau, self.modality = tau, modality
        self.video = (
            _build_vgg(tau, width) if backbone is Backbone.VGG16 else _build_resnet(2, tau, width)
        )
        self.motion = _build_resnet(1, 3, width)
        self.video_share = nn.Linear(_scale_channels(512, width), _JOINED_FEATURES // 2)
        self.motion_share = nn.Linear(_scale_channels(512, width), _JOINED_FEATURES // 2)
        self.head = nn.Sequential(nn.Linear(_JOINED_FEATURES, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, frames: Tensor, motion: Tensor) -> Tensor:
        gyro = motion[:, -self.tau :, :3].transpose(1, 2) / _GYRO_SCALE_DPS
        video_features = self.video_share(
            self.video(standardise_frames(frames[:, -self.tau :])).mean((2, 3))
        )
        motion_features = self.motion_share(self.motion(gyro).mean(2))
        video_features = video_features * (self.modality is not Modality.MOTION)
        motion_features = motion_features * (self.modality is not Modality.VIDEO)
        return torch.sigmoid(self.head(torch.cat([video_features, motion_features], dim=1)))


class _ResidualBlock(nn.Module):
    def __init__(self, dimensions: int, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            _build_convolution(dimensions, inputs, outputs, 3, stride),
            nn.ReLU(),
            _build_convolution(dimensions, outputs, outputs, 3),
        )
        self.skip = (
            nn.Identity() if stride == 1 else _build_convolution(dimensions, inputs, outputs, 1, 2)
        )

    def forward(self, values: Tensor) -> Tensor:
        return functional.relu(self.main(values) + self.skip(values))


def _build_vgg(inputs: int, width: float) -> nn.Module:
    layers: list[nn.Module] = []
    for channels, repeats in _VGG16:
        for _ in range(repeats):
            layers += [
                _build_convolution(2, inputs, _scale_channels(channels, width), 3),
                nn.ReLU(),
            ]
            inputs = _scale_channels(channels, width)
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers[:-1])


def _build_resnet(dimensions: int, inputs: int, width: float) -> nn.Module:
    pool = nn.MaxPool1d if dimensions == 1 else nn.MaxPool2d
    blocks: Sequence[nn.Module] = [
        _ResidualBlock(
            dimensions,
            _scale_channels(input_channels, width),
            _scale_channels(output_channels, width),
            output_channels // input_channels,
        )
        for input_channels, output_channels in pairwise(_RESNET18)
    ]
    stem = _build_convolution(dimensions, inputs, _scale_channels(64, width), 7, 2)
    return nn.Sequential(stem, nn.ReLU(), pool(3, 2, 1), *blocks)


def _build_convolution(
    dimensions: int, inputs: int, outputs: int, kernel_size: int, stride: int = 1
) -> nn.Module:
    layer, norm = (nn.Conv1d, nn.BatchNorm1d) if dimensions == 1 else (nn.Conv2d, nn.BatchNorm2d)
    return nn.Sequential(
        layer(inputs, outputs, kernel_size, stride, kernel_size // 2, bias=False), norm(outputs)
    )


def _scale_channels(channels: int, width: float) -> int:
    return max(round(channels * width), 1)
