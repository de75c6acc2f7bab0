"""A DICOM file's tags, and the stored bytes of its pixels."""

import io
import logging
import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_preamble
from pydicom.tag import Tag

from sonoskill.clips.compression import check_inflated_size
from sonoskill.errors import InputError
from sonoskill.images import check_size

MAX_INFLATED_BYTES = 2**30
_MAX_FRAME_COUNT = 10**6
_FIRST_ELEMENT = re.compile(rb"[\x02\x08]\0[\0-\x20]\0(UL|OB|UI|CS|DA|.\0\0\0)", re.DOTALL)
_SOP_CLASS_TAG = Tag("SOPClassUID")
_PHILIPS_3D_SOP_CLASS = "1.2.840.113543.6.6.1.3.10002"
_VOLUME_SOP_CLASSES = (uid.EnhancedUSVolumeStorage, _PHILIPS_3D_SOP_CLASS)
_SPATIAL_INCREMENT_TAGS = frozenset(map(Tag, ("SliceLocationVector", "GridFrameOffsetVector")))
_KRETZ_SIGNATURE = b"KRETZFILE 1.0   "
_KRETZ_ITEM = struct.Struct("<HHI")
_KRETZ_SLICES = (0xC000, 0x0003)
_KRETZ_VOXELS = (0xD000, 0x0001)


def is_dicom(header: bytes) -> bool:
    """Return whether `header` has the DICM prefix after its preamble, or starts with a tag."""
    return header[128:132] == b"DICM" or bool(_FIRST_ELEMENT.match(header))


@contextmanager
def translate_dicom_errors() -> Iterator[None]:
    """Convert any exception to `InputError`, and silence pydicom's warnings, which quote values."""
    logger, reject_all = logging.getLogger("pydicom"), logging.Filter("no such logger")
    logger.addFilter(reject_all)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            "the DICOM file is truncated or damaged, or its tags disagree with its pixels"
            f" ({type(error).__name__})"
        ) from error
    finally:
        logger.removeFilter(reject_all)


class DicomFile:
    """A file that holds a 2D image or cine. Use it within `translate_dicom_errors`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        tags = read_dicom_dataset(path)
        self.tags: pydicom.FileDataset = tags
        if _is_volume(tags):
            raise InputError("the DICOM file is a 3D volume; export a 2D still or cine instead")
        if _is_kretz_volume(tags):
            raise InputError(
                "the DICOM file is a Voluson 3D volume; export a 2D still or cine instead"
            )
        element = tags.get_item("PixelData", keep_deferred=True)
        if not isinstance(element, RawDataElement):
            raise InputError("the DICOM file holds no image, or is truncated")
        check_size(tags.Columns, tags.Rows)
        self.pixel_data: RawDataElement = element
        self.syntax: uid.UID = tags.file_meta.get("TransferSyntaxUID") or _infer_raw_syntax(element)
        self.frame_count: int = int(tags.get("NumberOfFrames") or 1)
        if not 0 < self.frame_count <= _MAX_FRAME_COUNT:
            raise InputError(
                f"DICOM NumberOfFrames must be 1 to {_MAX_FRAME_COUNT}: got {self.frame_count}"
            )

    @contextmanager
    def open_pixel_data(self) -> Iterator[BinaryIO]:
        """Open the file at the first byte of its pixel data."""
        inflated_buffer = cast(io.BytesIO | None, self.tags.buffer)
        with (
            io.BytesIO(inflated_buffer.getvalue())
            if inflated_buffer
            else self._path.open("rb") as file
        ):
            file.seek(self.pixel_data.value_tell)
            yield file


def _infer_raw_syntax(element: RawDataElement) -> uid.UID:
    if element.is_implicit_VR:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if element.is_little_endian else uid.ExplicitVRBigEndian


def read_sop_class(path: Path) -> str:
    """Read the SOP Class UID of the DICOM file at `path`, or "" if it is missing or damaged."""
    with path.open("rb") as file, suppress(InputError), translate_dicom_errors():
        if sop_class := _read_file_meta(file).get("MediaStorageSOPClassUID"):
            return str(sop_class)
        dataset = read_dataset(file, True, True, stop_when=lambda tag, *_: tag > _SOP_CLASS_TAG)
        return str(dataset.get("SOPClassUID") or "")
    return ""


def read_dicom_dataset(path: Path) -> pydicom.FileDataset:
    """Read the DICOM file at `path`, deferring large values. Use in `translate_dicom_errors`."""
    with path.open("rb") as file:
        if _read_file_meta(file).get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            check_inflated_size(
                file,
                wbits=-zlib.MAX_WBITS,
                max_bytes=MAX_INFLATED_BYTES,
                description="deflated DICOM file",
            )
    return pydicom.dcmread(path, defer_size="64 KB", force=True)


def _read_file_meta(file: BinaryIO) -> pydicom.Dataset:
    """Read the preamble and group 2 of `file`, and leave it at the start of the data set."""
    read_preamble(file, force=True)
    return read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)


def _is_volume(tags: pydicom.Dataset) -> bool:
    """Return whether the standard tags declare the frames to be slices in space."""
    increment_tags = np.ravel(tags.get("FrameIncrementPointer") or []).tolist()
    return (
        tags.get("SOPClassUID") in _VOLUME_SOP_CLASSES
        or tags.get("DimensionOrganizationType") in ("3D", "3D_TEMPORAL")
        or not _SPATIAL_INCREMENT_TAGS.isdisjoint(increment_tags)
    )


def _is_kretz_volume(tags: pydicom.Dataset) -> bool:
    """Return whether a Voluson's private block holds slices or voxels. 2D files have one too."""
    try:
        block = tags.get_private_item(0x7FE1, 0x01, "KRETZ_US").value or _KRETZ_SIGNATURE
    except KeyError:
        return False
    offset = len(_KRETZ_SIGNATURE)
    while offset + _KRETZ_ITEM.size <= len(block):
        group, element, length = _KRETZ_ITEM.unpack_from(block, offset)
        offset += _KRETZ_ITEM.size
        if (group, element) == _KRETZ_SLICES:
            return int.from_bytes(block[offset : offset + length], "little") > 1
        if (group, element) == _KRETZ_VOXELS:
            return True
        offset += length
    return not block.startswith(_KRETZ_SIGNATURE)  # A block of an unknown format may be a volume.
