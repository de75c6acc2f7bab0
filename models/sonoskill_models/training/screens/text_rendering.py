"""Rendering lines of random text in many fonts, and blending them into an image."""

import string
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonoskill.arrays import ImageArray
from sonoskill.crop import Crop
from sonoskill.errors import InputError

Colour = tuple[float, float, float]

MIN_FONT_SIZE_PX, MAX_FONT_SIZE_PX = 8, 96
_MIN_FONT_COUNT = 8
_SYMBOL_FONTS = ("D050000L", "Standard Symbols", "Unifont Upper", "Unifont CSUR", "Unifont Sample")
_ALPHABETS = (
    *[string.ascii_uppercase, string.ascii_lowercase] * 6,
    *[string.digits + "./-:"] * 4,
    "ÅÄÖÉÑØÜÇŁŠåäöéñøüçß",
    "АБВГДЕЖЗИКЛМНПРСТУФЧШЯабвгдежзиклмнпя",
    "王李张刘陈杨黄赵周吴佐藤鈴木高橋田中김이박최정",
)


def find_fonts(directory: Path, *, held_out: bool = False) -> list[Path]:
    """Return the training fonts under `directory` or, with `held_out`, the test fonts.

    One family in four is held out. Raise `InputError` if there are too few fonts.
    """
    fonts = []
    for path in sorted(directory.rglob("*.[ot]t[fc]")):
        try:
            family = ImageFont.truetype(path).getname()[0] or path.stem
        except OSError:  # A bitmap font has one size only.
            continue
        is_held_out = zlib.crc32(family.split()[0].encode()) % 4 == 0
        if is_held_out == held_out and not family.startswith(_SYMBOL_FONTS):
            fonts.append(path)
    if len(fonts) < _MIN_FONT_COUNT:
        raise InputError(
            f"{directory} has {len(fonts)} usable fonts; the minimum is {_MIN_FONT_COUNT}:"
            " see docs/training.md"
        )
    return fonts


def render_text(text: str, font: Path | None, size_px: int, *, smooth: bool = True) -> ImageArray:
    """Return the uint8 coverage mask of `text` at `size_px`, cropped to its bounding box.

    A `font` of None is Pillow's default font. `smooth` enables antialiasing.
    """
    face = (
        ImageFont.truetype(font, size_px, layout_engine=ImageFont.Layout.BASIC)
        if font
        else ImageFont.load_default(size_px)
    )
    image = Image.new("L", (size_px * (len(text) + 2), 2 * size_px))
    draw = ImageDraw.Draw(image)
    draw.fontmode = "L" if smooth else "1"
    draw.text((size_px // 2, size_px // 4), text, 255, face)
    return _trim_mask(np.asarray(image))


def blend_mask(
    canvas: ImageArray, mask: ImageArray, x: int, y: int, colour: Colour, opacity: float = 1
) -> Crop:
    """Draw `colour` on `canvas` through the uint8 `mask`, and return the covered rectangle.

    (`x`, `y`) is the mask's top left corner in pixels, and `opacity` runs from 0 to 1.
    """
    left, top = max(x, 0), max(y, 0)
    background = canvas[top : max(y + mask.shape[0], 0), left : max(x + mask.shape[1], 0)]
    height, width = background.shape[:2]
    if background.size:
        alpha = mask[top - y :, left - x :][:height, :width] * np.float32(opacity / 255)
        foreground = np.full_like(background, colour if background.ndim == 3 else colour[0])
        background[:] = cv2.blendLinear(foreground, background, alpha, 1 - alpha)
    return Crop(left, top, width, height)


class TextLineCache:
    """`line_count` lines in `fonts`, rendered once because rendering is slow."""

    def __init__(self, fonts: Sequence[Path], line_count: int) -> None:
        rng = np.random.default_rng(0)
        sizes = np.sort(
            MIN_FONT_SIZE_PX
            * (MAX_FONT_SIZE_PX / MIN_FONT_SIZE_PX) ** rng.random(line_count) ** 1.5
        )
        self._sizes_px = sizes
        self._lines = [_render_random_line(fonts, round(size), rng) for size in sizes]

    def sample_line(self, size_px: float, rng: np.random.Generator) -> ImageArray:
        """Return the mask of a line, chosen by `rng`, whose font size is about `size_px`."""
        first, last = self._sizes_px.searchsorted([0.93 * size_px, 1.07 * size_px])
        return self._lines[min(int(rng.integers(first, last + 1)), len(self._lines) - 1)]


def _render_random_line(
    fonts: Sequence[Path], size_px: int, rng: np.random.Generator
) -> ImageArray:
    words = []
    for _ in range(rng.integers(1, 4)):
        alphabet = _ALPHABETS[rng.integers(len(_ALPHABETS))]
        word = "".join(rng.choice(list(alphabet), rng.integers(2, 11)))
        words.append(word.capitalize() if rng.random() < 0.3 else word)
    text = str(rng.choice([" ", " ", ", ", "^", ": "])).join(words)
    if rng.random() < 0.08:
        mask = _render_stroke_text(text.encode("ascii", "ignore").decode() or "ID", size_px, rng)
    else:
        font = fonts[int(rng.integers(len(fonts)))] if rng.random() < 0.97 else None
        mask = render_text(text, font, size_px, smooth=size_px < 10 or rng.random() < 0.8)
    if rng.random() < 0.06 and size_px > 14:  # An old scanner's dot-matrix letters.
        coarse = cv2.resize(mask, (-(-mask.shape[1] // 2), -(-mask.shape[0] // 2)))
        mask = cv2.threshold(coarse, 90, 255, cv2.THRESH_BINARY)[1].repeat(2, 0).repeat(2, 1)
    # A font that lacks an alphabet may draw nothing at all.
    return (
        mask
        if len(mask) > size_px // 3 and mask.max() > 100
        else _render_random_line(fonts, size_px, rng)
    )


def _render_stroke_text(text: str, size_px: int, rng: np.random.Generator) -> ImageArray:
    mask = np.zeros((3 * size_px, size_px * (len(text) + 2)), np.uint8)
    face, thickness = int(rng.integers(5)), int(rng.integers(1, 2 + size_px // 14))
    cv2.putText(mask, text, (2, 2 * size_px), face, size_px / 28, (255,), thickness, cv2.LINE_AA)
    return _trim_mask(mask)


def _trim_mask(mask: ImageArray) -> ImageArray:
    x, y, width, height = cv2.boundingRect(mask)
    return mask[y : y + max(height, 1), x : x + max(width, 1)].copy()
