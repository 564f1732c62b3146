"""Pointwise calls: with constants they become a table, and the sum of two images is a blend.

Only those are listed whose result for a value is the same wherever in a tensor the value lies. That is not
so for `pow` or `exp`, or with an `alpha`, where torch's vector loops and their scalar tails may round apart.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .calls import ROUND, Call, Unrecordable, cast, require
from .expressions import Blend, Expression, Given
from .indexing import images_of, layout_of
from .layouts import Layout, result_of
from .planes import mapped_as_colors
from .tensor import RecordingTensor, handles, named, new_tensor, recording_view, view_of
from .views import View


def _deliver(tensor: Any, view: View, images: list[Expression], layout: Layout | None) -> Any:
    """Without a layout, the call works in place."""
    if layout is not None:
        return new_tensor(images, layout)
    view.assign(images)
    return tensor


def pointwise(tensor: Any, call: Call) -> Any:
    view = view_of(tensor)
    layout = result_of(call, (view.layout,), view.layout.shape)
    try:
        images = [image.mapped(call) for image in view.images()]
    except (Unrecordable, RuntimeError):
        require(view.channels == 1 and view.layout.shape[-3] == 3)
        images = mapped_as_colors(view.images(), call)
    return _deliver(tensor, view, images, layout)


@handles(*named("sub sub_ subtract __sub__ __isub__ __rsub__ neg neg_ __neg__ abs abs_ __abs__ floor floor_"))
@handles(*named("div div_ divide true_divide true_divide_ __truediv__ __itruediv__"))
@handles(*named("eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__"))
@handles(*named("bitwise_not bitwise_not_ __invert__ bitwise_and bitwise_and_ __and__ __iand__"))
def _with_constant(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    require(len(args) <= 2 and not kwargs)
    tensor = args[0] if isinstance(args[0], RecordingTensor) else args[1]
    # A constant that comes first must not be the one that is changed in place.
    require(tensor is args[0] or not function.__name__.endswith("_"))
    return pointwise(tensor, Call.of(function, args, kwargs, tensor))


@handles(*named("clamp clamp_ clip clip_ clamp_min clamp_min_ clamp_max clamp_max_"))
def _clamp(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    require("out" not in kwargs)
    return pointwise(args[0], Call.of(function, args, kwargs, args[0]))


@handles(*named("round round_"))
def _round(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    (tensor,) = args
    if kwargs:
        require(kwargs.keys() == {"out"} and kwargs["out"] is tensor)
        function = torch.Tensor.round_
    view = view_of(tensor)
    layout = result_of(Call.with_constants(function), (view.layout,), view.layout.shape)
    return _deliver(tensor, view, [image.mapped(ROUND) for image in view.images()], layout)


@handles(*named("to type float double half bfloat16 byte short int long bool cpu clone contiguous"))
def _convert(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    view = view_of(args[0])
    layout = result_of(Call.of(function, args, kwargs, args[0]), (view.layout,), view.layout.shape)
    if layout is None:
        return args[0]
    if layout.dtype is view.layout.dtype:
        return new_tensor(view.images(), layout)
    call = cast(layout.dtype)
    return new_tensor([image.mapped(call) for image in view.images()], layout)


@handles(*named("mul mul_ multiply __mul__ __imul__ __rmul__"))
def _multiply(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    tensor, factor = args
    view = recording_view(tensor)
    if not (view and view.layout.dtype is torch.float32 and isinstance(factor, (float, np.floating))):
        return _with_constant(function, args, kwargs)
    require(not kwargs)
    call = Call.of(function, args, kwargs, tensor)
    layout = result_of(call, (view.layout,), view.layout.shape)
    products = []
    for image in view.images():
        # If Mixup goes on to add two products, each image is made once, and multiplied on the device.
        products.append(product := image.mapped(call))
        product.factors = image, float(factor)
    return _deliver(tensor, view, products, layout)


def _sum(first: Expression, second: Expression) -> Expression:
    if isinstance(first, Given) and not first.dtype.is_floating_point and first.is_zero:
        return second  # timm collates by adding each sample to zeros.
    return Blend.sum_of(first, second)


@handles(*named("add add_ __add__ __iadd__ __radd__"))
def _add(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if not all(isinstance(term, torch.Tensor) for term in args) or args[0].shape != args[1].shape:
        return _with_constant(function, args, kwargs)
    require(not kwargs)
    first, second = args
    first_view, second_view = map(recording_view, args)
    view = first_view or view_of(second)
    require(first.dtype is second.dtype)
    require(not (first_view and second_view and first_view.storage is second_view.storage))
    shape = view.layout.shape
    layouts = tuple(layout_of(term) for term in args)
    layout = result_of(function, layouts, shape)
    require(layout or first_view)
    terms = [images_of(term, shape, view.channels) for term in args]
    return _deliver(first, view, list(map(_sum, *terms)), layout)
