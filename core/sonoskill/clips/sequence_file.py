"""MetaImage and NRRD files, read into one array and one dictionary of fields."""

import re
import warnings
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import metaimageio
import nrrd
import numpy as np

from sonoskill.clips.compression import check_inflated_size
from sonoskill.errors import InputError
from sonoskill.images import SampleArray, check_integer_samples, check_size

MAX_DATA_BYTES = 2**31
"""Both libraries load all frames into memory."""

_MAX_HEADER_BYTES = 2**26
_METAIMAGE_SIGNATURE = re.compile(rb"(Comment *=.*\n)?(ObjectType *= *Image|NDims *= *\d)")
_NRRD_SIGNATURE = b"NRRD000"
_NRRD_TIME_KINDS = ("list", "time")
_NRRD_ENCODINGS = ("raw", "gz", "gzip")


@dataclass(frozen=True)
class SequenceFile:
    samples: SampleArray
    """(frames, height, width), or with a last axis of 3 for RGB."""
    fields: dict[str, str]
    """The header's fields, in lower case and without spaces in their names."""
    has_time_axis: bool
    """Whether the header declares the frames to be a list, as opposed to slices in space."""
    pixel_aspect: float


def is_sequence(header: bytes) -> bool:
    """Return whether `header`, a file's first bytes, starts a MetaImage or NRRD file."""
    return header.startswith(_NRRD_SIGNATURE) or bool(_METAIMAGE_SIGNATURE.match(header))


def read_sequence_file(path: Path) -> SequenceFile:
    """Read the MetaImage or NRRD file at `path`.

    Raises `InputError` if it is damaged, too large, or not a series of 2D images.
    """
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            is_nrrd = file.peek().startswith(_NRRD_SIGNATURE)
            sequence = _read_nrrd(path, file) if is_nrrd else _read_metaimage(path, file)
    except InputError:
        raise
    except Exception as error:  # Both libraries report a bad file by almost any exception.
        raise InputError(
            f"the MetaImage or NRRD file is truncated or damaged ({type(error).__name__})"
        ) from error
    shape = sequence.samples.shape
    if len(shape) < 3 or shape[3:] not in ((), (3,)):
        raise InputError(
            f"the sequence's shape must be (frames, height, width), in grey or RGB: got {shape};"
            " a series of 3D volumes is not a clip"
        )
    check_size(shape[2], shape[1])
    check_integer_samples(sequence.samples)
    return sequence


def _read_metaimage(path: Path, file: BinaryIO) -> SequenceFile:
    raw_fields = _scan_metaimage_header(file)
    data_name = raw_fields["elementdatafile"]
    is_local = data_name.upper() == "LOCAL"
    if not is_local and (file.read().strip() or data_name.upper() == "LIST" or "%" in data_name):
        raise InputError("ElementDataFile must be the header's last field, and name one file")
    if (
        int(raw_fields.get("headersize", 0)) not in (0, -1)
        or "headersizesperdatafile" in raw_fields
    ):
        raise InputError("a MetaImage's HeaderSize must be 0 or -1; save the file as .mha")
    is_compressed = raw_fields.get("compresseddata", "").upper() == "TRUE"
    _check_data(path, None if is_local else data_name, file.tell(), is_compressed=is_compressed)
    if int(raw_fields["ndims"]) != 3:
        raise InputError(f"a MetaImage's NDims must be 3: got {int(raw_fields['ndims'])}")
    samples, header = metaimageio.read(path.absolute())
    x_spacing, y_spacing, *_ = header.get("ElementSpacing", (1, 1))
    return SequenceFile(
        samples,
        raw_fields,
        has_time_axis=raw_fields.get("kinds", "").endswith(_NRRD_TIME_KINDS),
        pixel_aspect=_divide_spacings(x_spacing, y_spacing),
    )


def _scan_metaimage_header(file: BinaryIO) -> dict[str, str]:
    """Read the fields up to ElementDataFile, which metaimageio would follow to any path."""
    fields: dict[str, str] = {}
    while "elementdatafile" not in fields:
        if not (line := file.readline(_MAX_HEADER_BYTES)) or file.tell() > _MAX_HEADER_BYTES:
            raise InputError("the MetaImage header has no ElementDataFile: it is truncated")
        name, _, value = line.decode().partition("=")
        fields[name.strip().upper().lower()] = value.strip()  # metaimageio matches in upper case.
    return fields


def _read_nrrd(path: Path, file: BinaryIO) -> SequenceFile:
    header = nrrd.read_header(file)
    fields = {name.lower().replace(" ", ""): str(value) for name, value in header.items()}
    has_skip = any(header.get(name) for name in ("line skip", "lineskip", "byte skip", "byteskip"))
    if header["encoding"] not in _NRRD_ENCODINGS or has_skip:
        raise InputError("an NRRD's encoding must be raw or gzip, with no line or byte skip")
    data_name = header.get("datafile", header.get("data file"))
    _check_data(path, data_name, file.tell(), is_compressed=header["encoding"] != "raw")
    samples = nrrd.read_data(header, file, str(path), index_order="C")
    # Axes are listed fastest first. 3D Slicer's time axis may be first, and its depth has size 1.
    kinds = header.get("kinds", ["domain"] * samples.ndim)[::-1]
    time_axes = [axis for axis, kind in enumerate(kinds) if kind in _NRRD_TIME_KINDS]
    samples = np.moveaxis(samples, time_axes[0], 0) if time_axes else samples
    samples = samples.squeeze(tuple(a for a in range(1, samples.ndim) if samples.shape[a] == 1))
    if "space directions" in header:
        spacings = np.linalg.norm(header["space directions"], axis=1)
    else:
        spacings = np.asarray(header.get("spacings", []), float)
    x_spacing, y_spacing, *_ = np.append(spacings[np.isfinite(spacings)], [1, 1]).tolist()
    return SequenceFile(samples, fields, bool(time_axes), _divide_spacings(x_spacing, y_spacing))


def _check_data(path: Path, data_name: str | None, offset: int, *, is_compressed: bool) -> None:
    """Check the pixel data's location and size: in file `data_name`, or at `offset` in `path`."""
    if data_name is not None:
        # An uploaded header must not be able to read other files on the server.
        if Path(data_name).name != data_name or not path.with_name(data_name).is_file():
            raise InputError("the header's data file must be in the same directory as the header")
        path, offset = path.with_name(data_name), 0
    if path.stat().st_size > MAX_DATA_BYTES:
        raise InputError(f"the sequence is over {MAX_DATA_BYTES >> 20} MiB; export it in parts")
    if is_compressed:
        with path.open("rb") as file:
            file.seek(offset)
            zlib_or_gzip = zlib.MAX_WBITS | 32
            check_inflated_size(
                file, wbits=zlib_or_gzip, max_bytes=MAX_DATA_BYTES, description="sequence"
            )


def _divide_spacings(x_spacing: float, y_spacing: float) -> float:
    is_valid = 0 < x_spacing < np.inf and 0 < y_spacing < np.inf
    return round(float(x_spacing / y_spacing), 4) if is_valid else 1.0
