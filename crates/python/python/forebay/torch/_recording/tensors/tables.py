"""What pointwise calls make of each of the 256 levels.

A table comes from running the user's own calls, so it has their very roundings.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from .calls import Call, require

_LONGEST_CHAIN = 64
"""Bounds a cached tensor that is changed in place in every epoch."""
FLOATS = {torch.float32: "float32", torch.float16: "float16", torch.bfloat16: "bfloat16"}
"""Those that Forebay's `normalize` gives."""
DTYPES = (*FLOATS, torch.float64, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bool)


def bounds_of(values: Any) -> tuple[float, float]:
    low, high = torch.aminmax(values)
    return float(low), float(high)


def mapped(values: Any, call: Call) -> Any:
    """Makes a pointwise call on a copy of CHW values."""
    result = call(values.unsqueeze(0).clone())
    require(result.shape == (1, *values.shape) and result.dtype in DTYPES and result.is_cpu)
    if values.is_floating_point() and not (result.is_floating_point() or result.dtype is torch.bool):
        # What a cast makes of a number that does not fit depends on the instructions that it runs on.
        limits, (low, high) = torch.iinfo(result.dtype), bounds_of(values)
        require(limits.min - 1 < low and high < limits.max + 1)
    return result[0]


class Table:
    """Tables compare by identity. The same calls give the same object, for as long as it is cached."""

    def __init__(self, values: Any, calls: tuple[Call, ...]) -> None:
        self.values = values
        """The shape is (channels, 1, 256)."""
        self.calls = calls
        self.dtype = values.dtype

    @functools.cached_property
    def bounds(self) -> tuple[float, float]:
        return bounds_of(self.values)

    @functools.cached_property
    def as_hex(self) -> str:
        """The argument of the op "lookup", for a table of uint8."""
        return str(self.values.numpy().tobytes().hex())

    @functools.cached_property
    def as_levels(self) -> tuple[str, bytes] | None:
        """The dtype and the float32 `levels` with which Forebay's `normalize` is this table, if it can be."""
        if self.dtype not in FLOATS or not self.values.isfinite().all():
            return None
        return FLOATS[self.dtype], self.values.float().numpy().tobytes()

    def apply(self, pixels: Any) -> Any:
        """Runs the calls, which is quicker than looking up. It may change `pixels`."""
        for call in self.calls:
            pixels = call(pixels.unsqueeze(0))[0]
        return pixels


@functools.cache
def identity(channels: int) -> Table:
    return Table(torch.arange(256, dtype=torch.uint8, device="cpu").repeat(channels, 1, 1), ())


@functools.lru_cache(maxsize=1024)
def followed_by(table: Table, call: Call) -> Table:
    require(len(table.calls) < _LONGEST_CHAIN)
    values = mapped(table.values, call)
    start = identity(len(values))
    if values.dtype is torch.uint8 and torch.equal(values, start.values):
        return start
    return Table(values, (*table.calls, call))
