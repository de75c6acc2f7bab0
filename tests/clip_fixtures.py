"""Phantom images, and functions for the tests of the clip readers."""

import cv2
import numpy as np

from sonoskill.clips import open_clip
from support import add_speckle_noise, render_section

IMAGES = [add_speckle_noise(render_section(width=160), seed) for seed in range(30)]


def read_frames(path):
    with open_clip(path) as clip:
        return list(clip.frames())


def has_images(frames, expected_images=IMAGES):
    return np.array_equal([frame.pixels for frame in frames], expected_images)


def write_series(directory, name_template="frame{}.png", images=IMAGES):
    directory.mkdir()
    for number, image in enumerate(images):
        cv2.imwrite(directory / name_template.format(number), image)
    return directory
