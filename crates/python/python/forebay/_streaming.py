"""Epochs of an iterable source: a thread reads batches in order, and starts each on a pipeline."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from . import _native
from ._errors import ArgumentError, StateError
from ._prefetch import Feed
from ._runner import outcome
from ._sources import IterableDataset
from ._trace import Fields
from ._tracer import Rehearsal

_ADDED = [("index", _native.Spec("int64", 0, None)), ("valid", _native.Spec("bool", 0, None))]


def _start(
    pipeline: _native.Pipeline,
    samples: Sequence[list[_native.HostSample]],
    epoch: int,
    first: int,
    pad_to: int = 0,
) -> _native.Running:
    rows = [
        [*sample, ((), (first + row).to_bytes(8, "little")), ((), b"\1")]
        for row, sample in enumerate(samples)
    ]
    rows += [[*rows[at % len(rows)][:-1], ((), b"\0")] for at in range(pad_to - len(rows))]
    importer, columns = pipeline.importer(), zip(pipeline.inputs(), zip(*rows, strict=True), strict=True)
    return pipeline.start(
        [(name, importer.copy_host(spec, column)) for (name, spec), column in columns], (epoch, first)
    )


def _started(
    pipeline: _native.Pipeline, dataset: IterableDataset, sampling: _native._Sampling, epoch: int
) -> Iterator[_native.Running]:
    samples, size = dataset.samples(), sampling["batch_size"]
    for first in itertools.count(0, size):
        batch = list(itertools.islice(samples, size))
        if len(batch) < (size if sampling["last_batch"] == "drop" else 1):
            return
        yield _start(pipeline, batch, epoch, first, size if sampling["last_batch"] == "pad" else 0)


class Epochs:
    def __init__(self, dataset: IterableDataset, sampling: _native._Sampling) -> None:
        refused = {
            "shuffle": sampling["shuffle"] or sampling["weights"] is not None,
            "shard": sampling["world_size"] > 1,
            "skip bad samples": sampling["replace"],
        }
        for what in filter(refused.get, refused):
            raise ArgumentError(
                f"an iterable source is read in order; {what} inside it, or give it len and indexing"
            )
        self._dataset = dataset
        self._sampling = sampling
        self._next_epoch = self._passes = 0
        self._feed: Feed | None = None
        self._awaited: _native.Running | None = None  # Kept, so that Ctrl-C loses no batch.
        self._closed = False
        self._given: float | None = None  # When this pass gave its last batch.
        self._seconds = {"busy": 0.0, "source": 0.0, "pipeline": 0.0}

    def fields(self) -> Fields:
        return [*self._dataset._fields(), *_ADDED]

    def rehearse(self, options: _native._Options, rehearsal: Rehearsal) -> Iterator[Exception | None]:
        pipeline = _native.Pipeline(rehearsal.graph, {**options, "threads": 1})
        samples, size = self._dataset.peek(), self._sampling["batch_size"] if rehearsal.batched else 1
        for first in itertools.count(0, size):
            if not (batch := list(itertools.islice(samples, size))):
                return
            yield outcome(_start(pipeline, batch, 0, first).wait)

    def start(self, graph: _native.Graph, options: _native._Options) -> _native.Pipeline:
        self._pipeline = _native.Pipeline(graph, options)
        return self._pipeline

    def steps(self) -> int:
        return len(self._dataset)

    def resumable(self) -> NoReturn:
        raise ArgumentError("an iterable source has no state to save or load; give it len and indexing")

    def set_epoch(self, epoch: int) -> None:
        self._next_epoch = epoch

    def begin(self) -> Callable[[], list[_native.TensorList] | None]:
        self._passes, self._given = self._passes + 1, None
        # An iterator cannot start again, so it goes on, and loses nothing that was read ahead.
        if not self._dataset.is_one_shot:
            self._end_pass()
        return functools.partial(self._next, self._passes)

    def _next(self, number: int) -> list[_native.TensorList] | None:
        if self._closed:
            raise StateError("this loader is closed; make a new one")
        if number != self._passes:
            return None
        if self._feed is None:
            opener = functools.partial(
                _started, self._pipeline, self._dataset, self._sampling, self._next_epoch
            )
            self._feed = Feed(opener, self._sampling["prefetch"] or 2)
            self._next_epoch = (self._next_epoch + 1) % 2**64
        asked = time.perf_counter()
        try:
            running = self._awaited = self._awaited or self._feed.take()
        except StopIteration:
            self._passes += 1
            self._end_pass()
            return None
        started = time.perf_counter()
        try:
            lists = running.wait()
        finally:
            self._awaited = running if running.is_pending() else None
        given, self._given = self._given, time.perf_counter()
        if given is not None:
            self._seconds["busy"] += asked - given
            self._seconds["source"] += started - asked
            self._seconds["pipeline"] += self._given - started
        return lists

    def amend(self, stats: dict[str, Any]) -> None:
        """Adds what the pipeline cannot see: the source and the consumer."""
        busy, source, pipeline = self._seconds.values()
        stats["consumer"] = {"waited_seconds": source + pipeline, "busy_seconds": busy}
        total = busy + source + pipeline
        if source + pipeline < 0.1 * total:
            share = (source + pipeline) / total
            stats["bottleneck"] = (
                f"The bottleneck is the consumer, which waited for batches {share:.0%} of the time."
            )
        elif source > pipeline:
            stats["bottleneck"] = (
                f"The bottleneck is storage: waiting for samples takes {source / total:.0%} of the time."
            )

    def _end_pass(self, wait: bool = True) -> None:
        feed, self._feed, self._awaited = self._feed, None, None
        if feed:
            feed.stop(wait)

    def stop(self) -> None:
        self._closed = True
        self._end_pass()

    def __del__(self) -> None:
        if hasattr(self, "_feed"):
            self._end_pass(wait=False)
