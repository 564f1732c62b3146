"""Epochs whose batches Python chooses: a thread pushes each into the loader's queue."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable

from . import _native, _ranks
from ._background import Background
from ._errors import StateError
from ._runner import Delivered


class _Feeder(Background):
    """The thread that calls `push_all` with `feed`."""

    def __init__(self, feed: _native.Feed, push_all: Callable[[_native.Feed], None]) -> None:
        self.feed, self.is_stopped, self._push_all = feed, False, push_all
        super().__init__()

    def _run(self) -> None:
        self.feed.adopt_thread()
        with contextlib.suppress(StateError):  # The loader was closed.
            try:
                self._push_all(self.feed)
            except BaseException as error:
                self.feed.push_error(error)
            del self._push_all
            self.feed.finish()

    def stop(self) -> None:
        self.is_stopped = True
        self.feed.stop()


class Pass:
    """The consumer's end of a `_Feeder`. Dropping this object ends the feeder's thread."""

    def __init__(self, feeder: _Feeder) -> None:
        self.feeder, self.has_ended = feeder, False

    def __call__(self) -> Delivered | None:
        batch = self.feeder.feed.next()
        self.has_ended = batch is None
        return batch and batch[:2]

    def __del__(self) -> None:
        self.feeder.stop()


class FedEpochs:
    """What an iterable source's epochs and a batch sampler's share. Both do their own sharding."""

    _native_dataset: _native.Dataset | None = None

    def __init__(self, sampling: _native._Sampling, rank: int | None, world_size: int | None) -> None:
        self.ranks = _ranks.Ranks(rank, world_size or 1)
        self._sampling = sampling
        self._has_explicit_world_size = world_size is not None
        self._next_epoch = 0
        self._feeders: weakref.WeakSet[_Feeder] = weakref.WeakSet()

    def start(self, graph: _native.Graph, options: _native._Options) -> _native.FedLoader:
        self.loader = _native.FedLoader(self._native_dataset, graph, self._sampling, options)
        self._seed = options["seed"]
        return self.loader

    def set_epoch(self, epoch: int) -> None:
        self._next_epoch = epoch

    def _begin_pass(self, push_all: Callable[[int, _native.Feed], None]) -> Pass:
        """Starts the next epoch. `push_all` gets the position of this rank's first sample, and the feed."""
        # An abandoned pass may still be reading from a file that the new pass shares.
        for earlier in list(self._feeders):
            if earlier.is_stopped:
                earlier.join()
        # Each rank counts its samples from 0, and random values are keyed by position. So each rank's
        # positions get an offset.
        offset = 0 if self._has_explicit_world_size else (_ranks.find_rank_info().rank or 0) << 40
        feed = self.loader.feed(self._seed, self._next_epoch)
        self._next_epoch = (self._next_epoch + 1) % 2**64
        feeder = _Feeder(feed, functools.partial(push_all, offset % 2**64))
        self._feeders.add(feeder)
        return Pass(feeder)

    def join(self) -> None:
        """Waits for the threads of a loader that has been closed."""
        for feeder in list(self._feeders):
            feeder.join()
