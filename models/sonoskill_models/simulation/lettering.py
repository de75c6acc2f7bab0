"""The simulated scanner's parameter block. The aspect network is trained on its font."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonoskill.arrays import ImageArray

_LINE_PITCH_FRACTION = 1 / 40
"""The line pitch as a fraction of the image height, which is a Voluson's."""
_LINES = ("Phantom", "Sim 3.5 MHz", "Pwr 96 %", "Gain 52", "DR 60 / G4", "TGC 2 / E1", "Map 3 / B8")
_GREY_LEVEL = 200
_BACKGROUND_DIVISOR = 4
"""Tissue behind the block is dimmed, so that the text stays legible."""


def draw_parameter_block(image: ImageArray) -> ImageArray:
    """Return a copy of `image`, grey or BGR, with the parameter block in its top right corner."""
    block = _render_parameter_block(len(image))[:, -image.shape[1] :]
    lettered = image.copy()
    corner = lettered[: len(block), -block.shape[1] :]
    corner //= _BACKGROUND_DIVISOR
    np.maximum(corner, block if image.ndim == 2 else block[..., None], out=corner)
    return lettered


@lru_cache(maxsize=8)
def _render_parameter_block(image_height: int) -> ImageArray:
    """Render the right-aligned lines on black, sized for an image of `image_height` pixels."""
    pitch_px, width, height = 32, 224, 32 * len(_LINES) + 8
    block = Image.new("L", (width, height))
    draw, font = ImageDraw.Draw(block), ImageFont.load_default(0.85 * pitch_px)
    for index, line in enumerate(_LINES):
        position = (width - 8, 4 + index * pitch_px)
        draw.text(position, line, _GREY_LEVEL, font, anchor="ra", stroke_width=0.5)
    zoom = image_height * _LINE_PITCH_FRACTION / pitch_px
    size = (max(int(width * zoom), 1), max(int(height * zoom), 1))
    # Rounding `size` must not stretch the glyphs, so the source box follows it.
    box = (width - min(size[0] / zoom, width), 0, width, min(size[1] / zoom, height))
    return np.asarray(block.resize(size, Image.Resampling.LANCZOS, box))
