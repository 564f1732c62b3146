"""Epochs of an iterable source: a thread reads batches in order, and pushes each into the loader's queue."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Iterator
from typing import NoReturn

from . import _native, _ranks
from ._background import Background
from ._errors import ArgumentError, StateError
from ._runner import Delivered, NextBatch, error_of
from ._sources import IterableDataset
from ._trace import Fields
from ._tracer import DryRun

_BUILT_IN_FIELDS = [("index", _native.Spec("int64", 0, None)), ("valid", _native.Spec("bool", 0, None))]


class _Reader(Background):
    """The thread that reads one pass of an iterable source, and pushes its batches into `feed`."""

    def __init__(
        self,
        feed: _native.Feed,
        samples: Iterator[list[_native.HostSample]],
        sampling: _native._Sampling,
        offset: int,
    ) -> None:
        self.feed, self.is_stopped = feed, False
        self._samples, self._sampling, self._offset = samples, sampling, offset
        super().__init__()

    def _run(self) -> None:
        self.feed.adopt_thread()
        with contextlib.suppress(StateError):  # The loader was closed.
            try:
                self._push_all()
            except BaseException as error:
                self.feed.push_error(error)
            del self._samples
            self.feed.finish()

    def _push_all(self) -> None:
        size, last_batch = self._sampling["batch_size"], self._sampling["last_batch"]
        for first in itertools.count(0, size):
            rows = list(itertools.islice(self._samples, size)) if self.feed.wait_for_room() else []
            if len(rows) < (size if last_batch == "drop" else 1):
                return
            self.feed.push_rows(rows, first, self._offset, size if last_batch == "pad" else 0)

    def stop(self) -> None:
        self.is_stopped = True
        self.feed.stop()


class _Pass:
    """The consumer's end of a `_Reader`. Dropping this object ends the reader's thread."""

    def __init__(self, reader: _Reader) -> None:
        self.reader, self.has_ended = reader, False

    def __call__(self) -> Delivered | None:
        batch = self.reader.feed.next()
        self.has_ended = batch is None
        return batch and batch[:2]

    def __del__(self) -> None:
        self.reader.stop()


class IterableEpochs:
    """The part of a `Loader` that is specific to iterable sources; see also `SampledEpochs`."""

    def __init__(
        self, dataset: IterableDataset, sampling: _native._Sampling, rank: int | None, world_size: int | None
    ) -> None:
        self.ranks = _ranks.Ranks(rank, world_size or 1)  # An iterable source does its own sharding.
        refused = {
            "shuffle": sampling["shuffle"] or sampling["weights"] is not None,
            "shard": self.ranks.world_size() > 1,
            "skip bad samples": sampling["replace"],
        }
        for what in filter(refused.get, refused):
            raise ArgumentError(
                f"an iterable source is read in order; {what} inside it, or give it len and indexing"
            )
        self._dataset = dataset
        self._sampling = sampling
        self._has_explicit_world_size = world_size is not None
        self._next_epoch = 0
        self._readers: weakref.WeakSet[_Reader] = weakref.WeakSet()
        self._shared_pass: _Pass | None = None  # Only for a source that cannot be restarted.

    def fields(self) -> Fields:
        return [*self._dataset._fields(), *_BUILT_IN_FIELDS]

    def run_dry(self, options: _native._Options, dry_run: DryRun) -> Iterator[Exception | None]:
        loader = _native.FedLoader(None, dry_run.graph, self._sampling, {**options, "threads": 1})
        feed = loader.feed(options["seed"], 0)
        samples, size = self._dataset.peek(), self._sampling["batch_size"] if dry_run.batched else 1
        for first in itertools.count(0, size):
            if not (rows := list(itertools.islice(samples, size))):
                return
            feed.push_rows(rows, first, 0, 0)
            yield error_of(feed.next)

    def start(self, graph: _native.Graph, options: _native._Options) -> _native.FedLoader:
        self.loader, self._seed = _native.FedLoader(None, graph, self._sampling, options), options["seed"]
        return self.loader

    def steps(self) -> int:
        return len(self._dataset)

    def resumable(self) -> NoReturn:
        raise ArgumentError("an iterable source has no state to save or load; give it len and indexing")

    def set_epoch(self, epoch: int) -> None:
        self._next_epoch = epoch

    def begin(self) -> NextBatch:
        # An iterator cannot be restarted. Continue its pass, so that no batch that was read ahead is lost.
        if self._shared_pass is not None and not self._shared_pass.has_ended:
            return self._shared_pass
        # An abandoned pass may still be reading from a file that the new pass shares.
        for earlier in list(self._readers):
            if earlier.is_stopped:
                earlier.join()
        # Each rank counts its samples from 0, and random values are keyed by position. So each rank's
        # positions get an offset.
        offset = 0 if self._has_explicit_world_size else (_ranks.find_rank_info().rank or 0) << 40
        feed = self.loader.feed(self._seed, self._next_epoch)
        self._next_epoch = (self._next_epoch + 1) % 2**64
        reader = _Reader(feed, self._dataset.samples(), self._sampling, offset % 2**64)
        self._readers.add(reader)
        batches = _Pass(reader)
        self._shared_pass = batches if self._dataset.is_one_shot else None
        return batches

    def join(self) -> None:
        """Waits for the threads of a loader that has been closed."""
        for reader in list(self._readers):
            reader.join()
