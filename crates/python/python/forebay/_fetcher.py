"""The thread and the queue behind one pass of a wrapper."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import _native
from ._background import PATIENCE, Background
from ._errors import StateError


class _Fetched(NamedTuple):
    item: Any
    error: BaseException | None
    receipt: _native.Receipt | None
    """Moves on the state of the loaders that the item came from."""


class Fetcher(Background):
    """Keeps at most `depth` items of `source` ready, each after `step`."""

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
        self._held_back = lazy  # As paused, until a consumer finds the queue empty.
        self._wanted = 0  # The consumers that are waiting.
        self._fetching = self._ended = self._has_told_of_end = False
        self.has_begun = False
        """Whether an item has been asked for."""
        self._upkeep = _native.Upkeep()
        super().__init__()

    def _turn(self) -> bool:
        """Sleeps until the source may be used, and tells whether the pass goes on."""

        def room() -> int:
            return min(self._wanted, 1) if self._paused or self._held_back else self._depth

        with self._changed:
            self._fetching = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._ended or len(self._items) < room())
            self._fetching = not self._ended
            return self._fetching

    def _put(self, item: Any, error: BaseException | None = None) -> None:
        with self._changed:
            # After an error the source is left alone, until the consumer has seen it and asks for more.
            self._held_back |= error is not None
            if not self._ended:
                self._items.append(_Fetched(item, error, _native.Receipt.collect()))

    def _run(self) -> None:
        self._upkeep.adopt_thread()
        _native.Receipt.put_off_on_this_thread()
        try:
            self._fetch_all()
        except BaseException as error:  # The source could not be opened.
            self._put(None, error)
        del self._source, self._step
        with self._changed:
            self._fetching, self._ended = False, True
            self._changed.notify_all()

    def _fetch_all(self) -> None:
        items, end = iter(self._source if self._turn() else ()), object()
        while self._turn():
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
        """Whether a consumer has seen its end, or it is of no use in this process."""
        return self.is_inherited or self._has_told_of_end

    def take(self) -> Any:
        if self.is_inherited:
            raise StateError(
                "this iterator was made before a fork, and its thread stayed in the parent process"
            )
        self._upkeep.run()
        with self._changed:
            self._wanted, self.has_begun = self._wanted + 1, True
            self._held_back &= bool(self._items)
            self._changed.notify_all()
            try:
                self._changed.wait_for(lambda: self._items or self._ended)
            finally:
                self._wanted -= 1
            if not self._items:
                self._has_told_of_end = True
                raise StopIteration
            self._changed.notify_all()
            item, error, receipt = self._items.popleft()
        if receipt is not None:
            receipt.confirm()
        if error is not None:
            try:
                raise error
            finally:
                del error  # Its traceback holds this frame.
        return item

    def set_paused(self, paused: bool) -> None:
        if not self.is_inherited:
            with self._changed:
                self._paused = paused
                self._changed.notify_all()
                self._changed.wait_for(lambda: not (self._paused and self._fetching) or self._is_own_thread())

    def make_way(self) -> None:
        """Leaves the source alone until more is asked for, as a new pass may share its file or workers."""
        if self._ended:
            self.join()
        elif not self.is_inherited:
            with self._changed:
                self._held_back = True
                self._changed.wait_for(lambda: not self._fetching, PATIENCE)

    def stop(self) -> None:
        if not self.is_inherited:
            with self._changed:
                self._ended = True
                dropped, self._items = self._items, collections.deque()
                self._changed.notify_all()
            dropped.clear()
