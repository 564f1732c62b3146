"""Which parts of which images a tensor shows, so that a change through one view reaches all others."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from .. import hooks
from ..state import is_recording
from .calls import require
from .expressions import Expression, Window
from .layouts import Layout


class Storage:
    """Stands for the memory of one allocation: images of one shape, one after the other."""

    __slots__ = ("__weakref__", "images", "is_interleaved", "real")

    def __init__(self, images: list[Expression], is_interleaved: bool) -> None:
        self.images = images
        """Empty once it is real."""
        self.is_interleaved = is_interleaved
        """Whether each image lies in memory as HWC."""
        self.real: Any = None
        if is_recording():
            _generations.young.append(weakref.ref(self))

    def made_real(self) -> Any:
        """A flat tensor that holds the memory."""
        if images := self.images:
            # It may outlive an inference_mode in which it happens to be needed first.
            with torch.inference_mode(False):
                values = [image.computed() for image in images]
                if self.is_interleaved:
                    values = [image.permute(1, 2, 0) for image in values]
                real = _unshared(values[0]) if len(values) == 1 else torch.stack(values)
                if self.real is None:  # Unless another thread was quicker.
                    self.real, self.images = real.view(-1), []
        return self.real


class _Generations(threading.local):
    """The storages that this thread made in its latest fetch, and in the one before."""

    def __init__(self) -> None:
        self.young: list[weakref.ref[Storage]] = []
        self.old: list[weakref.ref[Storage]] = []


_generations = _Generations()


@hooks.installer
def _shrink_survivors() -> None:
    """Keeps a user's cache of small tensors from holding large files. See `pillow.survivors`."""
    oldest, _generations.old, _generations.young = _generations.old, _generations.young, []
    for reference in oldest:
        if (storage := reference()) is not None and any(
            image.file_bytes > image.channels * image.height * image.width * image.dtype.itemsize
            for image in storage.images
        ):
            # A damaged file raises again where the user's code reads the values.
            with contextlib.suppress(OSError):
                storage.made_real()


def _unshared(values: Any) -> Any:
    """Contiguous, and in memory of its own size that is torch's and not NumPy's."""
    memory = values.untyped_storage()
    is_whole = values.is_contiguous() and memory.nbytes() == values.nbytes and memory.resizable()
    return values if is_whole else values.clone(memory_format=torch.contiguous_format)


@functools.lru_cache(maxsize=1024)
def _locate(
    image_shape: tuple[int, int, int], is_interleaved: bool, layout: Layout, offset: int
) -> tuple[tuple[int, ...], Window | None]:
    """The images that a strided view shows, counted from the one at its offset, and their window."""
    channels, height, width = image_shape
    shape, strides, _ = layout
    own_strides = (1, width * channels, channels) if is_interleaved else (height * width, width, 1)
    # A gray image may have any number of axes of length 1 before its rows, or none.
    rank = 3 if channels > 1 else 2
    require(strides[-rank:] == own_strides[-rank:] and (rank == 2 or shape[-3] == channels) and all(shape))
    top, rest = divmod(offset, own_strides[1])
    left, channel = divmod(rest, own_strides[2])
    require(channel == 0 and top + shape[-2] <= height and left + shape[-1] <= width)
    indices = [0]
    for size, stride in zip(shape[:-rank], strides[:-rank], strict=True):
        if size > 1:
            step, rest = divmod(stride, channels * height * width)
            require(rest == 0)
            indices = [index + step * at for index in indices for at in range(size)]
    return tuple(indices), None if shape[-2:] == (height, width) else Window(top, left, *shape[-2:])


@functools.lru_cache(maxsize=1024)
def _all_of(count: int, image_shape: tuple[int, int, int], layout: Layout) -> tuple[int, ...]:
    """The indices of `count` images, if the layout shows each of them whole and in order."""
    require(layout.shape[-1] > 1 and layout.shape[-2] > 1)
    indices, window = _locate(image_shape, layout.strides[-1] > 1, layout, 0)
    require(window is None and indices == tuple(range(count)))
    return indices


class View:
    """The same window of some of a storage's images, with all of their channels."""

    __slots__ = ("indices", "layout", "offset", "storage", "window")

    def __init__(self, storage: Storage, layout: Layout, offset: int) -> None:
        self.storage, self.layout, self.offset = storage, layout, offset
        image = storage.images[0]
        first, within = divmod(offset, image.channels * image.height * image.width)
        image_shape = image.channels, image.height, image.width
        indices, self.window = _locate(image_shape, storage.is_interleaved, layout, within)
        self.indices: Sequence[int] = [first + index for index in indices] if first else indices
        require(self.indices[-1] < len(storage.images))

    @classmethod
    def of_new(cls, images: list[Expression], layout: Layout) -> View:
        """Of a storage of its own."""
        image, view = images[0], cls.__new__(cls)
        require(image.dtype is layout.dtype)
        view.indices = _all_of(len(images), (image.channels, image.height, image.width), layout)
        view.storage = Storage(images, layout.strides[-1] > 1)
        view.layout, view.offset, view.window = layout, 0, None
        return view

    @property
    def channels(self) -> int:
        return self.storage.images[0].channels

    def images(self) -> list[Expression]:
        images, window = self.storage.images, self.window
        if window is None:
            return [images[index] for index in self.indices]
        return [images[index].cropped(window) for index in self.indices]

    def assign(self, values: Sequence[Expression]) -> None:
        images, window = self.storage.images, self.window
        # An expanded view shows an image more than once.
        require(len(values) == len(self.indices) == len(set(self.indices)))
        if window is not None:
            pairs = zip(self.indices, values, strict=True)
            values = [images[index].patched(value, window) for index, value in pairs]
        for index, value in zip(self.indices, values, strict=True):
            images[index] = value

    def made_real(self) -> Any:
        """A new tensor on the storage's real memory."""
        real = self.storage.made_real()
        with torch.inference_mode(False):
            return real.as_strided(self.layout.shape, self.layout.strides, self.offset).detach()
