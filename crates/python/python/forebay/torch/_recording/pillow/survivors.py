"""Keeping a user's cache of images no larger than it would be without recording.

A small copy of a large photo holds the whole file for as long as it records. So it is made real once it has
outlived a fetch and the next one. A generator's last image, which lives into the next fetch, is spared.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .recorded import RecordedCore


class _Generations(threading.local):
    def __init__(self) -> None:
        self.young: list[weakref.ref[RecordedCore]] = []
        self.old: list[weakref.ref[RecordedCore]] = []


_this_thread = _Generations()


def watch(core: RecordedCore) -> None:
    _this_thread.young.append(weakref.ref(core))


def make_real() -> None:
    """For the start of each fetch."""
    oldest, _this_thread.old, _this_thread.young = _this_thread.old, _this_thread.young, []
    for reference in oldest:
        if (core := reference()) is not None:
            # A damaged file raises again where the user's code reads the pixels.
            with contextlib.suppress(OSError):
                core.real()
                del core.recipe
