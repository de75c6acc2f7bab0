"""Whole screens, from which the layout network learns."""

from typing import NamedTuple

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.crop import Crop
from sonoskill.images import resize_image
from sonoskill_models.training.samples import negatives
from sonoskill_models.training.screens.capture_degradation import degrade_capture
from sonoskill_models.training.screens.text_rendering import TextLineCache
from sonoskill_models.training.screens.tissue import TissueImage, TissueSampler
from sonoskill_models.training.screens.ui_elements import UiElementRenderer

_Rng = np.random.Generator
_HEIGHT = 480


class Screen(NamedTuple):
    pixels: ImageArray
    main_image: ImageArray
    """255 on the main image."""
    area: ImageArray
    """255 on its image area: the rectangle that a scanner would store as a still."""


def compose_screen(tissue: TissueSampler, text_lines: TextLineCache, rng: _Rng) -> Screen:
    """Return a random screen of `tissue` and `text_lines`, which may have no main image."""
    sample = rng.random()
    if sample < 0.24:
        screen = _compose_bare_screen(tissue, text_lines, rng)
    elif sample < 0.27:
        signal = negatives.draw_no_signal(rng)
        screen = Screen(signal, np.zeros_like(signal), np.zeros_like(signal))
    else:
        draw = _draw_worklist if sample < 0.41 else _draw_monitor
        shape = (_HEIGHT, round(_HEIGHT * rng.choice([1.25, 1.33, 1.6, 1.78, 1.78, 0.65])))
        screen = Screen(*np.zeros((3, *shape), np.uint8))
        draw(screen, UiElementRenderer(screen.pixels, tissue, text_lines, rng), tissue, rng)
        if rng.random() < 0.25:
            screen = _add_border(screen, rng, max_border_fraction=1.6)
    return screen._replace(pixels=degrade_capture(screen.pixels, rng))


def _compose_bare_screen(tissue: TissueSampler, text_lines: TextLineCache, rng: _Rng) -> Screen:
    """Return a screen with no UI panels, whose image area is the whole frame."""
    pixels, scanned_mask = _draw_main_image(tissue, rng)
    screen = Screen(pixels.copy(), scanned_mask, scanned_mask)
    if rng.random() < 0.2:
        screen = _add_border(screen, rng, max_border_fraction=0.7, grey_level=0)
    if rng.random() < 0.3:
        UiElementRenderer(screen.pixels, tissue, text_lines, rng).draw_legends(
            Crop.from_image(screen.pixels)
        )
    return screen._replace(area=np.full_like(screen.pixels, 255))


def _draw_monitor(
    screen: Screen, renderer: UiElementRenderer, tissue: TissueSampler, rng: _Rng
) -> None:
    height, width = screen.pixels.shape
    screen.pixels[:] = renderer.grey_level
    side = 0.3 if width > height else 0.05
    left, right = (rng.uniform(0.03, [side, 0.7 * side]) * (rng.random(2) < 0.5) * width).astype(
        int
    )
    left, right = (left, right) if rng.random() < 0.5 else (right, left)
    top = int(rng.uniform(0.035, 0.15) * height * (rng.random() < 0.88))
    bottom = int(rng.uniform(0.03, 0.24) * height * (rng.random() < 0.6 or not top))
    if top and rng.random() < 0.12:  # As a scanner stores a still.
        left = right = bottom = 0
    available_area = Crop(int(left), top, int(width - left - right), height - top - bottom)
    if rng.random() < 0.6:
        available_area.crop_image(screen.pixels)[:] = 0

    image = _draw_main_image(tissue, rng)
    is_under_banner = rng.random() < 0.15
    area = _sample_image_area(image.pixels, available_area, rng)
    if is_under_banner:
        area = area._replace(y=0, height=area.y + area.height)
    area.crop_image(screen.pixels)[:] = resize_image(image.pixels, area.width, area.height)
    area.crop_image(screen.main_image)[:] = cv2.resize(image.scanned_mask, area[2:])
    available_area.intersect_with(area).crop_image(screen.area)[:] = 255

    renderer.draw_margin(Crop(0, top, available_area.x, height - top))
    renderer.draw_margin(
        Crop(available_area.x + available_area.width, top, int(right), height - top)
    )
    renderer.draw_margin(Crop(available_area.x, height - bottom, available_area.width, bottom))
    banner = Crop(0, 0, width, top)
    if is_under_banner or rng.random() < 0.7:
        inset = int(rng.choice([0, 0, rng.uniform(0, 0.2)]) * width)
        renderer.draw_panel(
            Crop(inset, 0, width - inset, top), rng.choice([1, rng.uniform(0.4, 1)])
        )
    renderer.draw_text(banner, fill=rng.uniform(0.4, 1))
    banner.crop_image(screen.main_image)[:] = 0
    renderer.draw_legends(
        available_area if rng.random() < 0.5 else available_area.intersect_with(area)
    )
    if rng.random() < 0.14:
        size = (rng.uniform(0.15, 0.65, 2) * (width, height)).astype(int)
        corner = (rng.random(2) * ((width, height) - size)).astype(int)
        dialog = Crop(*corner.tolist(), *size.tolist())
        renderer.draw_dialog(dialog)
        dialog.crop_image(screen.main_image)[:] = 0


