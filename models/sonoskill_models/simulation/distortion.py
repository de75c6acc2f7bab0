"""Geometric distortions of a screen, by a recorder or by a camera."""

import math

import cv2
import numpy as np

from sonoskill.arrays import ImageArray


def stretch_screen(screen: ImageArray, stretch: float) -> ImageArray:
    """Return `screen` with its width multiplied by `stretch`."""
    size = round(screen.shape[1] * stretch), len(screen)
    interpolation = cv2.INTER_AREA if stretch < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(screen, size, interpolation=interpolation))


def photograph_screen(screen: ImageArray, yaw_deg: float, distance: float = 1.5) -> ImageArray:
    """Return `screen` as a pinhole camera sees it from `yaw_deg` to the side, with a black margin.

    The camera is level with the screen's centre and `distance` screen widths from it.
    """
    height, width = screen.shape[:2]
    yaw, size = math.radians(yaw_deg), (round(1.15 * width), round(1.2 * height))
    centring = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]])
    projection = [[math.cos(yaw), 0, 0], [0, 1, 0], [math.sin(yaw) / (distance * width), 0, 1]]
    placement = np.array([[1, 0, size[0] / 2], [0, 1, size[1] / 2], [0, 0, 1]])
    return np.asarray(cv2.warpPerspective(screen, placement @ projection @ centring, size))
