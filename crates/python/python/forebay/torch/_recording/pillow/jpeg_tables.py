"""Reading the tables in a JPEG's header, which takes half of the time of Pillow's own parser.

Pillow's parser calls a handler for each segment. The handler here also takes the tables that follow its own,
and leaves the image and the file as Pillow's handlers would. Anything irregular is left to those.
"""

from __future__ import annotations

import functools
import io
import operator
from collections.abc import Callable
from typing import Any

from PIL import JpegImagePlugin

from .. import hooks
from ..state import is_recording
from .files import is_on_disk

_QUANTIZATION = 0xFFDB
_HUFFMAN = 0xFFC4
_TABLE_SIZE = 65
"""Of a quantization table with 8 bits, with the byte that has its number."""
_LOOK_AHEAD = 512
"""Enough for the usual four Huffman tables."""
_FROM_ZIGZAG = operator.itemgetter(*JpegImagePlugin.zigzag_index)


@functools.lru_cache(maxsize=256)
def _in_rows(table: bytes) -> bytes:
    """Most files have one of a few standard tables."""
    return bytes(_FROM_ZIGZAG(table))


def _read_tables(ahead: bytes, marker: int, quantization: dict[int, list[int]]) -> int:
    """`ahead` starts behind `marker`. Gives the length of the whole and regular segments that were read."""
    done = start = 0
    while marker in (_HUFFMAN, _QUANTIZATION):
        length = ahead[start] << 8 | ahead[start + 1]
        end = start + length
        if length < 2 or end + 4 > len(ahead):
            break
        if marker == _QUANTIZATION:
            tables = ahead[start + 2 : end]
            if not tables or len(tables) % _TABLE_SIZE or max(tables[::_TABLE_SIZE]) > 15:
                break
            for at in range(0, len(tables), _TABLE_SIZE):
                quantization[tables[at]] = list(_in_rows(tables[at + 1 : at + _TABLE_SIZE]))
        done, start, marker = end, end + 2, ahead[end] << 8 | ahead[end + 1]
    return done


def _handle(pillows_handler: Callable[[Any, int], None], image: Any, marker: int) -> None:
    file = image.fp
    # Seeking back may be slow in any other kind of file.
    if is_recording() and (type(file) is io.BytesIO or is_on_disk(file)):
        ahead = file.read(_LOOK_AHEAD)
        done = _read_tables(ahead, marker, image.quantization) if len(ahead) > 1 else 0
        file.seek(done - len(ahead), io.SEEK_CUR)
        if done:
            return
    pillows_handler(image, marker)


def _with_handlers(markers: dict[int, Any]) -> dict[int, Any]:
    markers = dict(markers)
    for marker in _QUANTIZATION, _HUFFMAN:
        name, description, handler = markers[marker]
        if handler in (JpegImagePlugin.DQT, JpegImagePlugin.Skip):
            markers[marker] = name, description, functools.partial(_handle, handler)
    return markers


def install() -> None:
    hooks.replace(JpegImagePlugin, "MARKER", _with_handlers)
