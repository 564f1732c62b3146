"""Keeping the interpreter up until the Rust threads that called into it have ended.

Such a thread takes the GIL once more as it ends, just after its loader is closed, to free its Python state.
If the interpreter is shutting down by then, the process crashes.
"""

import threading
import time
import weakref

_PATIENCE = 5.0


class _Mark:
    """Lives as long as a thread's Python state."""


_this_thread = threading.local()
# Without callbacks, whose code could make the ending thread give up the GIL and take it again.
_marks: set[weakref.ref[_Mark]] = set()


def note_this_thread() -> None:
    """For each function that Rust calls on a thread of its own."""
    if not hasattr(_this_thread, "mark"):
        _this_thread.mark = _Mark()
        _marks.difference_update([mark for mark in _marks.copy() if mark() is None])
        _marks.add(weakref.ref(_this_thread.mark))


def wait_for_all() -> None:
    """Gives up on a thread that is stuck in the user's code."""
    deadline = time.monotonic() + _PATIENCE
    while any(mark() is not None for mark in _marks.copy()) and time.monotonic() < deadline:
        time.sleep(0.001)
