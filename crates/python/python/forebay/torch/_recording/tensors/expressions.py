"""The values of one CHW image, written down and not yet computed. An expression never changes."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from ..recipe import Op, Recipe
from . import tables
from .calls import ROUND, Call, Unrecordable, cast, require
from .tables import Table

# These bound a cached tensor that is changed in place in every epoch.
_MOST_TENSOR_OPS = 32
_MOST_PARTS = 32
# Forebay's limits.
_LONGEST_SIDE = 2**20
_MOST_PIXELS = 2**28

TensorOp: TypeAlias = Callable[[Any], Any]
"""What an op does to a real CHW tensor of uint8, which it may change."""


class Window(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def of(self, tensor: Any) -> Any:
        return tensor[..., self.top : self.top + self.height, self.left : self.left + self.width]


class Expression(abc.ABC):
    dtype: Any
    channels: int
    height: int
    width: int
    parts = 1
    """How many decoded or given images it is made of."""
    file_bytes = 0
    """The size of the files that are still to be decoded for it."""
    factors: tuple[Expression, float] | None = None
    """The image and the number whose product in float32 this is, if it is one."""

    @abc.abstractmethod
    def computed(self) -> Any:
        """The values in a new host tensor, with any strides."""

    @abc.abstractmethod
    def bounds(self) -> tuple[float, float]:
        """No value lies outside. They are not finite if a value may not be."""

    @abc.abstractmethod
    def mapped(self, call: Call) -> Expression:
        """After a pointwise call."""

    @abc.abstractmethod
    def cropped(self, window: Window) -> Expression: ...

    @abc.abstractmethod
    def flipped(self, dim: int) -> Expression:
        """`dim` is -1 or -2."""

    def patched(self, patch: Expression, window: Window) -> Expression:
        return Patched(self, patch, *window[:2])


class Decoded(Expression):
    """A recipe's pixels, each looked up in a table."""

    def __init__(self, recipe: Recipe, tensor_ops: tuple[TensorOp, ...], table: Table) -> None:
        self.recipe = recipe
        self.tensor_ops = tensor_ops
        """They stand for the recipe's last ops, for which it has no calls."""
        self.table = table
        self.dtype, self.file_bytes = table.dtype, len(recipe.source.file)
        self.channels, self.height, self.width = recipe.channels, recipe.height, recipe.width

    @property
    def has_indices(self) -> bool:
        """Forebay moves a palette's indices, but never mixes or changes them."""
        return self.recipe.source.mode == "P"

    def then(self, op: Op, tensor_op: TensorOp, size: tuple[int, int] | None = None) -> Decoded:
        """Appends an op before the table."""
        require(len(self.tensor_ops) < _MOST_TENSOR_OPS)
        require(size is None or (max(size) <= _LONGEST_SIDE and size[0] * size[1] <= _MOST_PIXELS))
        return Decoded(self.recipe.then(op, size=size), (*self.tensor_ops, tensor_op), self.table)

    def as_levels(self) -> Decoded:
        """The same uint8 values without a table, for an op that does more than move them."""
        if not self.table.calls:
            return self
        require(self.dtype is torch.uint8 and not self.has_indices)
        recipe = self.recipe.then({"lookup": self.table.as_hex})
        return Decoded(recipe, (*self.tensor_ops, self.table.apply), tables.identity(self.channels))

    def as_three_channels(self) -> Decoded:
        """Of a gray image."""
        require(not self.has_indices)
        table = functools.reduce(tables.followed_by, self.table.calls, tables.identity(3))
        tensor_ops = (*self.tensor_ops, _repeated)
        return Decoded(self.recipe.then({"convert": "RGB"}, channels=3), tensor_ops, table)

    def computed(self) -> Any:
        return self.table.apply(run_tensor_ops(self.tensor_ops, self.recipe.to_pillow()))

    def bounds(self) -> tuple[float, float]:
        return self.table.bounds

    def mapped(self, call: Call) -> Decoded:
        return Decoded(self.recipe, self.tensor_ops, tables.followed_by(self.table, call))

    def cropped(self, window: Window) -> Decoded:
        return self.then({"crop": {"corner": window[:2], "size": window[2:]}}, window.of, window[2:])

    def flipped(self, dim: int) -> Decoded:
        op = {"flip": "horizontal" if dim == -1 else "vertical"}
        return self.then(op, functools.partial(torch.flip, dims=[dim]))

    def patched(self, patch: Expression, window: Window) -> Expression:
        """Levels of one color stay within the program, so that a resize may follow."""
        if self.table.calls or self.has_indices or not (isinstance(patch, Given) and patch.is_one_color):
            return super().patched(patch, window)
        color = [*patch.values.flatten().tolist(), 0, 0, 0][:4]
        op = {"erase": {"corner": window[:2], "size": window[2:], "color": color}}
        return self.then(op, functools.partial(_erased, window, patch.values))


def _erased(window: Window, color: Any, pixels: Any) -> Any:
    window.of(pixels).copy_(color)
    return pixels


def _repeated(pixels: Any) -> Any:
    return pixels.repeat(3, 1, 1)


def run_tensor_ops(tensor_ops: tuple[TensorOp, ...], image: Any) -> Any:
    """From a real Pillow image to a CHW tensor."""
    pixels = torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
    for tensor_op in tensor_ops:
        pixels = tensor_op(pixels)
    return pixels


