"""Carrying an exported batch from a worker to the training process.

PyTorch shares each tensor through a new file, whose descriptor the worker hands over in several round trips.
That takes longer than a recorded batch may. So each worker gets one file in memory as it starts, and writes
its batches into slots of that file, which are reused. The file has no name, so nothing is left behind when a
process dies, and the size of /dev/shm does not limit it.
"""

from __future__ import annotations

import ctypes
import io
import mmap
import multiprocessing.reduction
import os
import pickle
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch

Buffer: TypeAlias = bytes | memoryview

_MAX_COPIED = 1 << 20
"""The bytes up to which a tensor is copied. Larger ones are shared in PyTorch's way."""

_MIN_SLOT = 1 << 24
"""Slots are generous, since only the pages that were written take memory."""

_FREE, _TAKEN = 0, 1
"""The first byte of a slot. The worker takes a slot, and the training process frees it."""


def _create_in_memory() -> int:
    """Not `os.memfd_create`, which a Python lacks if it was built against an old C library."""
    close_on_exec = 1
    number: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"forebay-batches", close_on_exec)
    if number < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"cannot create the shared memory of a DataLoader worker: {os.strerror(code)}")
    return number


class _Descriptor:
    def __init__(self, number: int, is_original: bool) -> None:
        self.number = number
        weakref.finalize(self, _close, number, os.getpid() if is_original else None).atexit = False


def _close(number: int, owner: int | None) -> None:
    # Processes that were forked meanwhile have the file open too, and would keep its pages.
    if owner == os.getpid():
        os.ftruncate(number, 0)
    os.close(number)


class _Mapping(mmap.mmap):
    descriptor: _Descriptor
    """Keeps the file from being emptied while it is mapped."""


class SharedFile:
    """The memory that one worker writes and the training process reads."""

    def __init__(self, inherited: Any = None) -> None:
        number = _create_in_memory() if inherited is None else inherited.detach()
        self._descriptor = _Descriptor(number, is_original=inherited is None)
        self._mapping: _Mapping | None = None
        self._slots: list[tuple[int, int]] = []
        """The start and the end of each slot. Only the worker knows them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (multiprocessing.reduction.DupFd(self._descriptor.number),)

    def _mapped_up_to(self, end: int) -> _Mapping:
        mapping = self._mapping
        if mapping is None or len(mapping) < end:
            mapping = self._mapping = _Mapping(self._descriptor.number, 0)
            mapping.descriptor = self._descriptor
        return mapping

    def _free_slot(self, size: int) -> int:
        for start, end in self._slots:
            if size < end - start and self._mapped_up_to(end)[start] == _FREE:
                return start
        start = self._slots[-1][1] if self._slots else 0
        end = start + max(2 << size.bit_length(), _MIN_SLOT)
        os.ftruncate(self._descriptor.number, end)
        self._slots.append((start, end))
        return start

    def write(self, parts: Sequence[Buffer]) -> int:
        """Puts the parts one after the other into a slot, and gives its start."""
        size = sum(map(len, parts))
        start = self._free_slot(size)
        mapping = self._mapped_up_to(start + 1 + size)
        mapping[start] = _TAKEN
        mapping.seek(start + 1)
        for part in parts:
            mapping.write(part)
        return start

    def read(self, start: int, size: int) -> memoryview:
        """A slot's content. The slot is freed when this view and all slices of it are gone."""
        mapping = self._mapped_up_to(start + 1 + size)
        content = np.frombuffer(mapping, np.uint8, size, start + 1)
        weakref.finalize(content, _free, mapping, start, os.getpid()).atexit = False
        return content.data


def _free(mapping: _Mapping, start: int, reader: int) -> None:
    if reader == os.getpid():
        mapping[start] = _FREE


def shared_files(workers: int) -> list[SharedFile]:
    """There are none outside Linux, where batches go through PyTorch's queue."""
    return [SharedFile() for _ in range(workers)] if sys.platform == "linux" else []


def _shared_tensor(index: int) -> Any:
    """Only a name in the pickle, which `_Unpickler` resolves."""
    raise pickle.UnpicklingError(f"tensor {index} travels outside the pickle")


def _copied_storage(content: bytearray) -> Any:
    return torch.frombuffer(content, dtype=torch.uint8).untyped_storage()


class _Pickler(multiprocessing.reduction.ForkingPickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.shared_tensors: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            is_plain = value.is_cpu and value.layout == torch.strided and not value.is_nested
            if not is_plain or value.untyped_storage().nbytes() > _MAX_COPIED:
                self.shared_tensors.append(value)
                return _shared_tensor, (len(self.shared_tensors) - 1,)
        elif type(value) is torch.UntypedStorage and value.nbytes():
            content = torch.empty(0, dtype=torch.uint8, device="cpu").set_(value)
            return _copied_storage, (bytearray(content.numpy()),)
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: Buffer, shared_tensors: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._shared_tensors = shared_tensors

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _shared_tensor.__name__):
            return self._shared_tensors.__getitem__
        return super().find_class(module, name)


@dataclass
class Parcel:
    """An object and its files, as they go through PyTorch's queue.

    The message is short enough for a pipe to take it whole. So a worker that is killed leaves no half of a
    message, for whose rest the reader would wait.
    """

    slot: int
    size: int
    pickle_size: int
    shared_tensors: list[Any]
    content: Buffer | None
    """The pickle, then the files. None while they are in a `SharedFile` that has not been read."""

    @classmethod
    def pack(cls, value: Any, files: Sequence[Buffer], shared_file: SharedFile | None) -> Parcel:
        pickled = io.BytesIO()
        pickler = _Pickler(pickled)
        pickler.dump(value)
        parts = [pickled.getbuffer(), *files]
        slot, content = (0, b"".join(parts)) if shared_file is None else (shared_file.write(parts), None)
        return cls(slot, sum(map(len, parts)), len(parts[0]), pickler.shared_tensors, content)

    def receive(self, shared_file: SharedFile) -> None:
        """Must be called for each parcel that arrives, or its slot is never freed."""
        self.content = shared_file.read(self.slot, self.size)

    def unpack(self) -> tuple[Any, memoryview]:
        """The object, and its files one after the other."""
        assert self.content is not None
        content = memoryview(self.content)
        return _Unpickler(content[: self.pickle_size], self.shared_tensors).load(), content[
            self.pickle_size :
        ]

    def pin_memory(self) -> Parcel:
        """Called on PyTorch's pinning thread."""
        self.shared_tensors = [each.pin_memory() if each.is_cpu else each for each in self.shared_tensors]
        return self
