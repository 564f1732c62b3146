"""Datasets made of the user's own objects."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard, TypeVar

import numpy as np

from . import _checks, _inputs, _native, _ranks
from ._datasets import Dataset
from ._errors import ArgumentError, SampleError, StateError
from ._python import UserCode
from ._threads import DedicatedThread, thread_of
from ._trace import Fields

T = TypeVar("T")

# How many samples are tried, in search of one that can be read and so shows the fields.
_MAX_FIELD_PROBES = 16

_BUILT_IN_FIELDS = ("index", "valid")
_FINGERPRINT_SAMPLES = 64
"""How many evenly spread samples a fingerprint covers. Saved states depend on it."""


def check_names(names: Iterable[object]) -> None:
    for name in names:
        if name != _checks.printable(name):
            raise ArgumentError(f"a field's name must be a string, not {name!r}")
        if name in _BUILT_IN_FIELDS:
            raise ArgumentError(f"every sample already has a field {name!r}; call yours something else")


def _tuple_fields(sample: object) -> Sequence[str]:
    """The names of a tuple's items: those of a named tuple, or else "0", "1" and so on."""
    if not isinstance(sample, (tuple, list)):
        return ()
    return tuple(getattr(sample, "_fields", None) or map(str, range(len(sample))))


def _named(sample: object) -> object:
    """A tuple as a dict."""
    return (
        dict(zip(_tuple_fields(sample), sample, strict=True)) if isinstance(sample, (tuple, list)) else sample
    )


def _is_undecoded(value: object) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(value, Mapping) and _inputs.is_file_struct(value)


def _content(file: Mapping[str, Any]) -> bytes:
    """The bytes of one of Hugging Face's undecoded files, which may have only a path."""
    if file["bytes"] is None and file["path"] is None:
        raise ValueError("it has neither bytes nor a path")
    try:
        return Path(file["path"]).read_bytes() if file["bytes"] is None else bytes(file["bytes"])
    except OSError as error:
        raise ValueError(f"its file cannot be read: {error}") from None


def _fields_of(given: object) -> list[tuple[str, _native.Spec]]:
    sample = _named(given)
    if not isinstance(sample, Mapping) or not sample:
        raise ArgumentError(
            f'samples must be dicts, such as {{"image": ..., "label": ...}}, or tuples, '
            f"but the first is {given!r:.80}"
        )
    check_names(sample)
    fields = []
    for name, value in sample.items():
        try:
            fields.append((name, _inputs.spec_of(b"" if _is_undecoded(value) else value)))
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"the field {name!r} must be a number, an array, str or bytes, but {error}"
            ) from None
    return fields


def copy_fields(sample: object, index: int, fields: Fields) -> list[_native.HostSample]:
    copies, sample = [], _named(sample)
    for name, spec in fields:
        try:
            if not isinstance(sample, Mapping) or name not in sample:
                raise TypeError("it is missing")
            value = sample[name]
            copies.append(_inputs.host_sample(spec, _content(value) if _is_undecoded(value) else value))
        except (TypeError, ValueError) as error:
            reason = f"the field {name!r} must be {spec} as in the first sample, but {error}"
            raise SampleError(f"cannot read sample {index}: {reason}", index, None, reason) from None
    return copies


def _holds_its_samples(source: Any) -> bool:
    """Whether indexing `source` only looks up stored values, and so runs none of the user's code."""
    if isinstance(source, Rows):
        return all(map(_holds_its_samples, source.columns.values()))
    return type(source) in (list, tuple, range, np.ndarray, np.memmap)


