"""Whether this thread is recording, and why samples were made real."""

from __future__ import annotations

import contextlib
import functools
import sys
import sysconfig
import threading
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from . import hooks

# Libraries that only pass a call on, so that their lines explain nothing.
_PLUMBING = ("forebay", "PIL", "numpy", "torch", "copy", "copyreg", "pickle", "contextlib", "functools")


class EagerNote(NamedTuple):
    """A reason why pixels were computed on the CPU, and the line that caused it."""

    reason: str
    file: str
    line: int


class _ThreadState(threading.local):
    notes: list[EagerNote] | None = None
    """None outside a fetch."""


_this_thread = _ThreadState()


@contextlib.contextmanager
def recording() -> Iterator[list[EagerNote]]:
    """Records on this thread for one fetch. Gives the list to which `note_eager` appends."""
    hooks.install()
    notes: list[EagerNote] = []
    outer, _this_thread.notes = _this_thread.notes, notes
    try:
        yield notes
    finally:
        _this_thread.notes = outer


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Runs the real libraries, also in the middle of a fetch."""
    outer, _this_thread.notes = _this_thread.notes, None
    try:
        yield
    finally:
        _this_thread.notes = outer


def is_recording() -> bool:
    return _this_thread.notes is not None


def note_eager(reason: str) -> None:
    """Does nothing outside a fetch. `reason` is a clause, such as "Image.getpixel needs the pixels"."""
    if (notes := _this_thread.notes) is not None:
        notes.append(EagerNote(reason, *_responsible_line()))


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _responsible_line() -> tuple[str, int]:
    """The user's innermost line within the fetch, or else the innermost line of a library such as timm."""
    in_library = None
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module, file = frame.f_globals.get("__name__") or "", frame.f_code.co_filename
        if module == "torch.utils.data._utils.fetch" and in_library:
            break
        if module.partition(".")[0] not in _PLUMBING and not hooks.is_trampoline(frame):
            if not (file.startswith(_library_folders()) or "-packages" in file):
                return file, frame.f_lineno
            in_library = in_library or (file, frame.f_lineno)
        frame = frame.f_back
    return in_library or ("<unknown>", 0)
