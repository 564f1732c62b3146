"""`fb.table`: a dataset from the columns of a dict, or of a pandas, Polars or Arrow table."""

from __future__ import annotations

import datetime
import decimal
import json
import logging
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _checks, _inputs, _native
from ._arrays import as_array, describe
from ._datasets import Dataset
from ._errors import ArgumentError
from ._opening import class_names


def _is_a(given: object, module: str, *classes: str) -> bool:
    """Checks the class without importing its module."""
    return isinstance(given, tuple(getattr(sys.modules.get(module), name, ()) for name in classes))


def _named_columns(table: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(table, Mapping):
        return table.items()
    if _is_a(table, "pandas", "DataFrame"):
        # An index with a name holds data, as after `set_index("id")`.
        levels = [
            (name, table.index.get_level_values(name).to_series()) for name in table.index.names if name
        ]
        return [*table.items(), *((name, level) for name, level in levels if name not in table.columns)]
    if _is_a(table, "polars", "DataFrame"):
        return [(column.name, column) for column in table.get_columns()]
    if _is_a(table, "pyarrow", "Table", "RecordBatch"):
        return zip(table.column_names, table.columns, strict=True)
    raise ArgumentError(
        f"table takes a dict of columns, or a pandas, Polars or Arrow table, not {type(table).__name__}"
    )


def _arrow_dtype(kind: Any) -> Any:
    """NumPy's dtype for the numbers in an Arrow type, however many lists are around them."""
    types = sys.modules["pyarrow"].types
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    return np.dtype(kind.to_pandas_dtype()) if is_number else None


def _polars_dtype(kind: Any) -> Any:
    while hasattr(kind, "inner"):
        kind = kind.inner
    polars = sys.modules["polars"]
    is_number = kind.is_integer() or kind.is_float() or kind == polars.Boolean
    return polars.Series([], dtype=kind).to_numpy().dtype if is_number else None


def _unpack(name: str, column: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yields the name, the values and the dtype of the column, or of each member if it is a struct.

    The values are a numeric array or a list, in which None is missing. The dtype is None if it is not known.
    """
    if _is_a(column, "pandas", "Series"):
        if hasattr(column.dtype, "pyarrow_dtype"):
            yield from _unpack(name, sys.modules["pyarrow"].array(column))
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            yield name, column.to_numpy(), None
        else:
            values = [
                None if is_missing else value for value, is_missing in zip(column, column.isna(), strict=True)
            ]
            yield name, values, getattr(column.dtype, "numpy_dtype", None)
    elif _is_a(column, "polars", "Series"):
        is_struct = isinstance(column.dtype, sys.modules["polars"].Struct)
        if is_struct and not _inputs.is_file_struct(column.struct.fields):
            for member in column.struct.unnest().get_columns():
                yield from _unpack(f"{name}.{member.name}", member)
        else:
            dtype = _polars_dtype(column.dtype)
            is_plain = dtype is not None and not column.dtype.is_nested() and not column.null_count()
            yield name, column.to_numpy() if is_plain else column.to_list(), dtype
    elif _is_a(column, "pyarrow", "Array", "ChunkedArray"):
        types = sys.modules["pyarrow"].types
        if hasattr(column.type, "storage_type"):
            stored = [chunk.storage for chunk in getattr(column, "chunks", [column])]
            yield from _unpack(name, sys.modules["pyarrow"].chunked_array(stored, column.type.storage_type))
        elif types.is_struct(column.type) and not _inputs.is_file_struct([each.name for each in column.type]):
            for member, values in zip(column.type, column.flatten(), strict=True):
                yield from _unpack(f"{name}.{member.name}", values)
        else:
            dtype = _arrow_dtype(column.type)
            is_plain = dtype is not None and types.is_primitive(column.type) and not column.null_count
            yield name, np.asarray(column) if is_plain else column.to_pylist(), dtype
    elif isinstance(column, (str, bytes, Mapping, set, frozenset)) or not hasattr(column, "__len__"):
        raise ArgumentError(f"the column {name!r} must be a list or an array, not {type(column).__name__}")
    elif isinstance(column, np.ma.MaskedArray) or (array := as_array(column)) is None:
        yield name, column.tolist() if isinstance(column, np.ma.MaskedArray) else list(column), None
    else:
        yield name, array, None


def _plain(value: Any) -> Any:
    """The value as a number, an array, `str`, `bytes`, a dict or None."""
    if isinstance(value, (str, int, float)) or value is None:
        return value
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (os.PathLike, uuid.UUID)):
        return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    if isinstance(value, (datetime.date, datetime.time, np.datetime64)):
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
    if isinstance(value, (datetime.timedelta, decimal.Decimal)):
        return float(value) if isinstance(value, decimal.Decimal) else value.total_seconds()
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        items = [_plain(item) for item in value]
        if items and all(isinstance(item, Mapping) for item in items):
            return {key: [item.get(key) for item in items] for key in items[0]}
        return None if any(item is None for item in items) else items
    return value


def _strings(name: str, values: Sequence[Any], kind: str) -> _native._Column:
    spec = _native.Spec(kind, 1, None)
    rows: list[_native.HostSample | None] = []
    for at, value in enumerate(values):
        # pandas fills the gaps in a column of text with NaN.
        is_missing = value is None or (isinstance(value, float) and value != value)
        try:
            rows.append(None if is_missing else _inputs.host_sample(spec, value))
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"the column {name!r} is {kind}, but in row {at} {error}") from None
    return spec, rows


def _numbers(name: str, values: Sequence[Any], dtype: Any) -> _native._Column:
    arrays = {}
    for at, value in enumerate(values):
        try:
            if value is not None:
                arrays[at] = _inputs.to_numpy(value)[0]
        except (TypeError, ValueError) as error:
            raise ArgumentError(
                f"the column {name!r} must hold numbers within int64, arrays, text or bytes, "
                f"but in row {at} {error}"
            ) from None
    # An empty list says nothing about the type or the axes.
    telling = [array for array in arrays.values() if array.size] or list(arrays.values()) or [np.array(0.0)]
    dtype = np.result_type(*{array.dtype for array in telling}) if dtype is None else dtype
    spec = _native.Spec("int64" if dtype == np.uint64 else dtype.name, telling[0].ndim, None)
    rows: list[_native.HostSample | None] = [None] * len(values)
    for at, array in arrays.items():
        if not array.size and array.ndim < spec.ndim:
            array = np.empty(array.shape + telling[0].shape[array.ndim :])
        if array.ndim != spec.ndim:
            raise ArgumentError(f"the column {name!r} is {spec}, but row {at} has the shape {array.shape}")
        rows[at] = array.shape, array.astype(spec.dtype).tobytes()
    return spec, rows


def _convert(name: str, values: Any, dtype: Any) -> Iterator[tuple[str, _native._Column]]:
    """Yields the fields of a column that `_unpack` gave."""
    if (array := None if isinstance(values, list) else as_array(values)) is not None:
        yield name, describe(array)
        return
    values = [_plain(value) for value in values]
    dicts = [value for value in values if isinstance(value, Mapping)]
    if dicts and all(map(_inputs.is_file_struct, dicts)):
        yield name, _strings(name, [value and value["bytes"] for value in values], "bytes")
        if any(value["bytes"] is None and value["path"] for value in dicts):
            yield f"{name}.path", _strings(name, [value and value["path"] for value in values], "text")
    elif dicts:
        for key in dict.fromkeys(key for value in dicts for key in value):
            members: list[Any] = [
                value.get(key) if isinstance(value, Mapping) else None if value != [] else []
                for value in values
            ]
            yield from _convert(f"{name}.{key}", members, None)
    elif any(isinstance(value, (bytes, bytearray)) for value in values):
        yield name, _strings(name, values, "bytes")
    elif any(isinstance(value, list) and value and isinstance(value[0], str) for value in values):
        texts = [
            None if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            for value in values
        ]
        yield name, _strings(name, texts, "text")
    elif any(isinstance(value, str) for value in values):
        yield name, _strings(name, values, "text")
    else:
        yield name, _numbers(name, values, dtype)


def _numbered(values: Any, classes: list[str]) -> list[int | None]:
    """Each label as its number among `classes`. If no class is named with a number, labels may be numbers."""
    numbers = {name: number for number, name in enumerate(classes)}
    if not any(name.lstrip("-").isdigit() for name in classes):
        numbers.update((str(number), number) for number in range(len(classes)))

    def number(label: Any) -> int | None:
        if label is None or label != label:
            return None
        name = str(int(label) if isinstance(label, float) and label.is_integer() else label)
        return numbers[name if name in numbers else _checks.choice("class", name, classes)]

    return [number(label) for label in (values if isinstance(values, list) else values.tolist())]


def _fields_of(name: str, column: Any, classes: list[str] | None) -> list[tuple[str, _native._Column]]:
    fields: list[tuple[str, _native._Column]] = []
    for member, values, dtype in _unpack(name, column):
        if classes is not None:
            values, dtype = _numbered(values, classes), np.dtype(np.int64)
        fields += _convert(member, values, dtype)
    return fields


def table(columns: Any, *, classes: Iterable[str] | None = None) -> Dataset:
    """The rows of a dict of lists or arrays, or of a pandas, Polars or Arrow table.

    Numeric arrays are read in place, and all else is copied. A missing value is a bad sample if the transform
    uses its column. With `classes`, the names in the column `label` become their numbers in that list.
    `with_file` adds the files that the rows name.
    """
    names = class_names(classes)
    fields: list[tuple[str, _native._Column]] = []
    for given, column in _named_columns(columns):
        name = _checks.printable(given)
        try:
            fields += _fields_of(name, column, names if name == "label" else None)
        except Exception as error:
            # A frame often has columns that training does not need, but a dict's were chosen.
            if isinstance(columns, Mapping) or (name == "label" and names is not None):
                raise
            logging.getLogger("forebay").warning("the table's column %r is left out: %s", name, error)
    return Dataset(_native.table(fields, names))
