"""Redaction of all but tissue. Every image that is shown, stored or sent is made here."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, ImageArray
from sonoskill.crop import Crop
from sonoskill.images import resize_image
from sonoskill_models.screen.layout import Layout
from sonoskill_models.screen.preprocessing import CachedNetwork, create_text_input


@dataclass(frozen=True)
class RedactionConfig:
    min_tissue_logit: float = -1.0
    """Below 0, so that a sector keeps its rim and its darkest corners."""
    strong_text_logit: float = 0.5
    weak_text_logit: float = -1.0
    """Text is each component of weak cells with a strong one in it, to include faint letters."""
    context_fractions: tuple[float, float] = (0.05, 0.02)
    """The margin in x and y around the crop that is searched, as a cut word is hard to detect."""


_CONFIG = RedactionConfig()
_TEXT_DILATION_KERNEL = np.ones((3, 3), np.uint8)


class Redactor:
    """Redacts each frame independently, so an earlier frame never causes a pixel to be shown."""

    def __init__(self, layout: CachedNetwork, text: CachedNetwork) -> None:
        self._layout, self._text = layout, text

    def redact_frame(self, screen: ImageArray, crop: Crop) -> ImageArray:
        """Return a copy of `crop` of `screen`: black outside the tissue, with text inpainted.

        The tissue is detected on the whole screen, so `crop` can only reduce what is shown.
        """
        layout = Layout.from_screen(self._layout, screen)
        if layout is None:
            return np.zeros_like(crop.crop_image(screen))
        margin_x, margin_y = (
            round(fraction * max(crop[2:])) for fraction in _CONFIG.context_fractions
        )
        padded_crop = Crop(
            crop.x - margin_x,
            crop.y - margin_y,
            crop.width + 2 * margin_x,
            crop.height + 2 * margin_y,
        )
        padded_crop = padded_crop.intersect_with(Crop.from_image(screen))
        inner_crop = crop._replace(x=crop.x - padded_crop.x, y=crop.y - padded_crop.y)
        return inner_crop.crop_image(self._redact_crop(screen, padded_crop, layout))

    def _redact_crop(self, screen: ImageArray, crop: Crop, layout: Layout) -> ImageArray:
        image = crop.crop_image(screen)
        (text,) = self._text(create_text_input(image))
        cells, text_mask = text.shape[::-1], _create_text_mask(text)
        logits = layout.resample_logits(crop, screen, cells)
        retained_mask = (logits > _CONFIG.min_tissue_logit) & ~text_mask
        patches = _inpaint_cells(
            resize_image(image, *cells), retained_mask, text_mask & (logits > 0)
        )
        mask, background = (
            cv2.resize(layer, crop[2:], interpolation=cv2.INTER_NEAREST)
            for layer in (retained_mask.view(np.uint8), patches)
        )
        return np.asarray(cv2.copyTo(image, mask, background))


def _inpaint_cells(
    cells: ImageArray, retained_mask: BoolArray, inpaint_mask: BoolArray
) -> ImageArray:
    """Return `cells` with `inpaint_mask` inpainted from `retained_mask`, and black elsewhere.

    A black hole in the tissue would resemble fluid or a shadow, and move the outline.
    """
    cells[~retained_mask] = 0
    return np.asarray(cv2.inpaint(cells, inpaint_mask.view(np.uint8), 1, cv2.INPAINT_TELEA))


def _create_text_mask(logits: FloatArray) -> BoolArray:
    label_count, labels = cv2.connectedComponents((logits > _CONFIG.weak_text_logit).view(np.uint8))
    is_text = np.bincount(labels[logits > _CONFIG.strong_text_logit], minlength=label_count) > 0
    return np.asarray(cv2.dilate(is_text[labels].view(np.uint8), _TEXT_DILATION_KERNEL) > 0)
