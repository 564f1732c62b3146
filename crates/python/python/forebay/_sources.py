"""Datasets made of the user's own objects."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from . import _checks, _inputs, _native, _ranks
from ._datasets import Dataset
from ._errors import ArgumentError, SampleError, StateError
from ._python import UserCode
from ._spec import DTYPES
from ._threads import DedicatedThread, thread_of
from ._trace import Fields

T = TypeVar("T")

# How many samples are tried, in search of one that can be read and so shows the fields.
_MAX_FIELD_PROBES = 16

_BUILT_IN_FIELDS = ("index", "valid")
_FINGERPRINT_SAMPLES = 64
"""How many evenly spread samples a fingerprint covers. Saved states depend on it."""


def _check_names(names: Iterable[object]) -> None:
    for name in names:
        if name != _checks.printable(name):
            raise ArgumentError(f"a field's name must be a string, not {name!r}")
        if name in _BUILT_IN_FIELDS:
            raise ArgumentError(f"every sample already has a field {name!r}; call yours something else")


def _fields_of(sample: object) -> list[tuple[str, _native.Spec]]:
    if not isinstance(sample, Mapping) or not sample:
        raise ArgumentError(
            f'samples must be dicts, such as {{"image": ..., "label": ...}}, but the first is {sample!r:.80}'
        )
    _check_names(sample)
    fields = []
    for name, value in sample.items():
        try:
            fields.append((name, _inputs.spec_of(value)))
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"the field {name!r} must be a number, an array, str or bytes, but {error}"
            ) from None
    return fields


def copy_fields(sample: object, index: int, fields: Fields) -> list[_native.HostSample]:
    copies = []
    for name, spec in fields:
        try:
            if not isinstance(sample, Mapping) or name not in sample:
                raise TypeError("it is missing")
            copies.append(_inputs.host_sample(spec, sample[name]))
        except (TypeError, ValueError) as error:
            reason = f"the field {name!r} must be {spec} as in the first sample, but {error}"
            raise SampleError(f"cannot read sample {index}: {reason}", index, None, reason) from None
    return copies


def _holds_its_samples(source: Any) -> bool:
    """Whether indexing `source` only looks up stored values, and so runs none of the user's code."""
    if isinstance(source, _Rows):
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


def _map_style(source: Any, concurrent: bool = False) -> Dataset:
    thread = None if concurrent or _holds_its_samples(source) else _thread_of(source)

    def on_thread(work: Callable[[], T]) -> T:
        return thread.call(work) if thread else work()

    # These calls also run on the source's thread, since the first call may open files that later calls use.
    length = on_thread(lambda: len(source))
    if length == 0:
        raise ArgumentError("the dataset has no samples")
    fields = on_thread(lambda: _fields_of(_first_readable(source, length)))
    specs = dict(fields)

    def copy_sample(index: int, names: list[str]) -> list[_native.HostSample]:
        with UserCode(f"while reading sample {index}"):
            sample = source[index]
        return copy_fields(sample, index, [(name, specs[name]) for name in names])

    def read(index: int, names: list[str]) -> list[_native.HostSample]:
        return on_thread(lambda: copy_sample(index, names))

    native = _native.from_python(weakref.proxy(read), length, fields, _fingerprint(source, fields))
    return Dataset(native, callbacks=read)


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
        self._specs = _fields_of(first)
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
    """The dicts that a map-style dataset (`len` and indexing) or any other iterable gives.

    Values may be numbers, arrays, `str` and `bytes`. Their types come from the first sample, and are
    enforced after it. They are copied at once. An iterable is read in order, and has no length and no
    shuffling. A map-style source is read on one thread of its own, in turns with other sources and
    functions. With `concurrent`, which is for thread-safe sources, it is read on several.
    """
    is_torch_iterable = any(base.__name__ == "IterableDataset" for base in type(source).__mro__)
    if hasattr(source, "__getitem__") and hasattr(source, "__len__") and not is_torch_iterable:
        if isinstance(source, (str, bytes)) or (isinstance(source, Mapping) and 0 not in source):
            raise ArgumentError(
                f"from_python takes a sequence of dicts, not {type(source).__name__}; see also fb.arrays"
            )
        return _map_style(source, _checks.boolean("concurrent", concurrent))
    if not isinstance(source, Iterable):
        raise ArgumentError(
            f"from_python takes a map-style dataset or an iterable, not {type(source).__name__}"
        )
    return IterableDataset(source)


class _Rows:
    """Columns, seen as a map-style dataset of dicts."""

    def __init__(self, columns: Mapping[str, Sequence[Any]]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: column[index] for name, column in self.columns.items()}


def _as_array(column: Any) -> Any:
    """A view of the column as one numeric array, or None if it is not one."""
    if (
        not isinstance(column, (np.ndarray, range))
        and not hasattr(column, "__dlpack__")
        and not _inputs.is_plain(column)
    ):
        return None
    try:
        array, dtype = _inputs.to_numpy(column)
    except (TypeError, ValueError):
        return None
    return array.view() if array.dtype.isnative and array.dtype.name == dtype in DTYPES else None


def arrays(**arrays: Any) -> Dataset:
    """A dataset whose sample `i` has row `i` of each array, under its keyword.

    Numeric arrays, memory-mapped and strided ones too, are read in place without the GIL. Lists of
    text, bytes or arrays of differing shapes work as well, as with `from_python`.
    """
    _check_names(arrays)
    try:
        rows = {name: len(column) for name, column in arrays.items() if not isinstance(column, (str, bytes))}
    except TypeError:
        rows = {}
    if not arrays or len(rows) < len(arrays) or len(set(rows.values())) > 1:
        raise ArgumentError(
            f"arrays takes keywords whose arrays have equal numbers of rows, not {rows or list(arrays)}"
        )
    views = {name: _as_array(column) for name, column in arrays.items()}
    if any(view is None for view in views.values()):
        return _map_style(
            _Rows({name: arrays[name] if view is None else view for name, view in views.items()})
        )

    columns = []
    for name, view in views.items():
        # Find the range of bytes that the view covers. With a negative stride, the range starts before the
        # first element.
        extents = [
            (length - 1) * stride
            for length, stride in zip(view.shape, view.strides, strict=True)
            if view.size
        ]
        before = -sum(extent for extent in extents if extent < 0)
        size = sum(map(abs, extents)) + view.itemsize if view.size else 0
        memory: _native._NumpyBytes = {"owner": view, "address": view.ctypes.data - before, "len": size}
        columns.append((name, memory, view.dtype.name, view.shape, before, view.strides))
    return Dataset(_native.arrays(columns))
