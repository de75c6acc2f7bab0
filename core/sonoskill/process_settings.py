"""Settings for a whole process that handles one frame after another."""

import ctypes
import platform

import cv2

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 32 * 2**20


def tune_for_frames() -> None:
    """For programs to call at their start. Importing sonoskill changes nothing of the sort."""
    cv2.setNumThreads(1)  # Frames are small, and they already share out the cores.
    if platform.libc_ver()[0] == "glibc":
        # It would hand each large frame's memory back, and fault it in again page by page.
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, _KEPT_BYTES)
