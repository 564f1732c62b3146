"""Datasets whose samples are the rows of arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _inputs, _native
from ._datasets import Dataset
from ._errors import ArgumentError
from ._sources import Rows, check_names, map_style
from ._spec import DTYPES


def as_array(column: Any) -> Any:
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


def describe(view: Any) -> _native._NumpyArray:
    """Where a result of `as_array` lies in memory, for Rust to read it in place."""
    # With a negative stride, the range of bytes that the view covers starts before its first element.
    extents = [
        (length - 1) * stride for length, stride in zip(view.shape, view.strides, strict=True) if view.size
    ]
    before = -sum(extent for extent in extents if extent < 0)
    size = sum(map(abs, extents)) + view.itemsize if view.size else 0
    memory: _native._NumpyBytes = {"owner": view, "address": view.ctypes.data - before, "len": size}
    return memory, view.dtype.name, view.shape, before, view.strides


def arrays(**arrays: Any) -> Dataset:
    """A dataset whose sample `i` has row `i` of each array, under its keyword.

    Numeric arrays, memory-mapped and strided ones too, are read in place without the GIL. Lists of
    text, bytes or arrays of differing shapes work as well, as with `from_python`.
    """
    check_names(arrays)
    try:
        rows = {name: len(column) for name, column in arrays.items() if not isinstance(column, (str, bytes))}
    except TypeError:
        rows = {}
    if not arrays or len(rows) < len(arrays) or len(set(rows.values())) > 1:
        raise ArgumentError(
            f"arrays takes keywords whose arrays have equal numbers of rows, not {rows or list(arrays)}"
        )
    views = {name: as_array(column) for name, column in arrays.items()}
    if any(view is None for view in views.values()):
        return map_style(Rows({name: arrays[name] if view is None else view for name, view in views.items()}))

    return Dataset(_native.arrays([(name, describe(view)) for name, view in views.items()]))
