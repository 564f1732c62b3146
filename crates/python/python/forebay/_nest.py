"""Nests: dicts, tuples and lists inside each other, to any depth. Anything else in a nest is a leaf."""

import collections
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._errors import GraphError


def leaves(nest: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf with its path, such as `['views'][0]`."""
    if isinstance(nest, Mapping):
        for key, item in nest.items():
            yield from leaves(item, f"{path}[{key!r}]")
    elif isinstance(nest, (tuple, list)):
        for at, item in enumerate(nest):
            yield from leaves(item, f"{path}[{at}]")
    else:
        yield path, nest


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """A copy of `nest` with `function` applied to each leaf, in the order of `leaves`."""
    if isinstance(nest, Mapping):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if isinstance(nest, (tuple, list)):
        items = [map_leaves(function, item) for item in nest]
        if isinstance(nest, list):
            return items
        return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)
    return function(nest)


def to_json(nest: Any) -> Any:
    """Encodes a nest of integers so that JSON preserves the containers' types and the order of keys."""
    if isinstance(nest, Mapping):
        if not all(key is None or type(key) in (str, int, bool) for key in nest):
            raise GraphError(f"only strings and integers can be serialized as keys, not {list(nest)!r}")
        return {"dict": [[key, to_json(item)] for key, item in nest.items()]}
    if isinstance(nest, (tuple, list)):
        stored: dict[str, Any] = {
            "list" if isinstance(nest, list) else "tuple": [to_json(item) for item in nest]
        }
        fields = getattr(nest, "_fields", None)
        return stored if fields is None else stored | {"name": type(nest).__name__, "fields": fields}
    return nest


def from_json(stored: Any) -> Any:
    """Undoes `to_json`. Raises TypeError, ValueError or KeyError for anything else."""
    if not isinstance(stored, dict):
        return operator.index(stored)
    if "dict" in stored:
        return {key: from_json(item) for key, item in stored["dict"]}
    if "list" in stored:
        return [from_json(item) for item in stored["list"]]
    items = [from_json(item) for item in stored["tuple"]]
    make: Any = collections.namedtuple
    return make(stored["name"], stored["fields"], rename=True)(*items) if "name" in stored else tuple(items)
