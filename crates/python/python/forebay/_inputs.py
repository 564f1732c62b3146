"""From users' objects to batches."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _native
from ._errors import ArgumentError


def _sample(spec: _native.Spec, given: Any) -> tuple[tuple[int, ...], bytes]:
    """A sample's shape and bytes. Raises TypeError or ValueError with what is wrong."""
    if spec.dtype == "text":
        if not isinstance(given, str):
            raise TypeError(f"it is {type(given).__name__}")
        data = given.encode(errors="surrogateescape")
        return (len(data),), data
    if spec.dtype == "bytes" and isinstance(given, (bytes, bytearray, memoryview)):
        data = bytes(given)
        return (len(data),), data

    dtype = "uint8" if spec.dtype == "bytes" else spec.dtype
    array = np.asarray(given)
    if array.dtype.kind in "SUO":
        raise TypeError(f"it is {type(given).__name__}")
    if isinstance(given, (int, float, list, tuple)) and spec.dtype != "bytes":
        # Python's numbers have no dtype of their own, so they take any that holds them.
        converted = array.astype(dtype)
        array = converted if converted.dtype.kind == "f" or np.array_equal(converted, array) else array
    if array.dtype.name != dtype or array.ndim != spec.ndim:
        raise ValueError(f"it is {array.dtype.name} with shape {array.shape}")
    return array.shape, array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()


def batch(name: str, spec: _native.Spec, samples: Any) -> _native.TensorList:
    single = (
        isinstance(samples, (str, bytes, bytearray, memoryview, Mapping)) or getattr(samples, "ndim", 1) == 0
    )
    if single or not isinstance(samples, Iterable):
        raise ArgumentError(f"the input {name!r} must be a list of samples, not one {type(samples).__name__}")
    converted = []
    for row, given in enumerate(samples):
        try:
            converted.append(_sample(spec, given))
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"sample {row} of the input {name!r} must be {spec}, but {error}") from None
    return _native.from_samples(spec, converted)
