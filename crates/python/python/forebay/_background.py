"""Threads that read ahead for a consumer.

They are Python's own, so that a source's thread-local state lasts.
"""

from __future__ import annotations

import abc
import atexit
import os
import threading
import weakref

from . import _devices

PATIENCE = 5.0
"""The seconds that anyone waits for a read in progress. A stuck source ends by itself later."""

_all: weakref.WeakSet[Background] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    for background in list(_all):
        background.stop()
        background.join()


class Background(abc.ABC):
    """One pass over a source on a thread, which starts at once."""

    def __init__(self) -> None:
        self._process = os.getpid()
        gpu = _devices.chosen_by_torch()
        self._thread = threading.Thread(target=self._begin, args=[gpu], name="fb-prefetch", daemon=True)
        _all.add(self)
        self._thread.start()

    def _begin(self, gpu: int | None) -> None:
        _devices.inherit(gpu)
        self._run()

    @abc.abstractmethod
    def _run(self) -> None: ...

    @abc.abstractmethod
    def stop(self) -> None:
        """Drops what was read. The thread ends after the read in progress."""

    @property
    def is_inherited(self) -> bool:
        """Whether the thread stayed in the parent of this process."""
        return self._process != os.getpid()

    def _is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def join(self) -> None:
        """Waits for the thread of a pass that has ended."""
        if not self.is_inherited and not self._is_own_thread():
            self._thread.join(PATIENCE)
