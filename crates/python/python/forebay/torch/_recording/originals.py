"""Telling whether a library's function is the one that a quicker version stands for."""

from __future__ import annotations

import functools
import linecache
import sys
import zlib
from types import CodeType, FunctionType


def find(module: str, name: str) -> FunctionType | None:
    """None if the module has not been imported, or someone has put another function in the place.

    `name` may have a class before a dot.
    """
    owner = sys.modules.get(module)
    found: object = owner
    for part in name.split("."):
        found = getattr(found, part, None)
    return found if type(found) is FunctionType and found.__globals__ is vars(owner) else None


@functools.cache
def checksum(code: CodeType) -> int:
    """Of the source of a function's statements. Its signature and its docstring are left out."""
    numbers = [number for _, _, number in code.co_lines() if number and number > code.co_firstlineno]
    lines = linecache.getlines(code.co_filename)[min(numbers, default=1) - 1 : max(numbers, default=0)]
    return zlib.crc32("".join(lines).encode())
