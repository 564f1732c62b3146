"""One thread for user code that may not be thread-safe.

A lock would not do: sqlite connections and `threading.local` values belong to the thread that made them.
"""

from __future__ import annotations

import inspect
import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
_Calls: TypeAlias = "queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]"


def _answer(reply: Future[T], function: Callable[[], T]) -> None:
    try:
        reply.set_result(function())
    except BaseException as error:
        reply.set_exception(error)
        del reply  # The traceback holds this frame, which would close a cycle.


def _serve(calls: _Calls) -> None:
    while call := calls.get():
        _answer(*call)
        del call


class _Worker:
    """A thread that starts at the first call in each process, and ends when this is collected.

    Not a ThreadPoolExecutor, which hangs after a fork, and refuses work once the main thread has ended.
    """

    def __init__(self) -> None:
        self._calls: dict[int, _Calls] = {}

    def submit(self, function: Callable[[], T]) -> Future[T]:
        fresh: _Calls = queue.SimpleQueue()
        calls = self._calls.setdefault(os.getpid(), fresh)
        if calls is fresh:
            threading.Thread(target=_serve, args=[calls], name="fb-user-code", daemon=True).start()
            weakref.finalize(self, calls.put, None).atexit = False
        reply: Future[T] = Future()
        calls.put((reply, function))
        return reply


class OneThread:
    """The thread of a source, a transform or a function, which is the same wherever that is used."""

    def __init__(self, owner: object, worker: _Worker) -> None:
        self._owner = owner  # Kept, so that no other object gets its id.
        self._worker = worker

    def call(self, function: Callable[[], T]) -> T:
        return self._worker.submit(function).result()


_threads: weakref.WeakValueDictionary[int, OneThread] = weakref.WeakValueDictionary()


def thread_of(owner: object, default: OneThread | None = None) -> OneThread:
    """The thread that `owner` has. If it has none yet, it shares `default` or gets a new one."""
    owner = owner.__self__ if inspect.ismethod(owner) else owner
    return _threads.setdefault(id(owner), OneThread(owner, default._worker if default else _Worker()))
