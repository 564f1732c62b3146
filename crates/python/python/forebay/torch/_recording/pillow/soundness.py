"""Telling, without decoding, that a file is of a common kind and looks whole.

Any other file goes to Pillow at once, so that an error is raised where the dataset expects it.
"""

from __future__ import annotations

import functools
import struct
import zlib

import numpy as np
from PIL import Image

_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAME = b"\xc0\xc1", 0xC2
_TABLES = b"\xc4\xdb\xdd"
"""The markers of Huffman codes, quantization tables and the restart interval."""
_METADATA = bytes([*range(0xE0, 0xF0), 0xFE])
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, 0xD9
_WITHIN_SCAN = bytes([0x00, *range(0xD0, 0xD8), 0xFF])
"""What may follow 0xFF in a scan: stuffing, a restart marker or a fill byte."""
_COLOR_SAMPLINGS = (b"\x11\x11\x11", b"\x21\x11\x11", b"\x12\x11\x11", b"\x22\x11\x11")

_SEGMENT = struct.Struct(">BBH")
_FRAME_SIZE = struct.Struct(">5xHH")
_CHUNK = struct.Struct(">I4s")


def jpeg_size(file: bytes) -> tuple[int, int] | None:
    """The width and height, if the file has only the usual markers, and libjpeg takes all its tables."""
    at, frame, segments = 2, b"", []
    while True:
        if at + _SEGMENT.size > len(file):
            return None
        prefix, marker, length = _SEGMENT.unpack_from(file, at)
        if prefix != 0xFF or length < 2:
            return None
        start, at = at, at + 2 + length
        if marker in _METADATA:
            continue
        if not frame and (marker in _SEQUENTIAL_FRAMES or marker == _PROGRESSIVE_FRAME):
            frame = file[start:at]
        elif marker in _TABLES or marker == _START_OF_SCAN:
            segments.append(file[start:at])
        else:
            return None
        if marker == _START_OF_SCAN:
            break
    is_gray = len(frame) == 13
    if not (is_gray or frame[11::3] in _COLOR_SAMPLINGS):
        return None
    later = _segments_between_scans(file, at)
    if later is None or (later and frame[1] != _PROGRESSIVE_FRAME):
        return None
    height, width = _FRAME_SIZE.unpack_from(frame)
    one_pixel = b"".join((b"\xff\xd8", frame[:5], b"\0\1\0\1", frame[9:], *segments, *later, b"\xff\xd9"))
    return (width, height) if _is_taken_by_libjpeg(one_pixel, "L" if is_gray else "RGB") else None


def _segments_between_scans(file: bytes, first_scan: int) -> list[bytes] | None:
    """None if there is a stray marker, as damage leaves them, or no end marker."""
    data = np.frombuffer(file, np.uint8)[first_scan:]
    (places,) = (data[:-1] == 0xFF).nonzero()
    markers = data[1:].take(places).tobytes()
    segments: list[bytes] = []
    place = -1
    for marker in markers.translate(None, _WITHIN_SCAN):
        if marker == _END_OF_IMAGE:
            return segments
        if marker != _START_OF_SCAN and marker not in _TABLES:
            break
        place = markers.index(marker, place + 1)
        start = first_scan + int(places[place])
        segments.append(file[start : start + 2 + int.from_bytes(file[start + 2 : start + 4], "big")])
    return None


@functools.lru_cache(64)
def _is_taken_by_libjpeg(file: bytes, mode: str) -> bool:
    """For a file of one pixel and no data, which libjpeg overlooks. Files of one camera share their tables."""
    decoder = Image.core.jpeg_decoder(mode, mode, "")
    decoder.setimage(Image.core.new(mode, (1, 1)), (0, 0, 1, 1))
    try:
        return bool(decoder.decode(file) == (-1, 0))
    finally:
        decoder.cleanup()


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
