"""Replacing the leaves of a batch."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections import UserDict, UserList
from collections.abc import Callable
from typing import Any

_DEEPEST = 32
"""Ends the walk in a container that holds itself."""
_SCALARS = frozenset((str, int, float, bytes, bool, type(None)))


def _is_simple_tuple(item: Any) -> bool:
    return type(item) is tuple or (isinstance(item, tuple) and hasattr(item, "_make"))


def _is_only_attributes(item: Any) -> bool:
    """Whether copying or pickling the object takes its attributes, and runs no code of its class."""
    names = "__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__copy__"
    is_own = any(getattr(type(item), name, None) is not getattr(object, name, None) for name in names)
    return not (is_own or hasattr(item, "__getattr__"))


def _attributes(item: Any, kind: type) -> list[tuple[str, Any]]:
    if isinstance(item, type):
        return []
    if dataclasses.is_dataclass(item):
        return [(field.name, getattr(item, field.name, None)) for field in dataclasses.fields(item)]
    # Any other object may refer to half of the program, so the walk goes no further than its own tensors.
    found = vars(item).items() if type(item).__dictoffset__ and _is_only_attributes(item) else ()
    return [(name, value) for name, value in found if isinstance(value, kind)]


def replaced(item: Any, kind: type, replace: Callable[[Any], Any], depth: int = 0) -> Any:
    """Applies `replace` to each leaf of `kind`.

    A container is copied only if something in it changes, and never changed itself, as a dataset may keep it.
    So only those containers are entered whose copies are known to be independent.
    """
    if isinstance(item, kind):
        return replace(item)
    parts: Any
    write: Callable[[Any, Any, Any], None] = operator.setitem
    if isinstance(item, (dict, UserDict)):
        parts = item.items()
    elif isinstance(item, (list, UserList)) or _is_simple_tuple(item):
        parts = enumerate(item)
    else:
        parts, write = _attributes(item, kind), object.__setattr__
    changes = {
        key: new
        for key, part in (parts if depth < _DEEPEST else ())
        if type(part) not in _SCALARS and (new := replaced(part, kind, replace, depth + 1)) is not part
    }
    if not changes:
        return item
    if _is_simple_tuple(item):
        return getattr(item, "_make", tuple)([changes.get(at, part) for at, part in enumerate(item)])
    clone = copy.copy(item)
    for key, new in changes.items():
        write(clone, key, new)
    return clone
