"""Epochs of an iterable source: a thread reads batches in order, and pushes each into the loader's queue."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NoReturn

from . import _native
from ._errors import ArgumentError
from ._feeding import FedEpochs, Pass
from ._runner import NextBatch, error_of
from ._sources import IterableDataset
from ._trace import Fields
from ._tracer import DryRun

_BUILT_IN_FIELDS = [("index", _native.Spec("int64", 0, None)), ("valid", _native.Spec("bool", 0, None))]


def _push_rows(
    samples: Iterator[list[_native.HostSample]], sampling: _native._Sampling, offset: int, feed: _native.Feed
) -> None:
    size, last_batch = sampling["batch_size"], sampling["last_batch"]
    for first in itertools.count(0, size):
        rows = list(itertools.islice(samples, size)) if feed.wait_for_room() else []
        if len(rows) < (size if last_batch == "drop" else 1):
            return
        feed.push_rows(rows, first, offset, size if last_batch == "pad" else 0)


class IterableEpochs(FedEpochs):
    """The part of a `Loader` that is specific to iterable sources; see also `SampledEpochs`."""

    def __init__(
        self, dataset: IterableDataset, sampling: _native._Sampling, rank: int | None, world_size: int | None
    ) -> None:
        super().__init__(sampling, rank, world_size)
        refused = {
            "shuffle": sampling["shuffle"] or sampling["weights"] is not None,
            "group": sampling["groups"] is not None,
            "shard": self.ranks.world_size() > 1,
            "skip bad samples": sampling["replace"],
        }
        for what in filter(refused.get, refused):
            raise ArgumentError(
                f"an iterable source is read in order; {what} inside it, or give it len and indexing"
            )
        self._dataset = dataset
        self._shared_pass: Pass | None = None  # Only for a source that cannot be restarted.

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

    def steps(self) -> int:
        return len(self._dataset)

    def resumable(self) -> NoReturn:
        raise ArgumentError("an iterable source has no state to save or load; give it len and indexing")

    def begin(self) -> NextBatch:
        # An iterator cannot be restarted. Continue its pass, so that no batch that was read ahead is lost.
        if self._shared_pass is not None and not self._shared_pass.has_ended:
            return self._shared_pass
        batches = self._begin_pass(functools.partial(_push_rows, self._dataset.samples(), self._sampling))
        self._shared_pass = batches if self._dataset.is_one_shot else None
        return batches