def _draw_worklist(
    screen: Screen, renderer: UiElementRenderer, _: TissueSampler, rng: _Rng
) -> None:
    """Draw a form or a list, often with thumbnails. None of them is a main image."""
    full_screen = Crop.from_image(screen.pixels)
    renderer.draw_dialog(full_screen)
    for _part in range(rng.choice(4, p=[0.2, 0.4, 0.25, 0.15])):
        size = (rng.uniform(0.2, 1.2, 2).clip(0, 1) * full_screen[2:]).astype(int)
        corner = (rng.random(2) * (full_screen[2:] - size)).astype(int)
        box = Crop(*corner.tolist(), *size.tolist())
        if rng.random() < 0.25:
            renderer.draw_dialog(box)
        else:
            renderer.draw_thumbnails(box, round(full_screen.width * rng.uniform(0.07, 0.26)))


def _draw_main_image(tissue: TissueSampler, rng: _Rng) -> TissueImage:
    """Return one image or, with a probability of 0.08, a dual view."""
    first = tissue.draw_image(rng)
    if rng.random() > 0.08:
        return first
    panes = zip(first, tissue.draw_image(rng), strict=True)
    return TissueImage(
        *(np.hstack([resize_image(pane, 300, 360) for pane in pair]) for pair in panes)
    )


def _sample_image_area(pixels: ImageArray, available_area: Crop, rng: _Rng) -> Crop:
    """Return a rectangle in `available_area` with about the aspect ratio of `pixels`."""
    aspect = pixels.shape[1] / pixels.shape[0] * rng.uniform(0.9, 1.15)
    if 0.75 < available_area.width / available_area.height / aspect < 1.35 and rng.random() < 0.4:
        return available_area
    size_fraction = rng.choice([1, rng.uniform(0.7, 1)])
    width = round(min(available_area.width, available_area.height * aspect) * size_fraction)
    height = min(round(width / aspect), available_area.height)
    x = available_area.x + round((available_area.width - width) * rng.choice([0.5, rng.random()]))
    y = available_area.y + round((available_area.height - height) * rng.choice([0, rng.random()]))
    return Crop(x, y, width, height)


def _add_border(
    screen: Screen, rng: _Rng, *, max_border_fraction: float, grey_level: int | None = None
) -> Screen:
    """Return `screen` padded with a random border, as a recorder adds."""
    height, width = screen.pixels.shape
    border_fraction = rng.uniform(0, max_border_fraction)
    extra = np.array([border_fraction * rng.uniform(0, 0.7) * height, border_fraction * width])
    before = extra * rng.choice([0.5, rng.random()])
    (top, left), (bottom, right) = np.array([before, extra - before], int).tolist()
    grey_level = (
        int(rng.choice([0, 0, 16, int(rng.integers(256))])) if grey_level is None else grey_level
    )
    return Screen(
        *(
            cv2.copyMakeBorder(layer, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(value,))
            for layer, value in zip(screen, (grey_level, 0, 0), strict=True)
        )
    )