class Given(Expression):
    """Values that are known, such as an eager sample or the noise of erasing."""

    def __init__(self, values: Any, height: int, width: int) -> None:
        self.values = values
        """Nobody else holds them. For an image of one color the shape is (channels, 1, 1)."""
        self.dtype = values.dtype
        self.channels, self.height, self.width = len(values), height, width
        self.is_one_color = values.shape[1:] == (1, 1)

    def expanded(self) -> Any:
        return self.values.expand(-1, self.height, self.width)

    @functools.cached_property
    def is_zero(self) -> bool:
        return self.is_one_color and not self.values.any()

    def computed(self) -> Any:
        return self.expanded().clone()

    def bounds(self) -> tuple[float, float]:
        return tables.bounds_of(self.values)

    def mapped(self, call: Call) -> Given:
        return Given(tables.mapped(self.values, call), self.height, self.width)

    def cropped(self, window: Window) -> Given:
        return Given(self.values if self.is_one_color else window.of(self.values), *window[2:])

    def flipped(self, dim: int) -> Given:
        return Given(self.values.flip(dim), self.height, self.width)


class Patched(Expression):
    """An image with another one written over a part of it: erasing, CutMix and padding."""

    def __init__(self, base: Expression, patch: Expression, top: int, left: int) -> None:
        self.base, self.patch = base, patch
        self.window = Window(top, left, patch.height, patch.width)
        self.dtype, self.channels, self.height, self.width = (
            base.dtype,
            base.channels,
            base.height,
            base.width,
        )
        self.file_bytes = base.file_bytes + patch.file_bytes
        self.parts = base.parts + patch.parts
        require(self.parts <= _MOST_PARTS)

    def computed(self) -> Any:
        values = self.base.computed()
        self.window.of(values).copy_(self.patch.computed())
        return values

    def bounds(self) -> tuple[float, float]:
        both = np.array([self.base.bounds(), self.patch.bounds()])
        return both.min(), both.max()

    def mapped(self, call: Call) -> Patched:
        return Patched(self.base.mapped(call), self.patch.mapped(call), *self.window[:2])

    def cropped(self, window: Window) -> Expression:
        own = self.window
        top, left = max(own.top, window.top), max(own.left, window.left)
        height = min(own.top + own.height, window.top + window.height) - top
        width = min(own.left + own.width, window.left + window.width) - left
        if height <= 0 or width <= 0:
            return self.base.cropped(window)
        patch = self.patch.cropped(Window(top - own.top, left - own.left, height, width))
        if (height, width) == window[2:]:
            return patch
        return Patched(self.base.cropped(window), patch, top - window.top, left - window.left)

    def flipped(self, dim: int) -> Patched:
        top, left, height, width = self.window
        corner = (top, self.width - left - width) if dim == -1 else (self.height - top - height, left)
        return Patched(self.base.flipped(dim), self.patch.flipped(dim), *corner)


class Blend(Expression):
    """Mixup: two float32 images, each times its weight, are added, and then perhaps rounded and cast.

    Each of those operations is rounded once, as IEEE 754 says, so a GPU gives the CPU's bits. That does
    not hold for a NaN or for a cast that overflows, which the bounds rule out.
    """

    def __init__(
        self,
        terms: tuple[tuple[Expression, float], ...],
        is_rounded: bool = False,
        dtype: Any = torch.float32,
    ) -> None:
        self.terms, self.is_rounded, self.dtype = terms, is_rounded, dtype
        (first, _), (second, _) = terms
        self.channels, self.height, self.width = first.channels, first.height, first.width
        self.file_bytes = first.file_bytes + second.file_bytes
        self.parts = first.parts + second.parts
        require(self.parts <= _MOST_PARTS)

    @classmethod
    def sum_of(cls, first: Expression, second: Expression) -> Blend:
        require(first.dtype is second.dtype is torch.float32)
        terms = (first.factors or (first, 1.0), second.factors or (second, 1.0))
        for image, weight in terms:
            require(0 <= weight <= 1 and all(abs(bound) < 1e30 for bound in image.bounds()))
        return cls(terms)

    def computed(self) -> Any:
        first, second = (image.computed().mul_(weight) for image, weight in self.terms)
        total = first.add_(second)
        return (total.round_() if self.is_rounded else total).to(self.dtype)

    def bounds(self) -> tuple[float, float]:
        (first, first_weight), (second, second_weight) = self.terms
        low, high = (
            of_first * first_weight + of_second * second_weight
            for of_first, of_second in zip(first.bounds(), second.bounds(), strict=True)
        )
        return (low // 1, -(-high // 1)) if self.is_rounded else (low, high)

    def mapped(self, call: Call) -> Blend:
        require(self.dtype is torch.float32)
        if call == ROUND:
            return Blend(self.terms, True)
        if call == cast(torch.uint8):
            low, high = Blend(self.terms).bounds()
            require(low >= 0 and high < 255.25)
            return Blend(self.terms, self.is_rounded, torch.uint8)
        for dtype in tables.FLOATS:
            if call == cast(dtype):
                return Blend(self.terms, self.is_rounded, dtype)
        raise Unrecordable

    def _with_each_term(self, change: Callable[[Expression], Expression]) -> Blend:
        return Blend(
            tuple((change(image), weight) for image, weight in self.terms), self.is_rounded, self.dtype
        )

    def cropped(self, window: Window) -> Blend:
        return self._with_each_term(lambda image: image.cropped(window))

    def flipped(self, dim: int) -> Blend:
        return self._with_each_term(lambda image: image.flipped(dim))
