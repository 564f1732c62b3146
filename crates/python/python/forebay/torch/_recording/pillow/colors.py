"""A core's methods that keep its size, as ops. Each function raises one of `REFUSALS` if no op is equal."""

from __future__ import annotations

from functools import partial
from operator import index, methodcaller
from typing import Any

from PIL import Image

from ..recipe import Core, Op, Recipe, Source
from . import installed
from .arguments import CHANNELS, MAX_SIDE, color_levels, real_number, require

MODES = ("L", "RGB", "RGBA")

_MAX_BLUR_RADIUS = 500

# Forebay decodes a gray file as RGB, and this op then gives the file's own channel.
_AS_STORED: Op = {"convert": "L"}


def decoded(source: Source, mode: str, size: tuple[int, int]) -> Recipe:
    """The recipe of a file whose own mode is `mode`."""
    width, height = size
    return Recipe(source, (_AS_STORED,) if mode == "L" else (), (), height, width, CHANNELS[mode])


def convert(recipe: Recipe, mode: str) -> Recipe:
    require(mode in MODES)
    call = methodcaller("convert", mode)
    if mode == "RGB" and len(recipe.ops) == 1 and recipe.ops[0] is _AS_STORED:
        return recipe._replace(ops=()).then(call=call, channels=3)
    return recipe.then({"convert": mode}, call=call, channels=CHANNELS[mode])


def point(recipe: Recipe, table: Any) -> Recipe:
    require(type(table) is list and len(table) == 256 * recipe.channels)
    try:
        levels = bytes(table)
    except ValueError:
        require(min(table) >= -(2**31) and max(table) < 2**31)
        levels = bytes([min(max(level, 0), 255) for level in table])
    return recipe.then({"lookup": levels.hex()}, call=methodcaller("point", levels, None))


def kernel(recipe: Recipe, size: Any, scale: Any, offset: Any, weights: Any) -> Recipe:
    require(type(size) in (tuple, list) and type(weights) in (tuple, list))
    size, scale, offset = tuple(map(index, size)), real_number(scale), real_number(offset)
    weights = list(map(real_number, weights))
    require(
        size in ((3, 3), (5, 5)) and len(weights) == size[0] ** 2 and installed.rounds_as_forebay("kernel")
    )
    # Sums that overflow an integer are undefined in C.
    require(abs(scale) > 1e-6 and sum(map(abs, weights)) < 2**16 * abs(scale))
    op = {"kernel": {"weights": weights, "scale": scale, "offset": offset}}
    return recipe.then(op, call=methodcaller("filter", size, scale, offset, weights))


def blur(recipe: Recipe, method: str, radius: Any) -> Recipe:
    """`method` is "box_blur" or "gaussian_blur", which names both the core's method and the op."""
    is_pair = type(radius) in (tuple, list)
    across, down = map(real_number, radius if is_pair else (radius, radius))
    require(0 <= across <= _MAX_BLUR_RADIUS and 0 <= down <= _MAX_BLUR_RADIUS)
    require(installed.rounds_as_forebay("blur"))
    call = methodcaller(method, (across, down) if is_pair else across)
    # Pillow 10.0 takes only one radius, and later versions only a pair.
    call(Image.core.new("L", (1, 1)))
    return recipe.then({method: [down, across]}, call=call)


def erase(recipe: Recipe, mode: str, color: Any, box: Any) -> Recipe:
    require(type(box) in (tuple, list))
    left, top, right, bottom = box = tuple(map(index, box))
    require(max(map(abs, box)) <= MAX_SIDE)
    levels = color_levels(mode, color)
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, recipe.width), min(bottom, recipe.height)
    if left >= right or top >= bottom:
        return recipe
    arguments = {"corner": [top, left], "size": [bottom - top, right - left], "color": levels}
    return recipe.then({"erase": arguments}, call=partial(_erased, color, box))


def _erased(color: Any, box: tuple[int, ...], core: Core) -> Core:
    core = core.copy()
    core.paste(color, box)
    return core
