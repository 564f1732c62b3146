"""Checks of users' arguments. They run before Rust is called, so that an error can name the argument."""

import operator
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from . import _native
from ._errors import ArgumentError, Error

MAX_U64 = 2**64 - 1


def printable(text: object) -> str:
    """`text` as a string that Rust accepts, even if it came from a file name that is not UTF-8."""
    return str(text).encode(errors="backslashreplace").decode()


def unknown_name(what: str, name: object, known: Collection[str]) -> str:
    return _native.unknown_name(what, printable(name), list(known))


def integer(name: str, value: Any, low: int, high: int = MAX_U64, error: type[Error] = ArgumentError) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise error(f"{name} must be an integer, not {value!r}") from None
    if isinstance(value, bool) or not low <= number <= high:
        raise error(f"{name} must be an integer from {low} to {high}, not {value!r}")
    return number


def boolean(name: str, value: Any, error: type[Error] = ArgumentError) -> bool:
    if not (isinstance(value, int) or type(value).__module__ == "numpy") or value not in (False, True):
        raise error(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: object, choices: Collection[str], error: type[Error] = ArgumentError) -> str:
    if not isinstance(value, str) or value not in choices:
        raise error(unknown_name(name, value, choices))
    return value


def vector(name: str, given: Any, kinds: str, what: str) -> Any:
    """`given` as a one-dimensional NumPy array. `kinds` lists the allowed values of `dtype.kind`."""
    try:
        given = given.detach().cpu() if hasattr(given, "detach") else given
        array = np.asarray(list(given) if isinstance(given, Iterator) else given)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.ndim != 1 or (array.size and array.dtype.kind not in kinds):
        raise ArgumentError(f"{name} must be a sequence of {what}, not {given!r:.80}")
    return array


def indices(array: Any, count: int, error: type[Exception] = ArgumentError) -> Any:
    """Indices among `count` samples as int64, with the negative ones counted from the end."""
    outside = array[(array < -count) | (array >= count)]
    if outside.size:
        raise error(f"there is no sample {outside[0]} among {count}")
    return array.astype(np.int64) % (count or 1)
