"""Whether a video container was finalised, which FFmpeg does not report."""

import io
import struct
from pathlib import Path
from typing import NamedTuple

_RIFF_CHUNK_HEADER = struct.Struct("<4sI")
_RIFF_HEADER_BYTES = 12
_MP4_BOX_HEADER = struct.Struct(">I4s")
_MAX_CHUNK_COUNT = 10_000


class Mp4Fragments(NamedTuple):
    is_fragmented: bool
    cut_box_offset: int | None
    """The byte offset of a fragment header that the file ends inside, which FFmpeg rejects."""


def is_finalised_avi(path: Path) -> bool:
    """Return whether the AVI at `path` has the index that follows its frames, and no cut chunk."""
    with path.open("rb") as file:
        file_size, offset, has_index = file.seek(0, io.SEEK_END), _RIFF_HEADER_BYTES, False
        for _ in range(_MAX_CHUNK_COUNT):
            if offset + _RIFF_CHUNK_HEADER.size > file_size:
                break
            file.seek(offset)
            name, length = _RIFF_CHUNK_HEADER.unpack(file.read(_RIFF_CHUNK_HEADER.size))
            has_index = has_index or name == b"idx1"
            offset += _RIFF_CHUNK_HEADER.size + length + length % 2
    return has_index and offset <= file_size


def scan_mp4_fragments(path: Path) -> Mp4Fragments:
    """Scan the top-level boxes of the file at `path`. Other containers have no fragments."""
    is_fragmented, offset, file_size = False, 0, path.stat().st_size
    with path.open("rb") as file:
        while len(header := file.read(_MP4_BOX_HEADER.size)) == _MP4_BOX_HEADER.size:
            length, name = _MP4_BOX_HEADER.unpack(header)
            if length < _MP4_BOX_HEADER.size or not name.isalnum():
                break  # Unbounded, over 4 GiB, or not a box.
            is_fragmented |= name == b"moof"
            if is_fragmented and name != b"mdat" and offset + length > file_size:
                return Mp4Fragments(is_fragmented, offset)
            offset = file.seek(offset + length)
    return Mp4Fragments(is_fragmented, None)
