"""Synthetic scanner screens around an image. No network is trained on their layouts."""

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.crop import Crop
from sonoskill_models.simulation.lettering import draw_parameter_block

PATIENT_NAME = "DOE, JANE 1990-02-03"
_MENU_LABELS = [
    "2D",
    "Gain",
    "Depth",
    "Zoom",
    "Focus",
    "TGC",
    "Measure",
    "Report",
    "Harmonic",
    "SRI",
]


def draw_text(
    screen: ImageArray, text: str, x: int, y: int, grey_level: int = 235, scale: float = 0.8
) -> None:
    """Draw `text` on `screen` from the baseline pixel (`x`, `y`), at the font scale `scale`."""
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(screen, text, (int(x), int(y)), font, scale, (grey_level,), 2, cv2.LINE_AA)


def draw_ruler(
    image: ImageArray, mm_per_px: float, *, dots: bool = True, lettering: bool = True
) -> ImageArray:
    """Return a copy of `image` with a Voluson's ruler for the scale `mm_per_px`.

    It has dashes every 10 mm, long dashes every 50 mm and, with `dots`, dots at odd multiples of 5
    mm. With `lettering`, also draw the parameter block, which is the evidence for the pixel aspect.
    """
    ruled = draw_parameter_block(image) if lettering else image.copy()
    unit = max(len(image) / 700, 1)
    left = round(0.03 * image.shape[1])
    for mm in range(0, int((len(image) - 8) * mm_per_px), 5 if dots else 10):
        row, length = round(4 + mm / mm_per_px), 9 if mm % 50 == 0 else 3 if mm % 10 == 0 else 1
        ruled[row : row + round(2 * unit), left : left + round(length * unit)] = 255
    return ruled


def embed_in_screen(
    image: ImageArray, seed: int, size: tuple[int, int] = (1920, 1080)
) -> tuple[ImageArray, Crop, int]:
    """Return a grey screen that shows `image`, the image area, and the banner's height in pixels.

    The banner shows `PATIENT_NAME`. `seed` determines the layout, and `size` is (width, height).
    """
    rng = np.random.default_rng(seed)
    width, height = size
    screen: ImageArray = np.full((height, width), rng.choice([0, 0, 18, 35]), np.uint8)
    banner_height = int(rng.integers(62, 100))
    grey_levels = np.linspace(rng.integers(30, 90), rng.integers(30, 90), banner_height).astype(
        np.uint8
    )
    if rng.random() < 0.75:
        screen[:banner_height] = grey_levels[:, None]
    draw_text(screen, PATIENT_NAME, int(rng.integers(20, width // 2)), banner_height // 2 - 4)
    draw_text(
        screen,
        "ID 4471-0923   GA 21w3d   RAB6-D/OB   MI 1.1",
        width // 3,
        banner_height - 10,
        200,
        0.7,
    )

    panel_width = width // 8 if width > 1.5 * height else 0
    available_size = (width - 2 * panel_width - 60, height - banner_height - 150)
    scale = min(
        available_size[0] / image.shape[1], available_size[1] / image.shape[0]
    ) * rng.uniform(0.88, 1)
    image_width, image_height = round(image.shape[1] * scale), round(image.shape[0] * scale)
    x = round(
        (width - image_width) / 2 + rng.uniform(-0.3, 0.3) * (available_size[0] - image_width)
    )
    y = banner_height + int(rng.choice([0, rng.integers(0, available_size[1] - image_height + 1)]))
    screen[y : y + image_height, x : x + image_width] = cv2.resize(
        image, (image_width, image_height)
    )

    has_panel_background = rng.random() < 0.7
    if panel_width:
        if has_panel_background:
            screen[banner_height:, :panel_width] = rng.integers(28, 70)
        for row, label in enumerate(_MENU_LABELS):
            top = banner_height + 30 + 70 * row
            cv2.rectangle(screen, (15, top), (panel_width - 20, top + 48), (110,), 1)
            draw_text(screen, label, 30, top + 33, 210, 0.7)
        for row in range(rng.integers(0, 6) * height // 1080):
            top, left = banner_height + 25 + 165 * row, width - panel_width + 20
            screen[top : top + 140, left : left + panel_width - 50] = cv2.resize(
                image, (panel_width - 50, 140)
            )
    if has_panel_background:
        screen[height - 90 :] = rng.integers(28, 70)
    for column, label in enumerate(_MENU_LABELS[:6]):
        draw_text(
            screen,
            label,
            panel_width + 40 + column * (width - 2 * panel_width) // 6,
            height - 40,
            200,
            0.7,
        )
    if rng.random() < 0.3:
        screen = cv2.convertScaleAbs(screen + rng.normal(0, 1.5, screen.shape))
    return screen, Crop(x, y, image_width, image_height), banner_height


def draw_patient_form(
    seed: int, size: tuple[int, int] = (1920, 1080), thumbnail: ImageArray | None = None
) -> ImageArray:
    """Return a grey worklist or form that repeats `PATIENT_NAME`, and `thumbnail` if given.

    `seed` determines the layout, and `size` is (width, height) in pixels.
    """
    rng = np.random.default_rng(seed)
    background = int(rng.choice([0, 30, 60, 225]))
    screen = np.full(size[::-1], background, np.uint8)
    pitch, scale = [(26, 0.6), (40, 0.8), (110, 1.0)][seed % 3]
    for row, y in enumerate(range(120, size[1] - 60, pitch)):
        if row % 2 and seed % 2:
            screen[y - pitch + 8 : y + 8, 40:-40] = abs(background - 25)
        for x in range(80, size[0] - 400, 430 if pitch < 100 else 2000):
            draw_text(screen, PATIENT_NAME, x, y, 20 if background > 128 else 230, scale)
    if thumbnail is not None:
        width, height = size[0] // 8, size[0] // 11
        for index in range(rng.integers(1, 7)):
            box = Crop(60 + index * (width + 30), size[1] // 2, width, height)
            box.crop_image(screen)[:] = cv2.resize(thumbnail, (width, height))
    return screen
