"""Replacing functions of other libraries, and putting the originals back.

A replacement must behave as the original outside a fetch, since it stays in place between fetches.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

_ABSENT = object()

_installers: list[Callable[[], None]] = []
_replaced: dict[tuple[Any, str], tuple[Any, Any]] = {}
"""For each owner and name, what the owner's own namespace held before, and the replacement."""
_redirected: dict[FunctionType, FunctionType] = {}
"""For each function whose code was exchanged, a copy of the function as it was."""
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


def _trampoline(*args: Any, _forebay_replacement: Any, **kwargs: Any) -> Any:
    return _forebay_replacement(*args, **kwargs)


def is_trampoline(frame: FrameType) -> bool:
    """Such a frame has the globals of the redirected function, and so seems to belong to its library."""
    return frame.f_code is _trampoline.__code__


def redirect(function: Any, wrap: Callable[[Any], Any]) -> None:
    """Makes a module's function call `wrap(original)`, unless that has been done already.

    The function keeps its identity. So this reaches those who hold the function already, such as a transform
    or torchvision's table of kernels, and they can still be pickled. A closure cannot take other code, and
    is left alone.
    """
    if function in _redirected or type(function) is not FunctionType or function.__closure__:
        return
    with _lock:
        if function not in _redirected:
            original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
            original.__kwdefaults__ = function.__kwdefaults__
            original.__annotations__ = function.__annotations__
            _redirected[function] = original
            # TorchScript compiles what the second gives in the function's place.
            vars(function).update(__wrapped__=original, __prepare_scriptable__=lambda: original)
            function.__kwdefaults__ = {
                **(original.__kwdefaults__ or {}),
                "_forebay_replacement": wrap(original),
            }
            function.__code__ = _trampoline.__code__


def remove() -> None:
    """Puts back every original, except where someone else has since replaced the replacement."""
    with _lock:
        while _redirected:
            function, as_it_was = _redirected.popitem()
            function.__code__, function.__kwdefaults__ = as_it_was.__code__, as_it_was.__kwdefaults__
            del vars(function)["__wrapped__"], vars(function)["__prepare_scriptable__"]
        for (owner, name), (original, replacement) in list(_replaced.items()):
            if vars(owner).get(name) is not replacement:
                continue
            if original is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
            del _replaced[owner, name]
