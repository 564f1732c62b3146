"""Running any iterable ahead of its consumer."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, Generic, TypeAlias, TypeVar

from . import _checks, _threads
from ._errors import ArgumentError, StateError
from ._fetcher import Fetcher
from ._loader import Loader

Item = TypeVar("Item")
Self = TypeVar("Self", bound="Prefetcher[Any]")
MakeStep: TypeAlias = Callable[[], Callable[[Any], Any]]
"""Called at the start of each pass. It returns the function to apply to each item."""


class Prefetcher(Generic[Item]):
    """Items fetched ahead on a thread: what `prefetch`, `pin_memory` and `to_device` return.

    Each `for` starts a new pass over the source, unless the source is an iterator, which continues where it
    was. An error arrives after the items before it, and the pass goes on if the source can. A prefetcher can
    be pickled if its source can; the fetched items are left out.
    """

    _is_lazy = False
    """Whether a pass waits for the first request before it reads from the source."""

    def __init__(self, source: Iterable[Any], depth: int, step: MakeStep | None = None) -> None:
        if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
            raise ArgumentError(f"expected an iterable, not {type(source).__name__}")
        self._source: Any = source
        self._depth = _checks.integer("depth", depth, 1)
        self._step = step
        self._fetchers: weakref.WeakSet[Fetcher] = weakref.WeakSet()
        self._shared_pass: _Pass[Item] | None = None  # Only for a source that cannot be restarted.
        self._paused = self._closed = False

    def __iter__(self) -> Iterator[Item]:
        if self._closed:
            raise StateError("this iterable is closed; make a new one")
        if self._shared_pass is not None and not self._shared_pass.fetcher.is_spent:
            return self._shared_pass
        for earlier in list(self._fetchers):
            earlier.release_source()
        step = self._step and self._step()
        fetcher = Fetcher(self._source, step, self._depth, paused=self._paused, lazy=self._is_lazy)
        self._fetchers.add(fetcher)
        items = _Pass[Item](fetcher)
        if self._is_one_shot:
            self._shared_pass = items
        return items

    def __len__(self) -> int:
        if not isinstance(self._source, Sized):
            raise ArgumentError(f"the source, a {type(self._source).__name__}, has no length")
        return len(self._source)

    def __bool__(self) -> bool:
        return True

    @property
    def sampler(self) -> Any:
        """The source's sampler, if it has one. Lightning sets the epoch through the sampler."""
        return self._source.sampler

    @property
    def batch_sampler(self) -> Any:
        """The source's batch sampler, if it has one."""
        return self._source.batch_sampler

    @property
    def _is_one_shot(self) -> bool:
        """Whether the source cannot be restarted, so that a new pass would lose the fetched items."""
        source = self._source
        return (
            source._is_one_shot if isinstance(source, (Loader, Prefetcher)) else isinstance(source, Iterator)
        )

    def pause(self) -> None:
        """Stops fetching ahead, and returns once the source is no longer being read.

        Items can still be taken. When the fetched ones run out, each `next` fetches one item.
        """
        self._set_paused(True)

    def resume(self) -> None:
        """Fetches ahead again."""
        self._set_paused(False)

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        for fetcher in list(self._fetchers):
            fetcher.set_paused(paused)

    def _stop(self) -> None:
        fetchers, self._shared_pass = list(self._fetchers), None
        self._fetchers.clear()
        for fetcher in fetchers:
            fetcher.stop()
            fetcher.join()

    def reset(self) -> None:
        """Ends the passes, drops what was fetched and lifts a pause. The next `for` opens the source anew."""
        self._stop()
        self._paused = False

    def close(self) -> None:
        """Ends all passes and refuses new ones. The source itself is left open."""
        self._closed = True
        self._stop()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self._depth, self._step)


class _LoaderPrefetcher(Prefetcher[Item]):
    """Wraps a `Loader`, and forwards the methods for epochs and state that trainers look for."""

    # A loader fixes its epoch, its ranks and its resume position at the first batch. Fetching that batch
    # early would miss later calls to `set_epoch` and `load_state_dict`.
    _is_lazy = True

    def set_epoch(self, epoch: int) -> None:
        """As `Loader.set_epoch`."""
        self._source.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The loader's state after the last batch that you got."""
        state: dict[str, Any] = self._source.state_dict()
        return state

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """As `Loader.load_state_dict`. What was fetched is dropped."""
        self._source.load_state_dict(state, strict)
        for fetcher in list(self._fetchers):
            if fetcher.has_begun:
                fetcher.stop()
                fetcher.join()


class _Pass(Iterator[Item]):
    """The iterator over one pass. Dropping the iterator ends the fetching thread."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher

    def __next__(self) -> Item:
        item: Item = _threads.wait(self.fetcher.take)
        return item

    def __del__(self) -> None:
        self.fetcher.stop()


def wrap(source: Iterable[Any], depth: int, step: MakeStep | None = None) -> Prefetcher[Any]:
    kind = _LoaderPrefetcher if isinstance(source, (Loader, _LoaderPrefetcher)) else Prefetcher
    return kind(source, depth, step)


def prefetch(iterable: Iterable[Item], depth: int = 2) -> Prefetcher[Item]:
    """Fetches up to `depth` items of any iterable ahead, on a thread of its own."""
    return wrap(iterable, depth)
