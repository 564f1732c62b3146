"""Runs user code that may not be thread-safe: each source or function on one thread, and one at a time.

A lock alone is not enough, because sqlite connections and `threading.local` values belong to the thread that
made them. A thread for each source is not enough either, because two sources may be views of one dataset with
one file handle. So the threads also take turns, by holding a process-wide lock.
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
"""The lock that user code holds during its turn, by process id. A fork may copy the parent's lock held."""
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
    """Releases the turn, and returns whether this thread had it."""
    turn = vars(_this_thread).pop("turn", None)
    if turn is not None:
        turn.release()
    return turn is not None


def wait(work: Callable[[], T]) -> T:
    """Calls `work`, which may wait for user code. A caller that holds the turn gives it up meanwhile."""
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
        del reply  # The traceback holds this frame, so the variable would make a reference cycle.
    finally:
        _end_turn()


def _serve(calls: _Calls) -> None:
    while call := calls.get():
        _answer(*call)
        del call


class _Worker:
    """A thread that starts at the first call in each process, and ends when this object is collected.

    A ThreadPoolExecutor would hang after a fork, and would refuse work once the main thread has ended.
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


class DedicatedThread:
    """The thread that runs one source, transform or function, in every loader that uses it."""

    def __init__(self, owner: object, worker: _Worker) -> None:
        # Kept alive, so that no other object reuses the id that is its key in `_threads`.
        self._owner = owner
        self._worker = worker

    def call(self, function: Callable[[], T]) -> T:
        return wait(self._worker.submit(function).result)


_threads: weakref.WeakValueDictionary[int, DedicatedThread] = weakref.WeakValueDictionary()


def thread_of(owner: object, default: DedicatedThread | None = None) -> DedicatedThread:
    """The thread of `owner`. An owner without one shares `default`, or else gets a new thread."""
    owner = owner.__self__ if inspect.ismethod(owner) else owner
    return _threads.setdefault(id(owner), DedicatedThread(owner, default._worker if default else _Worker()))
