"""The arguments that datasets of files share, and the wait while one opens."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from . import _checks, _native, _spec
from ._errors import ArgumentError

Place: TypeAlias = str | bytes | os.PathLike[Any]
Types: TypeAlias = Mapping[str, _spec.Spec | str]
Result = TypeVar("Result")


def _file_name(name: str, given: Any) -> str:
    try:
        text = os.fsdecode(given)
        os.fsencode(text)
    except (TypeError, ValueError):
        raise ArgumentError(f"{name} must be a file name, not {type(given).__name__}") from None
    return text


def place(name: str, given: Any) -> str:
    """A path or a URL as a string, with `~` expanded."""
    return os.path.expanduser(_file_name(name, given))


def class_names(classes: Iterable[str] | None) -> list[str] | None:
    if classes is None:
        return None
    if isinstance(classes, (str, bytes, set, frozenset)) or not isinstance(classes, Iterable):
        raise ArgumentError(f"classes must be a list of names, not {classes!r}")
    return [_file_name("a class", name) for name in classes]


def items_of(name: str, given: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    if not isinstance(given or {}, Mapping):
        raise ArgumentError(f"{name} must be a dict, not {type(given).__name__}")
    return [(_checks.printable(key), value) for key, value in (given or {}).items()]


def storage(
    options: Mapping[str, Any] | None, max_file_size: int, headers: Mapping[str, str] | None = None
) -> "_native._Storage":
    items, header_items = items_of("storage_options", options), items_of("headers", headers)
    for _, value in header_items:
        if not isinstance(value, str):
            raise ArgumentError(f"a header's value must be a string, not {type(value).__name__}")
    return {
        "options": [(name, _checks.printable(value)) for name, value in items if value is not None],
        "headers": [(name, _checks.printable(value)) for name, value in header_items],
        "max_file_size": _checks.integer("max_file_size", max_file_size, 1),
    }


def field_types(types: Types | None) -> list[tuple[str, _native.Spec]]:
    def spec(given: Any) -> Any:
        return given if isinstance(given, _spec.Spec) or given in ("bytes", "text") else _spec.Spec(given, 0)

    return [(name, _spec.to_native(name, spec(given))) for name, given in items_of("types", types)]


def interruptibly(work: Callable[[], Result]) -> Result:
    """Runs a long Rust call on another thread, so that Ctrl-C can interrupt the wait."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, name="fb-list", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
        _native.log_warnings()
    return future.result()
