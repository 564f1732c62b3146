"""The steps with which torch makes a batch's tensors out of what Forebay's programs gave.

The worker chooses them, and the training process runs them on the device. Each launches a few kernels however
many images it has, and each either copies bits or is one IEEE 754 operation. A step gives an NCHW tensor that
nobody else holds.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import torch

from .expressions import Window
from .layouts import Layout


class Constant(NamedTuple):
    """A tensor within the batch's bulk data."""

    offset: int
    shape: tuple[int, ...]
    dtype: Any

    def within(self, bulk: Any) -> Any:
        size = math.prod(self.shape) * self.dtype.itemsize
        return bulk[self.offset : self.offset + size].view(self.dtype).view(self.shape)


Rows: TypeAlias = slice | Constant


class Workspace(Protocol):
    bulk: Any
    """The bulk data on the device, as bytes."""

    def column(self, number: int, row: int | None) -> Any:
        """One output of the programs as NCHW: all of it, or if its shapes differ, one row."""

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Contiguous, and safe to hand to the user."""


class Step(Protocol):
    def run(self, space: Workspace) -> Any: ...


def _write(target: Any, rows: Rows, values: Any, space: Workspace) -> None:
    if isinstance(rows, slice):
        target[rows].copy_(values)
    else:
        target.index_copy_(0, rows.within(space.bulk), values)


@dataclass
class Column:
    """Rows of one output of the programs. Others may hold them too."""

    number: int
    rows: Rows | int
    """A number for an output whose shapes differ."""

    def run(self, space: Workspace) -> Any:
        if isinstance(self.rows, int):
            return space.column(self.number, self.rows)
        column = space.column(self.number, None)
        if isinstance(self.rows, slice):
            return column[self.rows]
        return column.index_select(0, self.rows.within(space.bulk))


@dataclass
class Known:
    """Images from the bulk data, or one color for each. Others may hold them too."""

    values: Constant
    shape: tuple[int, ...]

    def run(self, space: Workspace) -> Any:
        return self.values.within(space.bulk).expand(self.shape)


@dataclass
class Merge:
    """Copies each part into its rows."""

    shape: tuple[int, ...]
    dtype: Any
    parts: list[tuple[Rows, Step]] = field(default_factory=list)
    needs_copy: bool = True
    """False if there is one part, which nobody else holds."""

    def run(self, space: Workspace) -> Any:
        if not self.needs_copy:
            return self.parts[0][1].run(space)
        merged = space.empty(self.shape, self.dtype)
        for rows, part in self.parts:
            _write(merged, rows, part.run(space), space)
        return merged


@dataclass
class LookUp:
    levels: Step
    tables: Constant
    """Flat."""
    starts: Constant
    """Where the 256 values of each channel of each image start, as int32 with the shape (N, C, 1, 1)."""

    def run(self, space: Workspace) -> Any:
        places = self.levels.run(space) + self.starts.within(space.bulk)
        values = space.empty(tuple(places.shape), self.tables.dtype)
        torch.index_select(self.tables.within(space.bulk), 0, places.reshape(-1), out=values.view(-1))
        return values


@dataclass
class Select:
    """Single channels of a step's images, as gray images."""

    images: Step
    planes: Constant
    """Counted through all channels of all images."""

    def run(self, space: Workspace) -> Any:
        planes = self.images.run(space).flatten(0, 1).unsqueeze(1)
        chosen = space.empty((*self.planes.shape, *planes.shape[1:]), planes.dtype)
        return torch.index_select(planes, 0, self.planes.within(space.bulk), out=chosen)


@dataclass
class Scatter:
    """Writes patches of known values, which may all differ in size and place, line by line."""

    base: Step
    values: Constant
    """Flat."""
    widths: Constant
    shifts: Constant
    """For each line, its place in the flat result minus its place in `values`."""

    def run(self, space: Workspace) -> Any:
        images, (count,) = self.base.run(space), self.values.shape
        widths, shifts = self.widths.within(space.bulk), self.shifts.within(space.bulk)
        places = shifts.repeat_interleave(widths, output_size=count)
        places += torch.arange(count, device=places.device)
        images.view(-1).index_copy_(0, places, self.values.within(space.bulk))
        return images


@dataclass
class Paste:
    """Writes each step's images over one window of some rows."""

    base: Step
    patches: list[tuple[Rows, Window, Step]]

    def run(self, space: Workspace) -> Any:
        images = self.base.run(space)
        for rows, window, patch in self.patches:
            _write(window.of(images), rows, patch.run(space), space)
        return images


@dataclass
class Mix:
    """A `Blend` for each row. A fused multiply-add would round once where the CPU has rounded twice."""

    terms: list[tuple[Step, Constant]]
    is_rounded: bool
    dtype: Any

    def run(self, space: Workspace) -> Any:
        first, second = (images.run(space).mul_(weights.within(space.bulk)) for images, weights in self.terms)
        total = first.add_(second)
        if self.is_rounded:
            total.round_()
        return (
            total if total.dtype is self.dtype else space.empty(tuple(total.shape), self.dtype).copy_(total)
        )


@dataclass
class Output:
    """Takes the place of one recording tensor in an exported batch."""

    step: Step
    layout: Layout
    kind: Any
    """`torch.Tensor`, or one of torchvision's subclasses."""

    def pin_memory(self) -> Output:
        """For a batch of the user's own class, which pins its tensors itself."""
        return self

    def run(self, space: Workspace) -> Any:
        shape, strides, dtype = self.layout
        tensor = self.step.run(space).view(shape)
        if all(
            size == 1 or own == wanted
            for size, own, wanted in zip(shape, tensor.stride(), strides, strict=True)
        ):
            return tensor.as_strided(shape, strides)
        return space.empty(shape, dtype).as_strided(shape, strides).copy_(tensor)
