"""A size limit for libraries that decompress a whole file in memory."""

import zlib
from typing import BinaryIO

from sonoskill.errors import InputError


def check_inflated_size(file: BinaryIO, *, wbits: int, max_bytes: int, description: str) -> None:
    """Raise `InputError` if the stream at `file`'s position inflates to over `max_bytes`.

    `wbits` is zlib's selector of the stream format. `description` names the file in the message.
    """
    decompressor, byte_count = zlib.decompressobj(wbits), 0
    while not decompressor.eof and (block := file.read(2**14)):
        byte_count += len(decompressor.decompress(block))
        if byte_count > max_bytes:
            raise InputError(
                f"the {description} inflates to over the limit of {max_bytes >> 20} MiB;"
                " export it in parts, or as a video"
            )
