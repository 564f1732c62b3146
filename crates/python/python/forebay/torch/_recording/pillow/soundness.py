"""Telling, without decoding, that a file is of a common kind and looks whole.

Any other file goes to Pillow at once, so that an error is raised where the dataset expects it.
"""

from __future__ import annotations

import struct
import zlib

import numpy as np

_JPEG_FRAMES = b"\xc0\xc1\xc2"
"""The markers of baseline, extended and progressive frames with Huffman codes."""
_JPEG_TABLES = b"\xc4\xdb\xdd"
_JPEG_METADATA = bytes([*range(0xE0, 0xF0), 0xFE])
_START_OF_SCAN, _END_OF_IMAGE = b"\xda", b"\xd9"
_WITHIN_SCAN = bytes([0x00, *range(0xD0, 0xD8), 0xFF])
"""What may follow 0xFF in a scan: stuffing, a restart marker or a fill byte."""
_COLOR_SAMPLINGS = (b"\x11\x11\x11", b"\x21\x11\x11", b"\x12\x11\x11", b"\x22\x11\x11")

_SEGMENT = struct.Struct(">BBH")
_CHUNK = struct.Struct(">I4s")


def jpeg_size(file: bytes) -> tuple[int, int] | None:
    """The width and height, if the file has only the usual markers from its start to its end marker."""
    at, frame = 2, b""
    while True:
        if at + _SEGMENT.size > len(file):
            return None
        prefix, marker, length = _SEGMENT.unpack_from(file, at)
        if prefix != 0xFF or length < 2:
            return None
        start, at = at + _SEGMENT.size, at + 2 + length
        if marker in _JPEG_TABLES or marker in _JPEG_METADATA:
            continue
        if marker in _JPEG_FRAMES and not frame:
            frame, is_progressive = file[start:at], marker == _JPEG_FRAMES[2]
        elif marker in _START_OF_SCAN and (len(frame) == 9 or frame[7::3] in _COLOR_SAMPLINGS):
            break
        else:
            return None
    scans = np.frombuffer(file, np.uint8)[at:]
    markers = scans[1:][scans[:-1] == 0xFF].tobytes().translate(None, _WITHIN_SCAN)
    if is_progressive:
        markers = markers.lstrip(_JPEG_TABLES + _START_OF_SCAN)
    height, width = struct.unpack_from(">HH", frame, 1)
    return (width, height) if markers.startswith(_END_OF_IMAGE) else None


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
