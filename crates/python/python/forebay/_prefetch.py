"""Running any iterable ahead of its consumer.

The thread is Python's own, so that the source's thread-local state lasts and Ctrl-C ends a wait.
"""

from __future__ import annotations

import atexit
import collections
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar

from . import _checks, _native
from ._errors import ArgumentError, StateError

Item = TypeVar("Item")
Self = TypeVar("Self", bound="Prefetcher[Any]")

_PATIENCE = 5.0
"""The seconds that stopping waits for a fetch in progress. A stuck source ends by itself later."""

_feeds: weakref.WeakSet[Feed] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    for feed in list(_feeds):
        feed.stop()


class Feed:
    """One pass over a source: a thread, and a queue of at most `depth` items."""

    def __init__(self, open_source: Callable[[], Iterator[Any]], depth: int, paused: bool = False) -> None:
        self._depth = depth
        self._changed = threading.Condition()
        self._items: collections.deque[Any] = collections.deque()
        self._error: BaseException | None = None
        self._paused = paused
        self._wanted = 0  # The consumers that are waiting.
        self._fetching = self.ended = False
        self._upkeep = _native.Upkeep()
        self._process = os.getpid()
        self._thread = threading.Thread(
            target=self._run, args=[[open_source]], name="fb-prefetch", daemon=True
        )
        _feeds.add(self)
        self._thread.start()

    def _turn(self) -> bool:
        """Sleeps until the source may be used, and tells whether the pass goes on."""
        with self._changed:
            self._fetching = False
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: (
                    self.ended or len(self._items) < (min(self._wanted, 1) if self._paused else self._depth)
                )
            )
            self._fetching = not self.ended
            return self._fetching

    def _run(self, opener: list[Callable[[], Iterator[Any]]]) -> None:
        self._upkeep.adopt_thread()
        try:
            source = opener.pop()() if self._turn() else iter(())
            while self._turn():
                try:
                    item = next(source)
                except StopIteration:
                    break
                with self._changed:
                    if not self.ended:
                        self._items.append(item)
                del item
        except BaseException as error:
            with self._changed:
                self._error = None if self.ended else error
        with self._changed:
            self._fetching, self.ended = False, True
            self._changed.notify_all()

    @property
    def inherited(self) -> bool:
        return self._process != os.getpid()

    def take(self) -> Any:
        if self.inherited:
            raise StateError(
                "this iterator was made before a fork, and its thread stayed in the parent process"
            )
        self._upkeep.run()
        with self._changed:
            self._wanted += 1
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: self._items or self.ended)
            finally:
                self._wanted -= 1
            if self._items:
                self._changed.notify_all()
                return self._items.popleft()
            error, self._error = self._error, None
        raise error or StopIteration

    def set_paused(self, paused: bool) -> None:
        if not self.inherited:
            with self._changed:
                self._paused = paused
                self._changed.notify_all()
                self._changed.wait_for(lambda: not (self._paused and self._fetching) or self._is_own_thread())

    def _is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def stop(self, wait: bool = True) -> None:
        """Drops what was fetched. Consumers then find the pass ended."""
        if self.inherited:
            return
        with self._changed:
            self.ended, self._error = True, None
            dropped, self._items = self._items, collections.deque()
            self._changed.notify_all()
        dropped.clear()
        if wait and not self._is_own_thread():
            self._thread.join(_PATIENCE)


class Prefetcher(Generic[Item]):
    """Items fetched ahead on a thread: what `prefetch`, `pin_memory` and `to_device` give.

    Each `for` starts a new pass and ends the one before, unless the source is an iterator, which just
    goes on. The items before an error arrive first, then the error, and the pass ends. It pickles
    without its fetched items, if its source does.
    """

    def __init__(
        self, source: Iterable[Any], depth: int, step: Callable[[], Callable[[Any], Any]] | None = None
    ) -> None:
        if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
            raise ArgumentError(f"expected an iterable, not {type(source).__name__}")
        self._source = source
        self._depth = _checks.integer("depth", depth, 1)
        self._step = step  # Called as a pass begins, to give what is done to each item.
        self._feed: Feed | None = None
        self._paused = self._closed = False

    def _current_feed(self, restart: bool) -> Feed:
        if self._closed:
            raise StateError("this iterable is closed; make a new one")
        if self._feed is None or self._feed.inherited or (restart and not isinstance(self._source, Iterator)):
            self._stop()
            source, each = self._source, self._step and self._step()
            self._feed = Feed(
                lambda: iter(source) if each is None else (each(item) for item in source),
                self._depth,
                self._paused,
            )
        return self._feed

    def __iter__(self) -> Iterator[Item]:
        return _Pass(self, self._current_feed(restart=True))

    def __len__(self) -> int:
        if not isinstance(self._source, Sized):
            raise ArgumentError(f"the source, a {type(self._source).__name__}, has no length")
        return len(self._source)

    def __bool__(self) -> bool:
        return True

    def pause(self) -> None:
        """Stops fetching ahead, and returns once the source is left alone.

        Items can still be taken: when the fetched ones run out, each call fetches just its own.
        """
        self._paused = True
        if self._feed:
            self._feed.set_paused(True)

    def resume(self) -> None:
        """Fetches ahead again."""
        self._paused = False
        if self._feed:
            self._feed.set_paused(False)

    def _stop(self) -> None:
        feed, self._feed = self._feed, None
        if feed:
            feed.stop()

    def reset(self) -> None:
        """Ends the pass, drops what was fetched and lifts a pause. The next `for` opens the source anew."""
        self._stop()
        self._paused = False

    def close(self) -> None:
        """Ends the pass for good. The source itself is left open."""
        self._closed = True
        self._stop()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if feed := getattr(self, "_feed", None):
            feed.stop(wait=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self._depth, self._step)


class _Pass(Iterator[Item]):
    def __init__(self, owner: Prefetcher[Item], feed: Feed) -> None:
        self._owner = owner  # Dropping the owner ends the pass.
        self._feed = feed

    def __next__(self) -> Item:
        item: Item = self._feed.take()
        return item


def prefetch(iterable: Iterable[Item], depth: int = 2) -> Prefetcher[Item]:
    """Fetches up to `depth` items of any iterable ahead, on a thread of its own."""
    return Prefetcher(iterable, depth)
