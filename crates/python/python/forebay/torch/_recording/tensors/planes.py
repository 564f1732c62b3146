"""Single channels of decoded images, for tensors in which an image's channels are not together and in order.

Such a tensor, as after a change to BGR, is a stack of gray images.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from . import tables
from .calls import Call, Unrecordable, require
from .expressions import Decoded, Expression, Window


class Whole:
    """The image of several planes. When each plane takes the same step, they still share one image."""

    def __init__(self, image: Decoded) -> None:
        self.image = image
        self._successors: dict[tuple[str, Hashable], Whole] = {}

    def after(self, method: str, argument: Hashable) -> Whole:
        if (method, argument) not in self._successors:
            self._successors[method, argument] = Whole(getattr(self.image, method)(argument))
        return self._successors[method, argument]

    @functools.cached_property
    def values(self) -> Any:
        return self.image.computed()


class Plane(Expression):
    channels = 1

    def __init__(self, whole: Whole, channel: int) -> None:
        self.whole, self.channel, image = whole, channel, whole.image
        self.dtype, self.height, self.width = image.dtype, image.height, image.width
        self.file_bytes = image.file_bytes

    def computed(self) -> Any:
        return self.whole.values[self.channel, None].clone()

    def bounds(self) -> tuple[float, float]:
        return self.whole.image.bounds()

    def mapped(self, call: Call) -> Plane:
        _require_equal_for_all_channels(self.whole.image.table, call)
        return Plane(self.whole.after("mapped", call), self.channel)

    def cropped(self, window: Window) -> Plane:
        return Plane(self.whole.after("cropped", window), self.channel)

    def flipped(self, dim: int) -> Plane:
        return Plane(self.whole.after("flipped", dim), self.channel)


@functools.lru_cache(maxsize=1024)
def _require_equal_for_all_channels(table: tables.Table, call: Call) -> None:
    """A call with a number for each channel does not fit a single channel, and so raises."""
    tables.mapped(table.values[:1], call)


def planes_of(images: Sequence[Expression]) -> list[Expression]:
    planes: list[Expression] = []
    for image in images:
        if image.channels == 1:
            planes.append(image)
        elif isinstance(image, Decoded):
            whole = Whole(image)
            planes += [Plane(whole, channel) for channel in range(image.channels)]
        else:
            raise Unrecordable
    return planes


class _InOrder(NamedTuple):
    """A pointwise call that sees the channels in another order."""

    call: Call
    order: tuple[int, ...]

    def __call__(self, images: Any) -> Any:
        return self.call(images[:, list(self.order)])[:, [self.order.index(at) for at in range(3)]]


def mapped_as_colors(images: Sequence[Any], call: Call) -> list[Expression]:
    """For a call with a number for each of three channels, where each three gray images are one image."""
    planes: list[Expression] = []
    for at in range(0, len(images), 3):
        first, *_ = three = images[at : at + 3]
        if isinstance(first, Decoded) and all(each is first for each in three):
            planes += planes_of([first.as_three_channels().mapped(call)])
            continue
        require(all(isinstance(each, Plane) and each.whole is first.whole for each in three))
        order = tuple(each.channel for each in three)
        require(sorted(order) == list(range(first.whole.image.channels)))
        whole = first.whole.after("mapped", _InOrder(call, order))
        planes += [Plane(whole, channel) for channel in order]
    return planes
