"""The degradation of a screen by a cable, a grabber and a recorder."""

import cv2
import numpy as np

from sonoskill.arrays import ImageArray
from sonoskill.images import encode_jpeg


def degrade_capture(pixels: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Return `pixels` with random blur, range compression, noise and JPEG compression."""
    if rng.random() < 0.2:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1))
    if rng.random() < 0.2:
        pixels = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.7, 1), beta=rng.uniform(0, 25))
    if rng.random() < 0.35:
        noise = rng.standard_normal(pixels.shape, np.float32) * float(np.exp(rng.uniform(0, 2.5)))
        pixels = cv2.add(pixels, noise, dtype=cv2.CV_8U)
    if rng.random() < 0.45:
        file = np.frombuffer(encode_jpeg(pixels, int(rng.integers(20, 95))), np.uint8)
        pixels = np.asarray(cv2.imdecode(file, cv2.IMREAD_ANYCOLOR))
    return pixels
