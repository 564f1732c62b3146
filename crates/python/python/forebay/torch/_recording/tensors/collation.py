"""Calls that put images together into a batch."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..state import is_recording
from . import conversion
from .calls import Call, Unrecordable, require
from .diversions import diverts
from .expressions import Expression, Given
from .indexing import images_of, layout_of
from .layouts import Layout, result_of
from .planes import planes_of
from .tables import DTYPES
from .tensor import handles, named, new_tensor, recording_view, view_of
from .views import View


def _has_batch_axis(view: View) -> bool:
    return len(view.layout.shape) > (3 if view.channels > 1 else 2)


@functools.cache
def _taking_a_list(function: Any, dim: int) -> Callable[..., Any]:
    return lambda *tensors: function(tensors, dim)


def _joined_planes(function: Any, tensors: Sequence[Any], dim: int) -> list[Expression]:
    """For a join that parts an image's channels, or puts those of several images together."""
    planes: list[Expression] = []
    places = []
    for tensor in tensors:
        view = recording_view(tensor)
        own = planes_of(view.images()) if view else images_of(tensor, tuple(tensor.shape), 1)
        places.append(np.arange(len(planes), len(planes) + len(own)).reshape(tensor.shape[:-2]))
        planes += own
    join = np.stack if function is torch.stack else np.concatenate
    return [planes[at] for at in join(places, dim).flat]


@handles(torch.stack, torch.cat, torch.concat)
def _join(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Real tensors among them join as they are."""
    tensors, *rest = args
    require(kwargs.keys() <= {"dim", "out"} and kwargs.get("out") is None)
    view = next(filter(None, map(recording_view, tensors)))
    shape, _, dtype = view.layout
    rank = len(shape) + (function is torch.stack)
    dim = range(rank)[rest[0] if rest else kwargs.get("dim", 0)]
    layouts = [layout_of(tensor) for tensor in tensors]
    distinct = tuple(dict.fromkeys(layouts))
    require(dim < rank - 2 and all(layout.dtype is dtype for layout in distinct))
    if function is torch.stack:
        require(all(layout.shape == shape for layout in distinct))
        shape = *shape[:dim], len(tensors), *shape[dim:]
    else:
        before, after = shape[:dim], shape[dim + 1 :]
        require(all((own.shape[:dim], own.shape[dim + 1 :]) == (before, after) for own in distinct))
        shape = *before, sum(layout.shape[dim] for layout in layouts), *after
    operands = distinct * min(len(tensors), 2) if len(distinct) == 1 else distinct
    layout, channels = result_of(_taking_a_list(function, dim), operands, shape), view.channels
    if dim == 0 and (function is torch.stack or _has_batch_axis(view)):
        with contextlib.suppress(Unrecordable):
            pairs = zip(tensors, layouts, strict=True)
            return new_tensor(
                [image for tensor, own in pairs for image in images_of(tensor, own.shape, channels)], layout
            )
    return new_tensor(_joined_planes(function, tensors, dim), layout)


@handles(*named("roll"))
def _roll(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """torchvision's MixUp and CutMix pair each sample with its neighbor."""
    tensor, shift, dim = args
    view = view_of(tensor)
    require(dim == 0 and _has_batch_axis(view))
    shape, images = view.layout.shape, view.images()
    layout = result_of(Call.of(function, args, kwargs, tensor), (view.layout,), shape)
    split = -operator.index(shift) % shape[0] * (len(images) // shape[0])
    return new_tensor(images[split:] + images[:split], layout)


def _filled(shape: Sequence[int], make: Callable[[tuple[int, ...]], Any]) -> Any:
    """A batch of one value, for images to be copied into. `make` gives a real tensor of any shape."""
    count, channels, height, width = shape = tuple(map(operator.index, shape))
    require(count > 0 and channels in (1, 3, 4))
    color = make((channels, 1, 1))
    require(color.is_cpu and color.layout is torch.strided and color.dtype in DTYPES)
    images: list[Expression] = [Given(color, height, width)] * count
    strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(4))
    return new_tensor(images, Layout(shape, strides, color.dtype))


@handles(torch.Tensor.new_zeros, torch.Tensor.new_full)
def _new_filled(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """These take only the dtype from the tensor."""
    like = torch.empty(0, dtype=view_of(args[0]).layout.dtype, device="cpu")
    with contextlib.suppress(Exception):
        require(not kwargs)
        return _filled(args[1], lambda shape: function(like, shape, *args[2:]))
    return function(like, *args[1:], **kwargs)


class _RecordingZeros(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.zeros and kwargs.keys() <= {"dtype", "device"}:
            with contextlib.suppress(Exception):
                return _filled(args[0] if len(args) == 1 else args, lambda shape: function(shape, **kwargs))
        return function(*args, **kwargs)


def collating() -> contextlib.AbstractContextManager[Any]:
    """Within it, `torch.zeros` gives a batch of images as a recording tensor.

    timm's `fast_collate` and those that pad to the largest image copy their samples into zeros. It slows
    every call of torch a little, so it is only for a `collate_fn`, and only once images have been recorded.
    """
    return _RecordingZeros() if conversion.has_recorded and is_recording() else contextlib.nullcontext()


@diverts("torch.utils.data._utils.collate.collate_tensor_fn")
def _collate(original: Any, batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    """In a worker, the original asks the first sample for its memory, to stack into shared memory."""
    return torch.stack(batch) if any(map(recording_view, batch)) else None
