"""The image area and the tissue that the layout network detects on a screen."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from sonoskill.arrays import BoolArray, FloatArray, ImageArray
from sonoskill.crop import Crop
from sonoskill_models.inference.letterbox import create_resize_affine
from sonoskill_models.screen.preprocessing import LAYOUT_SIZE, CachedNetwork, create_layout_input


@dataclass(frozen=True)
class LayoutConfig:
    min_tissue_fraction: float = 0.01
    """Of the screen. A probe in the air still draws more than this."""
    edge_fraction: float = 0.03
    """An image area that ends within this fraction of the frame's edge extends to it."""


_CONFIG = LayoutConfig()


class Layout(NamedTuple):
    tissue_logits: FloatArray
    """(48, 64) logits over the whole screen, positive on the main ultrasound image."""
    area: Crop
    tissue: Crop
    """The bounding box of the main ultrasound image, which changes from frame to frame."""

    @classmethod
    def from_screen(cls, network: CachedNetwork, screen: ImageArray) -> Self | None:
        """Return the layout that `network` detects in `screen`, or None if it shows no tissue.

        The area of an image with no user interface is the whole frame.
        """
        tissue_logits, area = network(create_layout_input(screen))
        if np.mean(np.minimum(tissue_logits, area) > 0) < _CONFIG.min_tissue_fraction:
            return None
        tissue_mask, area_mask = (
            cv2.resize(logits, LAYOUT_SIZE) > 0 for logits in (tissue_logits, area)
        )
        area_mask = _select_main_area(tissue_mask, area_mask)
        return cls(
            tissue_logits,
            _compute_bounding_box(
                area_mask, screen, min_fill_fraction=0.5, edge_fraction=_CONFIG.edge_fraction
            ),
            _compute_bounding_box(
                tissue_mask & area_mask, screen, min_fill_fraction=0.1, edge_fraction=0
            ),
        )

    def resample_logits(self, crop: Crop, screen: ImageArray, size: tuple[int, int]) -> FloatArray:
        """Return `tissue_logits` over `crop` of `screen`, at the (width, height) `size`."""
        cells = np.array(self.tissue_logits.shape[::-1]) / screen.shape[1::-1]
        to_cells = create_resize_affine(*(cells * crop[2:] / size), *(cells * crop[:2]))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(
            cv2.warpAffine(self.tissue_logits, to_cells, size, None, flags, cv2.BORDER_REPLICATE)
        )


def _select_main_area(tissue_mask: BoolArray, area_mask: BoolArray) -> BoolArray:
    """Return the connected component of `area_mask` that contains the most tissue."""
    label_count, labels = cv2.connectedComponents(area_mask.view(np.uint8))
    main_area: BoolArray = (
        labels == np.bincount(labels[tissue_mask & area_mask], minlength=label_count).argmax()
    )
    return main_area


def _compute_bounding_box(
    mask: BoolArray, screen: ImageArray, *, min_fill_fraction: float, edge_fraction: float
) -> Crop:
    """Return the box of `mask`, in the pixels of `screen`.

    It spans the rows and columns with `min_fill_fraction` of the fullest one's count. A side within
    `edge_fraction` of the screen's edge extends to it.
    """
    spans = []
    for counts, side in zip((mask.sum(axis=0), mask.sum(axis=1)), screen.shape[1::-1], strict=True):
        start, end = (
            np.flatnonzero(counts >= min_fill_fraction * counts.max())[[0, -1]] + [0, 1]
        ) / len(counts)
        first = 0 if start <= edge_fraction else int(start * side)
        spans.append(
            (first, max((side if end >= 1 - edge_fraction else round(end * side)) - first, 1))
        )
    (x, width), (y, height) = spans
    return Crop(x, y, width, height)
