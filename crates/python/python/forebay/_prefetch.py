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
"""Called as a pass begins, to give what is done to each item."""


class Prefetcher(Generic[Item]):
    """Items fetched ahead on a thread: what `prefetch`, `pin_memory` and `to_device` give.

    Each `for` is a pass of its own, unless the source is an iterator, which just goes on. An error arrives
    after the items before it, and the pass goes on if the source does. It pickles without its fetched
    items, if its source does.
    """

    _is_lazy = False
    """Whether a pass leaves the source alone until its first item is asked for."""

    def __init__(self, source: Iterable[Any], depth: int, step: MakeStep | None = None) -> None:
        if not isinstance(source, Iterable) and not hasattr(source, "__getitem__"):
            raise ArgumentError(f"expected an iterable, not {type(source).__name__}")
        self._source: Any = source
        self._depth = _checks.integer("depth", depth, 1)
        self._step = step
        self._fetchers: weakref.WeakSet[Fetcher] = weakref.WeakSet()
        self._only_pass: _Pass[Item] | None = None  # That over a source which cannot start again.
        self._paused = self._closed = False

    def __iter__(self) -> Iterator[Item]:
        if self._closed:
            raise StateError("this iterable is closed; make a new one")
        if self._only_pass is not None and not self._only_pass.fetcher.is_spent:
            return self._only_pass
        for earlier in list(self._fetchers):
            earlier.make_way()
        step = self._step and self._step()
        fetcher = Fetcher(self._source, step, self._depth, paused=self._paused, lazy=self._is_lazy)
        self._fetchers.add(fetcher)
        items = _Pass[Item](fetcher)
        if self._is_one_shot:
            self._only_pass = items
        return items

    def __len__(self) -> int:
        if not isinstance(self._source, Sized):
            raise ArgumentError(f"the source, a {type(self._source).__name__}, has no length")
        return len(self._source)

    def __bool__(self) -> bool:
        return True

    @property
    def sampler(self) -> Any:
        """The source's, if it has one. Lightning sets the epoch through it."""
        return self._source.sampler

    @property
    def batch_sampler(self) -> Any:
        """The source's, if it has one."""
        return self._source.batch_sampler

    @property
    def _is_one_shot(self) -> bool:
        """Whether the source goes on where it was, so that a new pass would lose what was fetched."""
        source = self._source
        return (
            source._is_one_shot if isinstance(source, (Loader, Prefetcher)) else isinstance(source, Iterator)
        )

    def pause(self) -> None:
        """Stops fetching ahead, and returns once the source is left alone.

        Items can still be taken: when the fetched ones run out, each call fetches just its own.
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
        fetchers, self._only_pass = list(self._fetchers), None
        self._fetchers.clear()
        for fetcher in fetchers:
            fetcher.stop()
            fetcher.join()

    def reset(self) -> None:
        """Ends the passes, drops what was fetched and lifts a pause. The next `for` opens the source anew."""
        self._stop()
        self._paused = False

    def close(self) -> None:
        """Ends the passes for good. The source itself is left open."""
        self._closed = True
        self._stop()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._source, self._depth, self._step)


class _LoaderPrefetcher(Prefetcher[Item]):
    """A wrapper of a `Loader`, with its epochs and its state. Trainers look for these methods."""

    # A loader's epoch, ranks and loaded position are taken with its first batch.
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
    """Dropping it ends its thread."""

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
