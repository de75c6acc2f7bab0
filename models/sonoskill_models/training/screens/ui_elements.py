"""A scanner's UI around its image: banners, panels, dials, thumbnails and dialogs."""

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.crop import Crop
from sonoskill.images import resize_image
from sonoskill_models.training.screens.text_rendering import TextLineCache, blend_mask
from sonoskill_models.training.screens.tissue import TissueSampler


class UiElementRenderer:
    """Draws on the grey `canvas`, in a theme and with randomness from `rng`."""

    def __init__(
        self,
        canvas: ImageArray,
        tissue: TissueSampler,
        text_lines: TextLineCache,
        rng: np.random.Generator,
    ) -> None:
        self._canvas, self._tissue, self._text_lines, self._rng = canvas, tissue, text_lines, rng
        themes = [0, rng.uniform(8, 70), rng.uniform(70, 255)]
        self.grey_level = float(rng.choice(themes, p=[0.5, 0.32, 0.18]))
        self._size_px = rng.uniform(8, 17)

    def draw_panel(self, box: Crop, opacity: float = 1) -> None:
        """Fill `box` with a flat grey or a gradient, at `opacity` from 0 to 1."""
        rng, background = self._rng, box.crop_image(self._canvas)
        if not background.size:
            return
        grey_level = rng.choice(
            [self.grey_level, self.grey_level + rng.normal(20, 30), rng.uniform(0, 255)]
        )
        corners = grey_level + rng.choice([0, 35]) * rng.normal(
            0, 1, [(2, 1), (1, 2), (3, 1)][rng.integers(3)]
        )
        grey_levels = cv2.resize(corners.clip(0, 255).astype(np.uint8), background.shape[::-1])
        background[:] = cv2.addWeighted(grey_levels, opacity, background, 1 - opacity, 0)
        if rng.random() < 0.3:
            cv2.rectangle(self._canvas, box, (rng.uniform(20, 200),))

    def draw_text(self, box: Crop, *, fill: float = 0.7) -> None:
        """Draw a grid of text in `box`. `fill` is the probability that a cell has text."""
        rng, background = self._rng, box.crop_image(self._canvas)
        if not background.size:
            return
        size_px = self._size_px * rng.choice([1, 1, rng.uniform(0.8, 2)])
        grey_level = rng.uniform(0, 60) if background.mean() > 140 else rng.uniform(140, 255)
        pitch = round(size_px * rng.choice([1.15, rng.uniform(1.2, 2.6)]))
        column = int(rng.integers(90, 330))
        for y in range(int(rng.integers(5)), max(box.height - pitch // 2, 5), pitch):
            for x in range(int(rng.integers(12)), box.width, column):
                if rng.random() < fill:
                    blend_mask(
                        background,
                        self._text_lines.sample_line(size_px, rng),
                        x,
                        y,
                        (grey_level,) * 3,
                    )

    def draw_thumbnails(self, box: Crop, width: int) -> None:
        """Fill some or all of `box` with a grid of thumbnails, each `width` pixels wide."""
        rng = self._rng
        height, gap = round(width * rng.uniform(0.65, 0.9)), int(rng.choice([0, 2, 4, 12]))
        cells = [
            Crop(x, y, width, height)
            for y in range(box.y, box.y + box.height - height + 1, height + gap)
            for x in range(box.x, box.x + box.width - width + 1, width + gap)
        ]
        images = [
            resize_image(self._tissue.draw_image(rng).pixels, width, height) for _ in cells[:3]
        ]
        has_border = rng.random() < 0.4
        for cell in cells[: rng.integers(1, 2 * len(cells) + 2)]:
            cell.crop_image(self._canvas)[:] = images[rng.integers(len(images))][
                :, :: rng.choice([1, -1])
            ]
            if has_border:
                cv2.rectangle(self._canvas, cell, (rng.uniform(30, 200),))

    def draw_controls(self, box: Crop) -> None:
        """Draw buttons and dials in `box`."""
        rng = self._rng
        for _ in range(rng.integers(2, 14)):
            x, y = (rng.random(2) * box[2:] + box[:2]).astype(int).tolist()
            if rng.random() < 0.4:
                radius, grey_level = int(rng.integers(5, 28)), rng.uniform(40, 190)
                for ring in range(radius, 0, -3):
                    tone = (grey_level + rng.normal(0, 18),)
                    centre = (x - box.x, y - box.y)
                    cv2.circle(
                        box.crop_image(self._canvas), centre, ring, tone, cv2.FILLED, cv2.LINE_AA
                    )
            else:
                width, height = rng.integers([14, 10], [120, 36]).tolist()
                button = box.intersect_with(Crop(x, y, width, height))
                self.draw_panel(button)
                self.draw_text(button)

    def draw_margin(self, box: Crop) -> None:
        """Draw a random mixture of a panel, thumbnails, controls and text in `box`."""
        rng = self._rng
        if min(box.width, box.height) < 8:
            return
        if rng.random() < 0.5:
            self.draw_panel(box)
        side = min(box.width, round(1.25 * box.height))
        if side > 36 and rng.random() < 0.55:
            self.draw_thumbnails(box, max(side // int(rng.choice([1, 2, 2, 3])) - 4, 30))
            if side > 80 and rng.random() < 0.3:
                self.draw_thumbnails(box.intersect_with(Crop(box.x, box.y, side, side)), side - 4)
            return
        if rng.random() < 0.6:
            self.draw_controls(box)
        if rng.random() < 0.8:
            self.draw_text(box, fill=rng.uniform(0.1, 0.9))

    def draw_dialog(self, box: Crop) -> None:
        """Draw a form, a report or a worklist in `box`."""
        rng = self._rng
        self.draw_panel(box)
        if rng.random() < 0.5:
            pitch, grey_level = int(rng.integers(12, 50)), rng.normal(0, 25)
            for y in range(0, box.height, 2 * pitch):
                row = box.crop_image(self._canvas)[y : y + int(rng.choice([1, pitch]))]
                row[:] = cv2.convertScaleAbs(row, beta=grey_level).reshape(row.shape)
        if rng.random() < 0.5:
            self.draw_controls(box)
        self.draw_text(box, fill=rng.uniform(0.15, 1))

    def draw_legends(self, area: Crop) -> None:
        """Draw settings in the corners of the image area `area`, a grey bar and a ruler."""
        rng = self._rng
        for _ in range(rng.integers(4)):
            width, height = (rng.uniform([0.08, 0.04], [0.25, 0.4]) * area[2:]).astype(int).tolist()
            x = area.x + int(rng.choice([0, area.width - width]))
            y = area.y + int(rng.choice([0, 0, area.height - height]))
            self.draw_text(Crop(x, y, width, height), fill=0.9)
        background = area.crop_image(self._canvas)
        if rng.random() < 0.5:
            x, y = int(rng.choice([0, area.width - 12])), int(rng.integers(area.height // 3))
            bar = background[y : y + area.height // 3, x : x + int(rng.integers(4, 12))]
            bar[:] = np.linspace(255, 0, len(bar))[:, None]
        if rng.random() < 0.5:
            x = int(rng.choice([rng.integers(20), area.width - rng.integers(6, 30)]))
            background[:: rng.integers(10, 50), x : x + 4] = rng.integers(120, 256)
