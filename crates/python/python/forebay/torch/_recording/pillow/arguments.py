"""Reading the arguments of a core's methods as Pillow's C code reads them.

Whatever raises one of `REFUSALS` here goes to the real core, which does the work or raises its error.
"""

from __future__ import annotations

import math
from typing import Any

from PIL import Image

REFUSALS = (TypeError, ValueError, OverflowError)

CHANNELS = {"L": 1, "P": 1, "RGB": 3, "RGBA": 4, "RGBa": 4}

MAX_SIDE = 2**16
_MAX_PIXELS = 2**28


def require(condition: object) -> None:
    if not condition:
        raise ValueError("this call cannot be recorded")


def fits(width: int, height: int) -> bool:
    """Whether a program can have an image of this size."""
    return 0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= _MAX_PIXELS


def real_number(value: Any) -> float:
    """Refuses text, which `float` would parse, and numbers that would overflow Pillow's arithmetic."""
    require(math.fabs(value) < 2**24)
    return float(value)


def color_levels(mode: str, color: Any) -> list[int]:
    """The four levels that an op takes for one of the many ways in which Pillow takes a color."""
    pixel = Image.core.fill(mode, (1, 1), color).getpixel((0, 0))
    return [pixel, pixel, pixel, 255] if isinstance(pixel, int) else [*pixel, 255][:4]
