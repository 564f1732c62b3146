"""Reading single samples and whole columns, without a loader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _frameworks, _native
from ._errors import ArgumentError
from ._opening import interruptibly
from ._trace import Output

_STEP = 1 << 16
"""How many samples of a column are read at a time."""


def _values(samples: _native.TensorList, name: str, dtype: str) -> Any:
    """An array of the samples if they are numbers of one shape, and otherwise a list."""
    if dtype == "bfloat16":
        raise ArgumentError(f"{name!r} is bfloat16, which NumPy lacks; read it through a Loader")
    is_ragged = not samples._is_uniform()
    if dtype in ("text", "bytes") or is_ragged:
        return _frameworks.load("numpy").convert(Output(name, dtype, is_ragged), samples)
    return np.array(samples)


def _read(
    dataset: _native.Dataset, indices: Any, names: Sequence[str], *, is_lenient: bool = False
) -> tuple[list[Any], list[int]]:
    packed = np.asarray(indices, np.uint64).tobytes()
    lists, bad = interruptibly(lambda: dataset.read(packed, names, is_lenient))
    specs = dict(dataset.fields())
    return [
        _values(samples, name, specs[name].dtype) for samples, name in zip(lists, names, strict=True)
    ], bad


def _steps(dataset: _native.Dataset) -> Iterator[Any]:
    return (np.arange(first, min(first + _STEP, len(dataset))) for first in range(0, len(dataset), _STEP))


def sample(dataset: _native.Dataset, index: int) -> dict[str, Any]:
    names = [name for name, _ in dataset.fields()]
    values = [column[0] for column in _read(dataset, [index], names)[0]]
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in zip(names, values, strict=True)
    }


def column(dataset: _native.Dataset, name: str) -> Any:
    parts = [_read(dataset, indices, [name])[0][0] for indices in _steps(dataset)]
    if all(isinstance(part, np.ndarray) for part in parts) and len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return [value for part in parts for value in part]


def rows(dataset: _native.Dataset, names: Sequence[str]) -> Iterator[dict[str, Any] | None]:
    """These fields of each sample, as Python's own values. A sample that cannot be read is None."""
    for indices in _steps(dataset):
        columns, bad = _read(dataset, indices, names, is_lenient=True) if names else ([], [])
        columns, left_out = [each if isinstance(each, list) else each.tolist() for each in columns], set(bad)
        for index, *values in zip(indices.tolist(), *columns, strict=True):
            yield None if index in left_out else {"index": index, **dict(zip(names, values, strict=True))}
