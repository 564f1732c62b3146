"""Telling, without decoding, that a file is of a common kind and looks whole.

Any other file goes to Pillow at once, so that an error is raised where the dataset expects it.
"""

from __future__ import annotations

import struct
import zlib

from .... import _native

_CHUNK = struct.Struct(">I4s")


def jpeg_size(file: bytes) -> tuple[int, int] | None:
    """The width and height, if the file has only the usual markers, and libjpeg takes all its tables."""
    size = _native.regular_jpeg_size(file)
    return size and (size[1], size[0])


def png_size(file: bytes) -> tuple[int, int] | None:
    """The width and height, if the file is not animated and each chunk has the right checksum."""
    view, at = memoryview(file), 8
    while at + _CHUNK.size <= len(file):
        length, kind = _CHUNK.unpack_from(file, at)
        end = at + _CHUNK.size + length
        if kind in (b"acTL", b"fcTL") or file[end : end + 4] != zlib.crc32(view[at + 4 : end]).to_bytes(
            4, "big"
        ):
            return None
        if kind == b"IEND":
            width, height = struct.unpack_from(">II", file, 16)
            return width, height
        at = end + 4
    return None
