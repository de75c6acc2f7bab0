"""Conversion of a DICOM file's stored samples to the displayed image.

Converters often leave the tags for colour and depth wrong, so these are checked against the pixels.
"""

from collections.abc import Callable

import cv2
import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut

from sonoskill.arrays import ImageArray
from sonoskill.clips.dicom_samples import DicomFrameDecoder, create_mismatch_error
from sonoskill.errors import InputError
from sonoskill.images import SampleArray

_GREY_TOLERANCE_LEVELS = 4
_MIN_GREY_FRACTION_DIFFERENCE = 0.1
_MIN_IN_WINDOW_FRACTION = 0.8
_MAX_MEDIAN_LEVEL = 200


def create_display_conversion(
    tags: pydicom.Dataset, frames: DicomFrameDecoder
) -> Callable[[SampleArray], ImageArray]:
    """Create one conversion for all of `frames`, so that a cine does not flicker."""
    photometric, middle_frame = tags.PhotometricInterpretation, frames.middle_frame
    if photometric in ("YBR_PARTIAL_422", "YBR_PARTIAL_420", "HSV", "ARGB", "CMYK"):
        raise InputError(f"DICOM in {photometric} colour cannot be read; export it as RGB")
    if middle_frame.min() < 0:
        raise create_mismatch_error("they are marked as signed, and some are negative")
    if photometric == "PALETTE COLOR" and middle_frame.ndim == 2:
        return _create_palette_conversion(tags, middle_frame.dtype)
    reduce_depth = _create_depth_conversion(tags, frames)
    is_ybr = middle_frame.ndim == 3 and _is_ybr(
        reduce_depth(middle_frame), photometric.startswith("YBR_FULL")
    )

    def convert_samples(samples: SampleArray) -> ImageArray:
        pixels = reduce_depth(samples)
        if is_ybr:
            return np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2BGR))
        if pixels.ndim == 3:
            return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        return 255 - pixels if photometric == "MONOCHROME1" else pixels

    if middle_frame.ndim == 2 and np.median(convert_samples(middle_frame)) > _MAX_MEDIAN_LEVEL:
        raise InputError(
            "the DICOM image is mostly white: it is not a scan, or its tags make it a negative"
        )
    return convert_samples


def _create_palette_conversion(
    tags: pydicom.Dataset, dtype: np.dtype[np.integer]
) -> Callable[[SampleArray], ImageArray]:
    if "RedPaletteColorLookupTableDescriptor" not in tags:
        raise create_mismatch_error("they need a palette, and it has none")
    indices = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}")
    colours = apply_color_lut(indices, tags)[:, 2::-1]
    table = (colours >> (8 if colours.max() > 255 else 0)).astype(np.uint8)
    return lambda samples: table.take(samples, axis=0)


def _create_depth_conversion(
    tags: pydicom.Dataset, frames: DicomFrameDecoder
) -> Callable[[SampleArray], ImageArray]:
    """Create the conversion to 8 bits: by the maximum sample, or by a narrower window that fits."""
    if frames.middle_frame.itemsize == 1:
        return lambda samples: samples.clip(0).astype(np.uint8)
    histogram = np.zeros(2**16, np.int64)
    for samples in frames:
        histogram += np.bincount(samples.clip(0).ravel(), minlength=len(histogram))
    bits = int(np.flatnonzero(histogram)[-1]).bit_length()
    if bits > (declared_bits := max(tags.BitsStored, (tags.get("HighBit") or 0) + 1)):
        raise create_mismatch_error(f"they use {bits} bits, not {declared_bits}")
    black_level, span = 0.0, 2.0 ** max(bits + bits % 2, 8)
    centre, width = (np.ravel(tags.get(name) or 0)[0] for name in ("WindowCenter", "WindowWidth"))
    levels = np.arange(len(histogram))
    is_nonzero, is_in_window = levels > 0, np.abs(levels - centre) <= width / 2
    if (
        0 < width < span
        and histogram[is_nonzero & is_in_window].sum()
        > _MIN_IN_WINDOW_FRACTION * histogram[is_nonzero].sum()
    ):
        black_level, span = centre - width / 2, width
    table = ((levels - black_level) * 256 / span).clip(0, 255).astype(np.uint8)
    return lambda samples: table.take(samples, mode="clip")


def _is_ybr(pixels: ImageArray, is_tagged_ybr: bool) -> bool:
    """Return whether more of `pixels` is grey as YBR (chroma 128) than as RGB (equal samples)."""
    sampled_pixels = pixels[::4, ::4].astype(int)
    grey_as_rgb = np.mean(np.ptp(sampled_pixels, axis=2) <= _GREY_TOLERANCE_LEVELS)
    grey_as_ybr = np.mean(
        np.abs(sampled_pixels[..., 1:] - 128).max(axis=2) <= _GREY_TOLERANCE_LEVELS
    )
    if abs(grey_as_ybr - grey_as_rgb) < _MIN_GREY_FRACTION_DIFFERENCE:
        return is_tagged_ybr
    return bool(grey_as_ybr > grey_as_rgb)
