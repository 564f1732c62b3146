"""One thread for user code that may not be thread-safe.

A lock alone would not do: sqlite connections and `threading.local` values belong to the thread that made
them. Nor would the threads alone: two sources may be views of one dataset with one file handle. So the
threads take turns.
"""

from __future__ import annotations

import inspect
import logging
import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
_Calls: TypeAlias = "queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]"


_LONG_WAIT = 60.0

_turns: dict[int, threading.Lock] = {}
"""By process, since a fork may leave the parent's locked."""
_this_thread = threading.local()


def _take_turn() -> None:
    turn = _turns.setdefault(os.getpid(), threading.Lock())
    while not turn.acquire(timeout=_LONG_WAIT):
        logging.getLogger("forebay").warning(
            "a Python source or function has waited %.0f s for another to return. They run one at a time, "
            "unless they are given concurrent=True",
            _LONG_WAIT,
        )
    _this_thread.turn = turn


def _end_turn() -> bool:
    """Tells whether this thread had the turn."""
    turn = vars(_this_thread).pop("turn", None)
    if turn is not None:
        turn.release()
    return turn is not None


def wait(work: Callable[[], T]) -> T:
    """Runs what may wait for user code. If the caller is such code itself, it gives up its turn meanwhile."""
    had_turn = _end_turn()
    try:
        return work()
    finally:
        if had_turn:
            _take_turn()


def _answer(reply: Future[T], function: Callable[[], T]) -> None:
    _take_turn()
    try:
        reply.set_result(function())
    except BaseException as error:
        reply.set_exception(error)
        del reply  # The traceback holds this frame, which would close a cycle.
    finally:
        _end_turn()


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
        return wait(self._worker.submit(function).result)


_threads: weakref.WeakValueDictionary[int, OneThread] = weakref.WeakValueDictionary()


def thread_of(owner: object, default: OneThread | None = None) -> OneThread:
    """The thread that `owner` has. If it has none yet, it shares `default` or gets a new one."""
    owner = owner.__self__ if inspect.ismethod(owner) else owner
    return _threads.setdefault(id(owner), OneThread(owner, default._worker if default else _Worker()))
