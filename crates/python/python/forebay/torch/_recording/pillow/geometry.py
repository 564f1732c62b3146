"""A core's geometric methods as ops. Each function raises one of `REFUSALS` if no op is equal."""

from __future__ import annotations

import array
from functools import partial
from operator import index, methodcaller
from typing import Any

import numpy as np
from PIL import Image

from ..recipe import Core, Op, Recipe, image_with
from . import installed
from .arguments import MAX_SIDE, color_levels, fits, real_number, require

NEAREST = 0
_FILTERS = {member.value: member.name.lower() for member in Image.Resampling}
_WARP_FILTERS = (Image.NEAREST, Image.BILINEAR, Image.BICUBIC)
_COEFFICIENT_COUNTS = {Image.AFFINE: 6, Image.PERSPECTIVE: 8}

_MIRROR: Op = {"flip": "horizontal"}
_FLIP: Op = {"flip": "vertical"}
_TRANSPOSITIONS: dict[int, tuple[Op, ...]] = {
    Image.FLIP_LEFT_RIGHT: (_MIRROR,),
    Image.FLIP_TOP_BOTTOM: (_FLIP,),
    Image.ROTATE_180: (_MIRROR, _FLIP),
    Image.ROTATE_90: ("transpose", _FLIP),
    Image.ROTATE_270: ("transpose", _MIRROR),
    Image.TRANSPOSE: ("transpose",),
    Image.TRANSVERSE: ("transpose", _MIRROR, _FLIP),
}

# Beyond this, Pillow's nearest affine transform leaves fixed-point arithmetic.
_MAX_FIXED_POINT = 32767


def crop_op(left: int, top: int, width: int, height: int, **options: Any) -> Op:
    require(fits(width, height) and abs(left) <= MAX_SIDE and abs(top) <= MAX_SIDE)
    return {"crop": {"corner": [top, left], "size": [height, width], **options}}


def crop(recipe: Recipe, box: Any) -> Recipe:
    left, top, right, bottom = box = tuple(map(index, box))
    width, height = right - left, bottom - top
    call = methodcaller("crop", box)
    # Outside the image, Pillow has zeros, in the alpha channel too.
    options = {"border": {"constant": [0, 0, 0, 0]}} if recipe.channels == 4 else {}
    return recipe.then(crop_op(left, top, width, height, **options), call=call, size=(height, width))


def transpose(recipe: Recipe, method: Any) -> Recipe:
    ops = _TRANSPOSITIONS.get(method := index(method), ())
    require(ops)
    size = (recipe.width, recipe.height) if "transpose" in ops else None
    return recipe.then(*ops, call=methodcaller("transpose", method), size=size)


def resize(recipe: Recipe, size: Any, filter: Any, box: Any) -> Recipe:
    require(type(size) is tuple and type(box) in (tuple, list))
    width, height = map(index, size)
    require(fits(width, height) and (filter := index(filter)) in _FILTERS)
    arguments = {"size": [height, width], "filter": _FILTERS[filter]}
    left, top, right, bottom = whole = (0, 0, recipe.width, recipe.height)
    if box != whole:
        left, top, right, bottom = arguments["region"] = array.array("f", box).tolist()
        require(0 <= left < right <= recipe.width and 0 <= top < bottom <= recipe.height)
    if (right - left, bottom - top) == (width, height) and left % 1 == top % 1 == 0:
        return crop(recipe, map(int, (left, top, right, bottom)))
    if installed.ALWAYS_RESIZES_COLUMNS_FIRST:
        arguments["rows_first"] = False
    call = methodcaller("resize", (width, height), filter, (left, top, right, bottom))
    return recipe.then({"resize": arguments}, call=call, size=(height, width))


def reduce(recipe: Recipe, factors: Any, box: Any) -> Recipe:
    require(type(box) in (tuple, list))
    across, down = map(index, factors)
    left, top, right, bottom = box = tuple(map(index, box))
    require(0 <= left < right <= recipe.width and 0 <= top < bottom <= recipe.height)
    require(0 < across <= 256 and 0 < down <= 256 and across * down > 1)
    width, height = right - left, bottom - top
    return recipe.then(
        crop_op(left, top, width, height),
        {"reduce": [down, across]},
        call=methodcaller("reduce", (across, down), box),
        size=(-(-height // down), -(-width // across)),
    )


def warp(
    recipe: Recipe, mode: str, size: tuple[int, int], method: Any, data: Any, filter: Any, color: Any
) -> Recipe:
    """`color` is what `Image.transform` takes as `fillcolor`."""
    require(isinstance(data, (tuple, list, np.ndarray)) and installed.rounds_as_forebay("warp"))
    method, filter, coefficients = index(method), index(filter), list(map(real_number, data))
    require(filter in _WARP_FILTERS and len(coefficients) == _COEFFICIENT_COUNTS.get(method))
    width, height = size
    a, b, c, d, e, f, *horizon = coefficients
    for x, y in (0, 0), (width, 0), (0, height), (width, height):
        if horizon:
            # Where the horizon crosses the image, Pillow divides by zero.
            require(horizon[0] * x + horizon[1] * y + 1 > 1e-6)
        else:
            require(abs(a * x + b * y + c) < _MAX_FIXED_POINT > abs(d * x + e * y + f))
    arguments = {
        "coefficients": coefficients,
        "size": [height, width],
        "filter": _FILTERS[filter],
        "fill": [0, 0, 0, 0] if color is None else color_levels(mode, color),
    }
    call = partial(_warped, size, method, coefficients, filter, color)
    return recipe.then({"warp": arguments}, call=call, size=(height, width))


def _warped(
    size: tuple[int, int], method: int, data: list[float], filter: int, color: Any, core: Core
) -> Core:
    return image_with(core).transform(size, method, data, filter, fillcolor=color).im
