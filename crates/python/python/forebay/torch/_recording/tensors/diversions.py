"""Hooks that try to record a call of a library's function as a whole."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from .. import hooks

Attempt: TypeAlias = Callable[..., Any]
Refusals: TypeAlias = tuple[type[Exception], ...]


def _diverted(attempt: Attempt, refusals: Refusals, original: Any) -> Any:
    def diverted(*args: Any, **kwargs: Any) -> Any:
        try:
            if (result := attempt(original, *args, **kwargs)) is not None:
                return result
        except refusals:
            pass  # If the arguments are wrong, the original raises the real error.
        return original(*args, **kwargs)

    return diverted


def diverts(*paths: str, refusals: Refusals = (Exception,)) -> Callable[[Attempt], Attempt]:
    """Has `attempt(original, ...)` tried first in each call of the functions, once they are imported.

    If it gives None or raises one of `refusals`, the original is called.
    """
    places = [path.rsplit(".", 1) for path in paths]

    def register(attempt: Attempt) -> Attempt:
        @hooks.installer
        def install() -> None:
            for module, name in places:
                # Another library may have put a function of its own there, which may do anything.
                if (
                    getattr(function := getattr(sys.modules.get(module), name, None), "__module__", "")
                    == module
                ):
                    hooks.redirect(function, functools.partial(_diverted, attempt, refusals))

        return attempt

    return register
