"""Training patches for the aspect network: parameter blocks under a known distortion."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import FloatArray, ImageArray
from sonoskill.images import resize_image
from sonoskill_models.screen.lettering import NORMALISED_AREA_HEIGHT, PATCH_SIZE
from sonoskill_models.simulation.lettering import draw_parameter_block
from sonoskill_models.training.screens.capture_degradation import degrade_capture
from sonoskill_models.training.screens.text_rendering import TextLineCache, blend_mask

_SOURCE_AREA_HEIGHT = 660
"""The image area height of most full-size stills, in pixels."""
_BLOCK_CENTRE = (0.075, 0.095)
"""The parameter block's offset from the top right corner, in image area heights."""
_BODY_ROWS = slice(24, 124)
"""Rows of a still that hold evenly spaced lines. The first line may be larger."""
_LINE_PITCHES_PX = range(14, 23)


@dataclass(frozen=True)
class AspectSamplingConfig:
    simulated_fraction: float = 0.1
    negative_fraction: float = 0.14
    """Patches with no parameter block, on which the network must report a large uncertainty."""
    tissue_fraction: float = 0.25
    """Patches that get additional tissue behind their text."""
    shuffled_fraction: float = 0.5
    """Patches whose lines are reordered and shortened, since presets differ between sites."""
    banner_fraction: float = 0.25
    near_square_fraction: float = 0.6
    near_square_log_stretch: float = 0.13
    max_log_stretch: float = 0.42
    max_slope: float = 0.05
    max_log_zoom: float = 0.27
    max_offset_px: float = 20
    capture_zoom_range: tuple[float, float] = (0.75, 1.4)
    """The captured resolution, relative to the network's."""


