"""Ends Forebay's threads at exit, while the interpreter and the GPU driver still work."""

from __future__ import annotations

import atexit
import weakref
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from ._background import Background
    from ._runner import Native

backgrounds: weakref.WeakSet[Background] = weakref.WeakSet()
engines: weakref.WeakSet[Native] = weakref.WeakSet()


class _LastStep:
    """Runs after all exit handlers, the user's too: `atexit` only then lets go of their arguments."""

    is_due = False
    """It stays false where the handlers are dropped and not run, as in a child of `multiprocessing`."""

    def __del__(self) -> None:
        if self.is_due:
            _native.shut_out_other_threads()


def _shut_down(last_step: _LastStep) -> None:
    last_step.is_due = True
    # First the Python threads that read ahead, since they take batches from engines or feed them.
    for background in list(backgrounds):
        background.stop()
        background.join()
    # Then the engines. Closing one tells its Rust threads to end.
    for engine in list(engines):
        engine.close()
    # Last the Rust threads that have called Python, since each takes the GIL once more as it ends.
    _native.wait_for_attached_threads()


atexit.register(_shut_down, _LastStep())
