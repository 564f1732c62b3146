"""Threads that read ahead for a consumer.

These are Python threads, so that a source's thread-local state lasts from one read to the next.
"""

from __future__ import annotations

import abc
import os
import threading

from . import _devices, _exit

READ_TIMEOUT = 5.0
"""Seconds to wait for a read in progress. A thread that is stuck for longer ends when its read returns."""


class Background(abc.ABC):
    """A thread that makes one pass over a source. The constructor starts the thread."""

    def __init__(self) -> None:
        self._process = os.getpid()
        gpu = _devices.chosen_by_torch()
        self._thread = threading.Thread(target=self._begin, args=[gpu], name="fb-prefetch", daemon=True)
        _exit.backgrounds.add(self)
        self._thread.start()

    def _begin(self, gpu: int | None) -> None:
        _devices.inherit(gpu)
        self._run()

    @abc.abstractmethod
    def _run(self) -> None: ...

    @abc.abstractmethod
    def stop(self) -> None:
        """Drops the items that were read ahead. The thread ends after the read in progress."""

    @property
    def is_inherited(self) -> bool:
        """Whether this object was copied by a fork. Its thread then exists only in the parent process."""
        return self._process != os.getpid()

    def _is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def join(self) -> None:
        """Waits for the thread to end, for at most `READ_TIMEOUT`. Call it after the pass has ended."""
        if not self.is_inherited and not self._is_own_thread():
            self._thread.join(READ_TIMEOUT)
