"""Nests of dicts, tuples and lists."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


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
    """The same nest around other leaves, which are made in the order of `leaves`."""
    if isinstance(nest, Mapping):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if isinstance(nest, (tuple, list)):
        items = [map_leaves(function, item) for item in nest]
        if isinstance(nest, list):
            return items
        return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)
    return function(nest)
