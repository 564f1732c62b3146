"""The strides and the dtype that torch would give a call's result.

The rules for those differ from function to function, and between versions. So the call is made on a
miniature of its operand, whose strides have the same order and the same gaps.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch

from .calls import is_plain, require

Sizes: TypeAlias = tuple[int, ...]


class Layout(NamedTuple):
    shape: Sizes
    strides: Sizes
    dtype: Any


def _by_stride(layout: Layout) -> list[int]:
    return sorted(range(len(layout.shape)), key=lambda dim: (layout.strides[dim], layout.shape[dim]))


def _miniature(layout: Layout) -> Layout:
    shape, strides, dtype = layout
    # With one row or column, there is no telling which axis a stride belongs to.
    require(shape[-1] > 1 and shape[-2] > 1)
    small = (*[min(size, 4) for size in shape[:-2]], 5, 7)
    scaled, extent = {0: 0, 1: 1}, 1
    for dim in _by_stride(layout):
        stride = strides[dim]
        if stride not in scaled:
            require(stride > extent)
            scaled[stride] = scaled[extent] + 1
        scaled[stride * shape[dim]] = scaled[stride] * small[dim]
        extent = max(extent, stride * shape[dim])
    return Layout(small, tuple([scaled[stride] for stride in strides]), dtype)


@functools.lru_cache(maxsize=1024)
def _tried(call: Callable[..., Any], miniatures: tuple[Layout, ...]) -> Layout | None:
    operands = [
        torch.empty_strided(shape, strides, dtype=dtype, device="cpu").fill_(1)
        for shape, strides, dtype in miniatures
    ]
    result = call(*operands)
    require(is_plain(result))
    return None if result is operands[0] else Layout(tuple(result.shape), result.stride(), result.dtype)


@functools.lru_cache(maxsize=1024)
def result_of(call: Callable[..., Any], operands: tuple[Layout, ...], shape: Sizes) -> Layout | None:
    """The layout of a new tensor with `shape`, or None if the call gives back its first operand."""
    miniatures = tuple(map(_miniature, operands))
    if (small := _tried(call, miniatures)) is None:
        return None
    require(len(small.shape) == len(shape))
    # An axis of length 1 may keep any stride that the operand had.
    scaled = {**dict(zip(miniatures[0].strides, operands[0].strides, strict=True)), 1: 1}
    for dim in _by_stride(small):
        scaled[small.strides[dim] * small.shape[dim]] = scaled[small.strides[dim]] * shape[dim]
    return Layout(shape, tuple([scaled[stride] for stride in small.strides]), small.dtype)