class AspectSampler:
    """Draws patches from `stills`, which must be full-size Voluson stills with square pixels."""

    def __init__(
        self,
        stills: Sequence[ImageArray],
        text_lines: TextLineCache,
        config: AspectSamplingConfig | None = None,
    ) -> None:
        self._stills, self._text_lines = stills, text_lines
        self._config = config or AspectSamplingConfig()
        self._simulated = [
            draw_parameter_block(np.zeros((height, height), np.uint8))
            for height in range(420, 1000, 37)
        ]

    def draw_sample(self, rng: np.random.Generator) -> tuple[ImageArray, FloatArray]:
        """Return a (1, height, width) patch and its (log stretch, slope, has a parameter block)."""
        config = self._config
        is_near_square = rng.random() < config.near_square_fraction
        limit = config.near_square_log_stretch if is_near_square else config.max_log_stretch
        log_stretch, slope = rng.uniform(-1, 1, 2) * (limit, config.max_slope)
        has_block = rng.random() >= config.negative_fraction
        source = self._draw_block_source(rng) if has_block else self._draw_negative_source(rng)
        patch = self._capture_patch(source, log_stretch, slope, rng)
        return patch[None], np.array([log_stretch, slope, has_block], np.float32)

    def _draw_block_source(self, rng: np.random.Generator) -> tuple[ImageArray, float]:
        """Return a corner centred on a parameter block, and the image area's height in pixels."""
        is_simulated = rng.random() < self._config.simulated_fraction
        images = self._simulated if is_simulated else self._stills
        image = images[int(rng.integers(len(images)))]
        # A still that was stored without its lower part keeps the usual size of text.
        area_height = len(image) if is_simulated else max(len(image), _SOURCE_AREA_HEIGHT)
        half_side = round(0.2 * area_height)
        x, y = (round(fraction * area_height) for fraction in _BLOCK_CENTRE)
        top = half_side - y
        corner = np.zeros((2 * half_side, 2 * half_side), np.uint8)
        block = corner[top:, : half_side + x]
        block[:] = image[: half_side + y, -(half_side + x) :]
        if not is_simulated and rng.random() < self._config.shuffled_fraction:
            _shuffle_lines(block, rng)
        if rng.random() < self._config.tissue_fraction * (1 + is_simulated):
            corner = np.maximum(corner, self._draw_tissue(len(corner), rng))
        if rng.random() < self._config.banner_fraction:
            banner = corner[: top - int(rng.integers(0, 8))]
            banner[:] = rng.integers(0, 70)
            line = self._text_lines.sample_line(rng.uniform(12, 24), rng)
            row = len(banner) - len(line) - int(rng.integers(1, 8))
            blend_mask(
                banner, line, int(rng.integers(half_side)), row, (rng.uniform(170, 255),) * 3
            )
        return corner, area_height

    def _draw_negative_source(self, rng: np.random.Generator) -> tuple[ImageArray, float]:
        """Return tissue or black, usually with right-aligned lines in an unrelated font."""
        side = round(0.4 * _SOURCE_AREA_HEIGHT)
        corner = self._draw_tissue(side, rng) * np.uint8(rng.random() < 0.5)
        size_px, colour = rng.uniform(11, 22), (rng.uniform(140, 255),) * 3
        pitch_px, right = size_px * rng.uniform(1.05, 1.5), side // 2 + 50
        for index in range(rng.integers(0, 10)):
            line = self._text_lines.sample_line(size_px, rng)
            blend_mask(corner, line, right - line.shape[1], round(70 + index * pitch_px), colour)
        return corner, _SOURCE_AREA_HEIGHT

    def _draw_tissue(self, side: int, rng: np.random.Generator) -> ImageArray:
        """Return a square of `side` pixels from below a still's parameter block."""
        still = self._stills[int(rng.integers(len(self._stills)))][170:]
        side_px = min(side, len(still))
        y, x = (rng.integers(extent - side_px + 1) for extent in still.shape)
        tissue = cv2.resize(still[y : y + side_px, x : x + side_px], (side, side))
        return np.asarray(cv2.convertScaleAbs(tissue, alpha=rng.uniform(0.3, 1)))

    def _capture_patch(
        self,
        source: tuple[ImageArray, float],
        log_stretch: float,
        slope: float,
        rng: np.random.Generator,
    ) -> ImageArray:
        """Distort `source`, degrade it at a random resolution, and resample it to `PATCH_SIZE`."""
        config, (corner, area_height) = self._config, source
        # The captured pixels are not square either, so that blur does not reveal the aspect.
        capture_zoom = rng.uniform(*config.capture_zoom_range) * rng.uniform(0.88, 1.12, 2)
        size = np.rint(capture_zoom * PATCH_SIZE).astype(int)
        zoom = NORMALISED_AREA_HEIGHT / area_height
        zoom *= np.exp(rng.uniform(-1, 1) * config.max_log_zoom)
        aspect = np.exp(log_stretch)
        linear = np.diag(size / PATCH_SIZE) @ [[aspect, 0], [slope * aspect, 1]] * zoom
        centre = len(corner) / 2 + rng.uniform(-1, 1, 2) * config.max_offset_px / zoom
        matrix = np.column_stack([linear, size / 2 - linear @ centre])
        interpolation = cv2.INTER_CUBIC if rng.random() < 0.4 else cv2.INTER_LINEAR
        captured = cv2.warpAffine(corner, matrix, size.tolist(), flags=interpolation)
        captured = cv2.convertScaleAbs(captured, alpha=rng.uniform(0.75, 1.3))
        return resize_image(
            degrade_capture(captured, rng) if rng.random() < 0.6 else captured, *PATCH_SIZE
        )


def _shuffle_lines(block: ImageArray, rng: np.random.Generator) -> None:
    """Redraw the lines of `block` in place, in random order, with some of their starts erased."""
    profile = np.abs(np.diff(block[_BODY_ROWS, -60:].astype(np.float32))).mean(axis=1)
    profile -= profile.mean()
    pitch = max(_LINE_PITCHES_PX, key=lambda lag: float(profile[lag:] @ profile[:-lag]))
    gap_offset = min(range(pitch), key=lambda offset: float(profile[offset::pitch].mean()))
    first_row = (_BODY_ROWS.start + gap_offset - 8) % pitch + 8
    line_count = 6
    rows = slice(first_row, first_row + line_count * pitch)
    lines = block[rows].reshape(line_count, pitch, -1)[rng.integers(line_count, size=line_count)]
    for index in np.flatnonzero(rng.random(line_count) < 0.3):
        lines[index, :, : -int(rng.integers(20, 80))] = 0
    block[rows] = lines.reshape(line_count * pitch, -1)
