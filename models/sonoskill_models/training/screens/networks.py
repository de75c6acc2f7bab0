"""The two screen networks. Both are small U-Nets that output logits for coarse cells."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class ScreenNetwork(nn.Module):
    """A U-Net with one level for each channel count in `widths`, each at half the resolution.

    The decoder upsamples through `decoder_depth` levels. With `overview`, every cell also gets
    globally pooled features, which distinguish the main image from a thumbnail.
    """

    def __init__(
        self,
        input_channels: int,
        widths: Sequence[int],
        decoder_depth: int,
        output_channels: int,
        *,
        overview: bool,
    ) -> None:
        super().__init__()
        steps = list(pairwise([input_channels, *widths]))
        self.levels = nn.ModuleList(
            nn.Sequential(
                _make_block(before, after, 4 if level == 0 else 3, stride=2),
                *[
                    _make_block(after, after, 3)
                    for _ in range(level >= len(widths) - decoder_depth)
                ],
            )
            for level, (before, after) in enumerate(steps)
        )
        self.overview = nn.Conv2d(2 * widths[-1], widths[-1], 1) if overview else None
        decoder_steps = steps[: -decoder_depth - 1 : -1]
        self.narrowings = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1) for fine, coarse in decoder_steps
        )
        self.merges = nn.ModuleList(_make_block(fine, fine, 3) for fine, _ in decoder_steps)
        self.head = nn.Conv2d(decoder_steps[-1][0], output_channels, 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        """Map (batch, channels, height, width) uint8 `pixels` to each cell's logits."""
        values, skips = pixels.float().to(memory_format=torch.channels_last), []
        for level in self.levels:
            skips.append(values)
            values = level(values)
        if self.overview is not None:
            pooled = [values.mean((2, 3), keepdim=True), values.amax((2, 3), keepdim=True)]
            values = values + self.overview(torch.cat(pooled, 1))
        for narrowing, merge in zip(self.narrowings, self.merges, strict=True):
            values = merge(functional.interpolate(narrowing(values), scale_factor=2) + skips.pop())
        return (self.head(values),)


def create_layout_network() -> ScreenNetwork:
    """Return an untrained network that segments the main image and the image area, at stride 4."""
    return ScreenNetwork(1, (8, 16, 24, 40, 48, 64), 4, 2, overview=True)


def create_text_network() -> ScreenNetwork:
    """Return an untrained network that segments text, at stride 8."""
    return ScreenNetwork(2, (8, 16, 24, 32, 40), 2, 1, overview=False)


def _make_block(
    input_channels: int, output_channels: int, kernel: int, stride: int = 1
) -> nn.Module:
    convolution = nn.Conv2d(input_channels, output_channels, kernel, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))
