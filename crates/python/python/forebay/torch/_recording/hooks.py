"""Replacing functions of other libraries, and putting the originals back.

A replacement must behave as the original outside a fetch, since it stays in place between fetches.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

_ABSENT = object()

_installers: list[Callable[[], None]] = []
_replaced: dict[tuple[Any, str], tuple[Any, Any]] = {}
"""For each owner and name, what the owner's own namespace held before, and the replacement."""
_lock = threading.RLock()


def installer(function: Callable[[], None]) -> Callable[[], None]:
    """Has `function` called before every fetch, by when the user may have imported further libraries."""
    _installers.append(function)
    return function


def install() -> None:
    for function in _installers:
        function()


def is_replaced(owner: Any, name: str) -> bool:
    return (owner, name) in _replaced


def replace(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    """Sets an attribute of a module or a class to `wrap(original)`, unless that has been done already."""
    if is_replaced(owner, name):
        return
    with _lock:
        if not is_replaced(owner, name):
            replacement = wrap(getattr(owner, name, None))
            _replaced[owner, name] = vars(owner).get(name, _ABSENT), replacement
            setattr(owner, name, replacement)


def remove() -> None:
    """Puts back every original, except where someone else has since replaced the replacement."""
    with _lock:
        for (owner, name), (original, replacement) in list(_replaced.items()):
            if vars(owner).get(name) is not replacement:
                continue
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
            del _replaced[owner, name]
