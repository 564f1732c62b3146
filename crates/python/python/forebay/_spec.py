"""The static types of values."""

from dataclasses import dataclass
from typing import Any

from . import _checks, _native
from ._errors import ArgumentError, Error

INTEGERS = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "int64")
DTYPES = ("bool", *INTEGERS, "float16", "bfloat16", "float32", "float64")


def dtype_name(dtype: Any, error: type[Error] = ArgumentError) -> str:
    """The name of a dtype that is given as a string, or as a type of Python, NumPy, PyTorch or JAX."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    aliases = {"bool_": "bool", "int": "int64", "float": "float64"}
    return _checks.choice("dtype", aliases.get(name, name), DTYPES, error)


@dataclass(frozen=True, init=False)
class Spec:
    """Arrays of one dtype and rank. `layout` names their axes, one letter each, as in "HWC"."""

    dtype: str
    ndim: int
    layout: str | None

    def __init__(self, dtype: Any, ndim: int, layout: str | None = None) -> None:
        ndim = _checks.integer("ndim", ndim, 0, 7)
        if layout is not None and not (isinstance(layout, str) and layout.isascii() and len(layout) == ndim):
            raise ArgumentError(f"layout must have one letter for each of the {ndim} axes, not {layout!r}")
        object.__setattr__(self, "dtype", dtype_name(dtype))
        object.__setattr__(self, "ndim", ndim)
        object.__setattr__(self, "layout", layout)


def to_native(name: str, spec: object) -> _native.Spec:
    if isinstance(spec, Spec):
        return _native.Spec(spec.dtype, spec.ndim, spec.layout)
    if isinstance(spec, str) and spec in ("bytes", "text"):
        return _native.Spec(spec, 1, None)
    raise ArgumentError(f'{name} must be "bytes", "text" or an fb.Spec, not {spec!r}')


def from_native(spec: _native.Spec) -> Spec | str:
    return spec.dtype if spec.dtype in ("bytes", "text") else Spec(spec.dtype, spec.ndim, spec.layout)