def _fingerprint(source: Any, fields: Fields) -> int:
    """A hash of the fields and of some stored samples. Computed samples may vary, so are left out."""
    described: list[object] = [(name, spec.dtype, spec.ndim) for name, spec in fields]
    if _holds_its_samples(source):
        last = len(source) - 1
        for index in sorted({last * at // (_FINGERPRINT_SAMPLES - 1) for at in range(_FINGERPRINT_SAMPLES)}):
            # The error is raised again when the sample's batch is read.
            with contextlib.suppress(SampleError):
                copies = copy_fields(source[index], index, fields)
                described += [(list(shape), hashlib.sha256(data).hexdigest()) for shape, data in copies]
    return int.from_bytes(hashlib.sha256(json.dumps(described).encode()).digest()[:8], "little")


def _thread_of(source: Any) -> DedicatedThread:
    """The thread that reads `source`. PyTorch subsets share their dataset's file handles, and its thread."""
    subset: Any = getattr(sys.modules.get("torch.utils.data"), "Subset", ())
    while isinstance(source, subset):
        source = source.dataset
    return thread_of(source)


def _first_readable(source: Any, length: int) -> object:
    """The first sample that can be read. Errors of earlier samples are raised again with their batches."""
    errors = []
    for index in range(min(length, _MAX_FIELD_PROBES)):
        try:
            return source[index]
        except Exception as error:
            errors.append(error)
    raise errors[0]


def map_style(source: Any, concurrent: bool = False) -> Dataset:
    thread = None if concurrent or _holds_its_samples(source) else _thread_of(source)

    def on_thread(work: Callable[[], T]) -> T:
        return thread.call(work) if thread else work()

    # These calls also run on the source's thread, since the first call may open files that later calls use.
    length = on_thread(lambda: len(source))
    if length == 0:
        raise ArgumentError("the dataset has no samples")
    first = on_thread(lambda: _first_readable(source, length))
    fields = on_thread(lambda: _fields_of(first))
    specs = dict(fields)

    def copy_sample(index: int, names: list[str]) -> list[_native.HostSample]:
        with UserCode(f"while reading sample {index}"):
            sample = source[index]
        return copy_fields(sample, index, [(name, specs[name]) for name in names])

    def read(index: int, names: list[str]) -> list[_native.HostSample]:
        return on_thread(lambda: copy_sample(index, names))

    native = _native.from_python(weakref.proxy(read), length, fields, _fingerprint(source, fields))
    dataset = Dataset(native, callbacks=read)
    dataset._tuple_fields = _tuple_fields(first)
    return dataset


class IterableDataset(Dataset):
    """A source that can only be read in order. It has no length."""

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source
        iterator = iter(source)
        self.is_one_shot = iterator is source
        try:
            first = next(iterator)
        except StopIteration:
            raise ArgumentError("the dataset has no samples") from None
        self._specs, self._tuple_fields = _fields_of(first), _tuple_fields(first)
        # Finding the fields has begun the first pass. The samples read so far, and any error, are kept for
        # that pass.
        self._ahead: list[list[_native.HostSample] | Exception] = [copy_fields(first, 0, self._specs)]
        self._begun: Iterator[list[_native.HostSample]] | None = self._copies(iterator, 1)
        self._snapshot_source()

    def _snapshot_source(self) -> None:
        """Records what `_may_be_outdated` compares with."""
        self._rank_info, self._attributes = (
            _ranks.find_rank_info(),
            dict(getattr(self._source, "__dict__", {})),
        )

    def _may_be_outdated(self) -> bool:
        """Whether a new pass might differ from the one that was begun to find the fields.

        If not, the begun pass is continued, since opening a stream again may lose what was read from it.
        """
        attributes = getattr(self._source, "__dict__", {})
        return not self.is_one_shot and (
            hasattr(self._source, "set_epoch")
            or self._rank_info != _ranks.find_rank_info()
            or attributes.keys() != self._attributes.keys()
            or any(value is not self._attributes[name] for name, value in attributes.items())
        )

    def _fields(self) -> list[tuple[str, _native.Spec]]:
        return self._specs

    def __len__(self) -> int:
        raise ArgumentError("an iterable source has no length")

    def _indexable(self) -> _native.Dataset:
        raise ArgumentError(
            "an iterable source can only be read whole and in order; give it len and indexing"
        )

    def _copies(self, samples: Iterable[Any], first: int) -> Iterator[list[_native.HostSample]]:
        return (copy_fields(sample, index, self._specs) for index, sample in enumerate(samples, first))

    def peek(self) -> Iterator[list[_native.HostSample]]:
        """Yields the first samples, and keeps them for the first pass."""
        for at in itertools.count():
            if at == len(self._ahead):
                try:
                    self._ahead.append(next(self._begun or iter(())))
                except StopIteration:
                    return
                except Exception as error:
                    self._ahead.append(error)
                finally:
                    self._snapshot_source()
            sample = self._ahead[at]
            if isinstance(sample, Exception):
                return
            yield sample

    def samples(self) -> Iterator[list[_native.HostSample]]:
        """Yields a copy of each sample in one pass over the source."""
        begun, self._begun = self._begun, None
        if begun is None and self.is_one_shot:
            raise StateError(
                "the source is an iterator that is used up, or that another loader reads; give from_python "
                "one that can be iterated again"
            )
        if begun is not None and self._may_be_outdated():
            begun = None
        for sample in self._copies(self._source, 0) if begun is None else itertools.chain(self._ahead, begun):
            if isinstance(sample, Exception):
                raise sample
            yield sample


def from_python(source: Any, *, concurrent: bool = False) -> Dataset:
    """The dicts or tuples that a map-style dataset (`len` and indexing) or any other iterable gives.

    Values may be numbers, arrays, `str`, `bytes` and Hugging Face's undecoded images. Their types come from
    the first sample, and are enforced after it. They are copied at once. The transform can index or unpack a
    sample that was a tuple. An iterable is read in order, and has no length and no shuffling. A map-style
    source is read on one thread of its own, in turns with other sources and functions. With `concurrent`,
    which is for thread-safe sources, it is read on several.
    """
    is_torch_iterable = any(base.__name__ == "IterableDataset" for base in type(source).__mro__)
    if hasattr(source, "__getitem__") and hasattr(source, "__len__") and not is_torch_iterable:
        if isinstance(source, (str, bytes)) or (isinstance(source, Mapping) and 0 not in source):
            raise ArgumentError(
                f"from_python takes a sequence of dicts, not {type(source).__name__}; see also fb.arrays"
            )
        return map_style(source, _checks.boolean("concurrent", concurrent))
    if not isinstance(source, Iterable):
        raise ArgumentError(
            f"from_python takes a map-style dataset or an iterable, not {type(source).__name__}"
        )
    return IterableDataset(source)


class Rows:
    """Columns, seen as a map-style dataset of dicts."""

    def __init__(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in self.columns.items()}
