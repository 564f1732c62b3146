"""Replacing the leaves of a batch."""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict, UserList
from collections.abc import Callable
from typing import Any

_DEEPEST = 32
"""Ends the walk in a container that holds itself."""
_SCALARS = frozenset((str, int, float, bytes, bool, type(None)))


def _is_simple_tuple(item: Any) -> bool:
    return type(item) is tuple or (isinstance(item, tuple) and hasattr(item, "_make"))


def replaced(item: Any, kind: type, replace: Callable[[Any], Any], depth: int = 0) -> Any:
    """Applies `replace` to each leaf of `kind`.

    A container is copied only if something in it changes, and never changed itself, as a dataset may keep it.
    So only those containers are entered whose copies are known to be independent.
    """
    if isinstance(item, kind):
        return replace(item)
    is_dataclass = False
    parts: Any
    if isinstance(item, (dict, UserDict)):
        parts = item.items()
    elif isinstance(item, (list, UserList)) or _is_simple_tuple(item):
        parts = enumerate(item)
    elif is_dataclass := dataclasses.is_dataclass(item) and not isinstance(item, type):
        parts = [(field.name, getattr(item, field.name, None)) for field in dataclasses.fields(item)]
    else:
        return item
    changes = {
        key: new
        for key, part in (parts if depth < _DEEPEST else ())
        if type(part) not in _SCALARS and (new := replaced(part, kind, replace, depth + 1)) is not part
    }
    if not changes:
        return item
    if isinstance(item, tuple):
        return getattr(item, "_make", tuple)([changes.get(at, part) for at, part in enumerate(item)])
    clone = copy.copy(item)
    for key, new in changes.items():
        if is_dataclass:
            object.__setattr__(clone, key, new)
        else:
            clone[key] = new
    return clone
