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
    file: str = ""
    """Empty if no line is to blame."""
    line: int = 0


class Notes(list[EagerNote]):
    """One note for each image of a fetch that was made real, and what else the fetch has to remember."""

    obstacle: EagerNote | None = None
    """Why no image of this loader may record."""
    can_be_repeated = True
    """Whether the dataset can be asked again, should a file fail in the replay."""
    has_loaded_a_file = False
    preloaded: EagerNote | None = None
    """Names the first line that used an image which had its pixels already."""
    pixel_bytes = 0
    """The size of the decoded files whose pixels wait for the replay."""


class _ThreadState(threading.local):
    notes: Notes | None = None
    """None outside a fetch."""


_this_thread = _ThreadState()


@contextlib.contextmanager
def recording(obstacle: EagerNote | None = None, can_be_repeated: bool = True) -> Iterator[Notes]:
    """Records on this thread for one fetch. Gives the list to which `note_eager` appends."""
    hooks.install()
    notes = Notes()
    notes.obstacle, notes.can_be_repeated = obstacle, can_be_repeated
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


def current_notes() -> Notes:
    assert _this_thread.notes is not None, "only a fetch has notes"
    return _this_thread.notes


def admits_an_image() -> bool:
    """Whether a new image may start to record. If not, the reason is noted."""
    notes = current_notes()
    if notes.obstacle:
        notes.append(notes.obstacle)
    return not notes.obstacle


def note_preloaded() -> None:
    """For an image that is real. If no file has been loaded, then the image comes from elsewhere."""
    notes = current_notes()
    if not (notes or notes.has_loaded_a_file or notes.preloaded):
        reason = "the image has its pixels already, as when it is loaded in __init__ or on another thread"
        notes.preloaded = EagerNote(reason, *_responsible_line())


def note_eager(reason: str) -> None:
    """Does nothing outside a fetch. `reason` is a clause, such as "Image.getpixel needs the pixels"."""
    if (notes := _this_thread.notes) is not None:
        notes.append(EagerNote(reason, *_responsible_line()))


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_users(module: str, file: str) -> bool:
    """Whether code is the program's own, and not an installed library's."""
    is_installed = file.startswith(_library_folders()) or "-packages" in file
    return not is_installed and module.partition(".")[0] not in _PLUMBING


def _responsible_line() -> tuple[str, int]:
    """The user's innermost line within the fetch, or else the innermost line of a library such as timm."""
    in_library = None
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module, file = frame.f_globals.get("__name__") or "", frame.f_code.co_filename
        if module == "torch.utils.data._utils.fetch" and in_library:
            break
        if module.partition(".")[0] not in _PLUMBING and not hooks.is_trampoline(frame):
            if is_users(module, file):
                return file, frame.f_lineno
            in_library = in_library or (file, frame.f_lineno)
        frame = frame.f_back
    return in_library or ("", 0)
