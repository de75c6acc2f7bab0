"""Decoding of a DICOM file's frames to their stored samples, with no colour conversion."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import cv2
import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import _get_jpg_parameters, as_pixel_options, get_expected_length

from sonoskill.clips.dicom_file import DicomFile
from sonoskill.errors import InputError
from sonoskill.images import SampleArray

_JPEG_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
_PYDICOM_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    uid.RLELossless,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
)
_MAX_ROUGHNESS_RATIO = 0.8
"""Another sample layout is preferred if its roughness is below this fraction of the tagged one."""


def create_mismatch_error(detail: str) -> InputError:
    """Create the error for tags that contradict the pixel data, as `detail` describes."""
    return InputError(f"the DICOM file's tags disagree with its pixels: {detail}; export it again")


class DicomFrameDecoder:
    """An iterable of a file's frames. Use it within `translate_dicom_errors`."""

    def __init__(self, dicom: DicomFile) -> None:
        if dicom.syntax not in (*_JPEG_SYNTAXES, *_PYDICOM_SYNTAXES):
            name = dicom.syntax.name if dicom.syntax.keyword else "a private transfer syntax"
            raise InputError(f"DICOM in {name} cannot be read; export it uncompressed or as JPEG")
        if dicom.tags.BitsAllocated not in (8, 16):
            raise InputError(
                f"DICOM of {dicom.tags.BitsAllocated} bits cannot be read: use 8 or 16"
            )
        self._dicom = dicom
        self._options = as_pixel_options(
            dicom.tags,
            number_of_frames=1,
            extended_offsets=None,
            planar_configuration=dicom.tags.get("PlanarConfiguration") or 0,
            pixel_keyword="PixelData",
            pixel_vr=dicom.pixel_data.VR,
            correct_unused_bits=False,
        )
        middle_frame = next(islice(self._read_encoded_frames(), dicom.frame_count // 2, None))
        if dicom.syntax in _PYDICOM_SYNTAXES:
            self._validate_layout(middle_frame)
        self.middle_frame = self._decode_frame(middle_frame)
        """The frame that the tags are validated against, because a cine may start blank."""

    def __iter__(self) -> Iterator[SampleArray]:
        return map(self._decode_frame, self._read_encoded_frames())

    def _read_encoded_frames(self) -> Iterator[bytes]:
        dicom, frame_count = self._dicom, self._dicom.frame_count
        with dicom.open_pixel_data() as file:
            if dicom.syntax.is_encapsulated:
                actual_count = 0
                for frame in generate_frames(file, number_of_frames=frame_count):
                    actual_count += 1
                    if actual_count <= frame_count:
                        yield frame
                if actual_count != frame_count:
                    raise create_mismatch_error(f"it has {actual_count} frames, not {frame_count}")
                return
            expected_length, length = get_expected_length(dicom.tags), dicom.pixel_data.length
            if not 0 <= length - expected_length < min(dicom.tags.Rows, dicom.tags.Columns):
                raise create_mismatch_error(
                    f"its size and depth need {expected_length} bytes, not {length}"
                )
            frame_length = expected_length // frame_count
            for _ in range(frame_count):
                yield file.read(frame_length) + bytes(frame_length % 2)

    def _decode_frame(self, frame: bytes, **option_overrides: Any) -> SampleArray:
        syntax = self._dicom.syntax
        if syntax in _JPEG_SYNTAXES:
            return self._decode_jpeg(frame)
        source = encapsulate([frame]) if syntax.is_encapsulated else frame
        samples, _ = get_decoder(syntax).as_array(
            source, raw=True, **self._options | option_overrides
        )
        return samples.astype(samples.dtype.newbyteorder("="), copy=False)

    def _decode_jpeg(self, frame: bytes) -> SampleArray:
        """Decode `frame`, whose header gives its depth and layout. Its size must match the tags."""
        header, tags = _get_jpg_parameters(frame), self._dicom.tags
        if b"\xff\xd9" not in frame:  # libjpeg would fill the rest with grey.
            raise InputError("a frame of the DICOM file is truncated")
        if (size := (header["width"], header["height"])) != (tags.Columns, tags.Rows):
            raise create_mismatch_error(
                f"a frame is {size[0]}x{size[1]}, not {tags.Columns}x{tags.Rows}"
            )
        if header["components"] not in (1, 3):
            raise create_mismatch_error(
                f"a frame has {header['components']} components, not 1 or 3"
            )
        if self._dicom.syntax in uid.JPEGLSTransferSyntaxes:
            return np.ascontiguousarray(imagecodecs.jpegls_decode(frame))
        colorspace = "RGB" if header["components"] == 3 else None
        return np.asarray(
            imagecodecs.jpeg8_decode(frame, colorspace=colorspace, outcolorspace=colorspace)
        )

    def _validate_layout(self, frame: bytes) -> None:
        """Correct the planar configuration, or reject swapped dimensions, by roughness."""
        other_planar_option = {"planar_configuration": 1 - self._options["planar_configuration"]}
        swapped_dimensions = {"rows": self._options["columns"], "columns": self._options["rows"]}
        max_roughness = _MAX_ROUGHNESS_RATIO * _compute_roughness(self._decode_frame(frame))
        if (
            roughness := _compute_roughness(self._decode_frame(frame, **other_planar_option))
        ) < max_roughness:
            self._options |= other_planar_option
            max_roughness = _MAX_ROUGHNESS_RATIO * roughness
        if _compute_roughness(self._decode_frame(frame, **swapped_dimensions)) < max_roughness:
            raise create_mismatch_error("its rows and columns are exchanged")


def _compute_roughness(samples: SampleArray) -> float:
    """Compute the mean absolute difference between vertically adjacent samples."""
    values = np.ascontiguousarray(samples, np.float32)
    return cv2.norm(values[1:], values[:-1], cv2.NORM_L1) / values[1:].size
