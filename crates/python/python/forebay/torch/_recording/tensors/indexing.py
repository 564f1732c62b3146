"""Calls that give views, and those that write through them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .calls import Call, is_plain, require
from .expressions import Expression, Given
from .layouts import Layout, result_of
from .planes import planes_of
from .tensor import handles, named, new_tensor, recording_view, tensor_of, view_of
from .views import View


@functools.cache
def _addresses(dtype: Any) -> Any:
    """A tensor without memory, on which torch itself works out each view."""
    with torch.inference_mode(False):
        return torch.empty(2**48, dtype=dtype, device="meta")


def _probe(view: View) -> Any:
    shape, strides, dtype = view.layout
    return _addresses(dtype).as_strided(shape, strides, view.offset)


def _view_like(probe: Any, view: View) -> View:
    require(probe._base is _addresses(view.layout.dtype))
    return View(view.storage, Layout(tuple(probe.shape), probe.stride(), probe.dtype), probe.storage_offset())


def _indexed(view: View, index: Any) -> View:
    shape, strides, dtype = view.layout
    if type(index) is int and 0 <= index < shape[0]:  # The usual case in a collate_fn, made quick.
        return View(view.storage, Layout(shape[1:], strides[1:], dtype), view.offset + index * strides[0])
    for part in index if type(index) is tuple else (index,):
        require(
            part is None or part is Ellipsis or type(part) in (int, slice) or isinstance(part, np.integer)
        )
    return _view_like(_probe(view)[index], view)


def _is_everything(part: Any) -> bool:
    return part is Ellipsis or (type(part) is slice and part == slice(None))


def _chosen_channels(view: View, channels: list[Any]) -> Any:
    """Indexing with a list makes a copy."""
    _, height, width = view.layout.shape
    require(all(type(channel) is int for channel in channels))
    call, planes = Call.with_constants(operator.getitem, channels), planes_of(view.images())
    layout = result_of(call, (view.layout,), (len(channels), height, width))
    return new_tensor([planes[channel] for channel in channels], layout)


@handles(torch.Tensor.__getitem__)
def _getitem(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    view, index = view_of(args[0]), args[1]
    first, *rest = index if type(index) is tuple and index else (index,)
    if type(first) is list and len(rest) <= 2 and all(_is_everything(part) for part in rest):
        return _chosen_channels(view, first)
    return tensor_of(_indexed(view, index))


@handles(*named("unsqueeze squeeze view reshape flatten unflatten as_strided select narrow expand"))
@handles(*named("permute transpose unbind split chunk"))
def _view(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    view = view_of(args[0])
    probe = _probe(view)
    result = function(probe, *args[1:], **kwargs)
    if isinstance(result, tuple):
        return tuple(tensor_of(_view_like(part, view)) for part in result)
    return args[0] if result is probe else tensor_of(_view_like(result, view))


@handles(*named("detach"))
def _detach(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return tensor_of(view_of(args[0]))


@handles(torch.Tensor.requires_grad_)
def _requires_no_grad(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """torchvision's subclasses call it on every tensor that they wrap."""
    view_of(args[0])
    require(args[1] is False)
    return args[0]


def layout_of(tensor: Any) -> Layout:
    """Of a tensor that is recording or real."""
    view = recording_view(tensor)
    return view.layout if view else Layout(tuple(tensor.shape), tensor.stride(), tensor.dtype)


def images_of(value: Any, shape: tuple[int, ...], channels: int) -> list[Expression]:
    """The images of a tensor with `shape`, recording or real, as they are now."""
    if view := recording_view(value):
        require(view.layout.shape == shape and view.channels == channels)
        return view.images()
    require(value.shape == shape and is_plain(value))
    copies = value.as_subclass(torch.Tensor).reshape(-1, channels, *shape[-2:]).clone()
    return [Given(image, *shape[-2:]) for image in copies]


def _write(target: View, value: Any, write: Any) -> None:
    """`write(tensor, value)` converts and broadcasts a real value."""
    shape, _, dtype = target.layout
    if source := recording_view(value):
        require(source.layout.dtype is dtype)
        # torch refuses some copies within one storage, and the order of its writes decides others.
        if source.storage is target.storage and not set(source.indices).isdisjoint(target.indices):
            require(source.layout == target.layout and source.offset == target.offset)
            return
        target.assign(images_of(value, shape, target.channels))
        return
    require(isinstance(value, (int, float)) or (isinstance(value, torch.Tensor) and is_plain(value)))
    is_one_color = all(size == 1 for size in getattr(value, "shape", ())[-2:])
    values = torch.empty((*shape[:-2], 1, 1) if is_one_color else shape, dtype=dtype, device="cpu")
    write(values, value)
    images = values.view(-1, target.channels, *values.shape[-2:])
    target.assign([Given(image, *shape[-2:]) for image in images])


@handles(torch.Tensor.__setitem__)
def _setitem(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    tensor, index, value = args
    _write(_indexed(view_of(tensor), index), value, lambda to, value: operator.setitem(to, ..., value))


@handles(torch.Tensor.copy_, torch.Tensor.fill_)
def _overwrite(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    tensor, value = args
    require(not kwargs and (function is torch.Tensor.copy_ or isinstance(value, (int, float))))
    _write(view_of(tensor), value, function)
    return tensor
