"""Calls that move or mix the pixels of each image: flipping, padding and resizing."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .calls import Call, Unrecordable, require
from .expressions import Decoded, Expression, Given, Patched
from .layouts import result_of
from .planes import planes_of
from .tensor import handles, named, new_tensor, view_of

_BORDERS = {"replicate": "edge", "reflect": "reflect"}
_NEAREST = {"nearest": "torch", "nearest-exact": "torch_nearest_exact"}
_ANTIALIASED = ("bilinear", "bicubic", "lanczos")


def decoded(image: Expression) -> Decoded:
    if not isinstance(image, Decoded):
        raise Unrecordable
    return image


@handles(*named("flip"))
def _flip(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    view = view_of(args[0])
    shape = view.layout.shape
    layout = result_of(Call.of(function, args, kwargs, args[0]), (view.layout,), shape)
    dims = [*args[1:], *kwargs.values()]
    images = view.images()
    for dim in dims[0] if isinstance(dims[0], (list, tuple)) else dims:
        from_end = dim % len(shape) - len(shape)
        if from_end >= -2:
            images = [image.flipped(from_end) for image in images]
        else:
            planes = planes_of(images)
            order = np.flip(np.arange(len(planes)).reshape(shape[:-2]), from_end + 2)
            images = [planes[at] for at in order.flat]
    return new_tensor(images, layout)


@handles(torch.Tensor.repeat)
def _gray_to_rgb(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    view = view_of(args[0])
    shape = view.layout.shape
    repeats = list(args[1] if len(args) == 2 else args[1:])
    require(shape[-3] == 1 and repeats == [*[1] * (len(shape) - 3), 3, 1, 1])
    call = Call.of(function, args, kwargs, args[0])
    layout = result_of(call, (view.layout,), (*shape[:-3], 3, *shape[-2:]))
    return new_tensor([decoded(image).as_three_channels() for image in view.images()], layout)


def _padded(image: Expression, sides: list[int], mode: str, value: Any) -> Expression:
    left, right, top, bottom = sides
    size = top + image.height + bottom, left + image.width + right
    if mode == "constant":
        color = torch.empty((image.channels, 1, 1), dtype=image.dtype, device="cpu").fill_(value or 0)
        # A table may have no level that gives the color.
        if not isinstance(image, Decoded) or image.table.calls:
            return Patched(Given(color, *size), image, top, left)
        border: Any = {"constant": [int(color[0])] * 4}
    else:
        require(mode != "reflect" or (max(top, bottom) < image.height and max(left, right) < image.width))
        border = _BORDERS[mode]
    op = {"crop": {"corner": [-top, -left], "size": size, "border": border}}
    return decoded(image).then(op, functools.partial(functional.pad, pad=sides, mode=mode, value=value), size)


@handles(functional.pad)
def _pad(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    tensor, sides = args
    view, sides = view_of(tensor), [operator.index(side) for side in sides]
    require(len(sides) == 4 and min(sides) >= 0)
    images = [_padded(image, sides, **kwargs) for image in view.images()]
    shape = *view.layout.shape[:-2], images[0].height, images[0].width
    call = Call.with_constants(function, [min(side, 1) for side in sides], **kwargs)
    return new_tensor(images, result_of(call, (view.layout,), shape))


def _interpolated(pixels: Any, **options: Any) -> Any:
    return functional.interpolate(pixels.unsqueeze(0), **options)[0]


@handles(functional.interpolate)
def _interpolate(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    (tensor,) = args
    view, mode = view_of(tensor), kwargs["mode"]
    height, width = size = tuple(map(operator.index, kwargs["size"]))
    require(min(size) > 1 and size != view.layout.shape[-2:] and not kwargs["align_corners"])
    images = [decoded(image) for image in view.images()]
    if mode in _NEAREST:
        # For float64, torch computes positions with more digits.
        require(view.layout.dtype in (torch.uint8, torch.float32))
        op = {"resize": {"size": size, "filter": "nearest", "like": _NEAREST[mode]}}
    else:
        require(
            mode in _ANTIALIASED and kwargs["antialias"] and not any(image.has_indices for image in images)
        )
        images = [image.as_levels() for image in images]
        op = {"resize": {"size": size, "filter": mode, "like": "torch"}}
    call = Call.with_constants(function, **{**kwargs, "size": (9, 11)})
    layout = result_of(call, (view.layout,), (*view.layout.shape[:-2], height, width))
    tensor_op = functools.partial(_interpolated, **{**kwargs, "size": size})
    return new_tensor([image.then(op, tensor_op, (height, width)) for image in images], layout)
