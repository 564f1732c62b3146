"""The thread and the queue behind one pass of `prefetch`, `pin_memory` or `to_device`."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import _native
from ._background import READ_TIMEOUT, Background
from ._errors import StateError


class _Fetched(NamedTuple):
    item: Any
    error: BaseException | None
    receipt: _native.Receipt | None
    """Confirmed at delivery, to advance the saved position of the loaders that the item came from."""


class Fetcher(Background):
    """Fetches items from `source`, applies `step` to each, and keeps at most `depth` results ready."""

    def __init__(
        self,
        source: Iterable[Any],
        step: Callable[[Any], Any] | None,
        depth: int,
        *,
        paused: bool,
        lazy: bool,
    ) -> None:
        self._source, self._step, self._depth = source, step, depth
        self._changed = threading.Condition()
        self._items: collections.deque[_Fetched] = collections.deque()
        self._paused = paused
        self._held_back = lazy  # Acts like a pause, which is lifted when a consumer finds the queue empty.
        self._waiting_consumers = 0  # The number of consumers that are blocked in `take`.
        self._fetching = self._ended = self._has_delivered_end = False
        self.has_begun = False
        """Whether a consumer has asked for an item."""
        self._maintenance = _native.DeferredMaintenance()
        super().__init__()

    def _wait_for_room(self) -> bool:
        """Sleeps until another item should be fetched. Returns False if the pass has ended instead."""

        def room() -> int:
            return min(self._waiting_consumers, 1) if self._paused or self._held_back else self._depth

        with self._changed:
            self._fetching = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._ended or len(self._items) < room())
            self._fetching = not self._ended
            return self._fetching

    def _put(self, item: Any, error: BaseException | None = None) -> None:
        with self._changed:
            # After an error, fetch nothing more until the consumer has seen the error and asks for another
            # item.
            self._held_back |= error is not None
            if not self._ended:
                self._items.append(_Fetched(item, error, _native.Receipt.collect()))

    def _run(self) -> None:
        self._maintenance.adopt_thread()
        _native.Receipt.defer_on_this_thread()
        try:
            self._fetch_all()
        except BaseException as error:  # The source could not be opened.
            self._put(None, error)
        del self._source, self._step
        with self._changed:
            self._fetching, self._ended = False, True
            self._changed.notify_all()

    def _fetch_all(self) -> None:
        items, end = iter(self._source if self._wait_for_room() else ()), object()
        while self._wait_for_room():
            try:
                if (item := next(items, end)) is end:
                    return
                self._put(item if self._step is None else self._step(item))
                del item
            except StopIteration as error:
                self._put(None, RuntimeError(f"{error!r} was raised in moving an item"))
            except BaseException as error:
                self._put(None, error)

    @property
    def is_spent(self) -> bool:
        """Whether a consumer has reached the end of this pass, or the pass was inherited through a fork."""
        return self.is_inherited or self._has_delivered_end

    def take(self) -> Any:
        if self.is_inherited:
            raise StateError(
                "this iterator was made before a fork, and its thread stayed in the parent process"
            )
        self._maintenance.run()
        with self._changed:
            self._waiting_consumers, self.has_begun = self._waiting_consumers + 1, True
            self._held_back &= bool(self._items)
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: self._items or self._ended)
            finally:
                self._waiting_consumers -= 1
            if not self._items:
                self._has_delivered_end = True
                raise StopIteration
            self._changed.notify_all()
            item, error, receipt = self._items.popleft()
        if receipt is not None:
            receipt.confirm()
        if error is not None:
            try:
                raise error
            finally:
                del error  # The traceback holds this frame, so the variable would make a reference cycle.
        return item

    def set_paused(self, paused: bool) -> None:
        if not self.is_inherited:
            with self._changed:
                self._paused = paused
                self._changed.notify_all()
                self._changed.wait_for(lambda: not (self._paused and self._fetching) or self._is_own_thread())

    def release_source(self) -> None:
        """Stops fetching until another item is asked for. A new pass may share the same file or workers."""
        if self._ended:
            self.join()
        elif not self.is_inherited:
            with self._changed:
                self._held_back = True
                self._changed.wait_for(lambda: not self._fetching, READ_TIMEOUT)

    def stop(self) -> None:
        if not self.is_inherited:
            with self._changed:
                self._ended = True
                dropped, self._items = self._items, collections.deque()
                self._changed.notify_all()
            dropped.clear()
