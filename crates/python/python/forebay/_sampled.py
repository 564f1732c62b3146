"""Epochs of a dataset that has a length. The sampler in Rust chooses each batch's samples."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Iterator
from typing import TypeVar

from . import _native, _ranks
from ._datasets import Dataset
from ._errors import ArgumentError, SampleError
from ._runner import Delivered, NextBatch, error_of
from ._trace import Fields
from ._tracer import DryRun

T = TypeVar("T")

_REMEDY = 'Pass on_error="replace" to go on without it; `forebay check DATASET` lists every unusable file'
_CLASS_CLASH = "close the other loader"
"""The end of the message with which Rust's `ClassGuard` refuses a loader."""


def with_class_check(make_loader: Callable[[], T]) -> T:
    """Makes a loader, whose classes may clash with those of another that is open."""
    try:
        return make_loader()
    except ArgumentError as error:
        if not str(error).endswith(_CLASS_CLASH):
            raise
    # The other loader may be garbage that is only kept alive by a reference cycle.
    gc.collect()
    return make_loader()


class SampledEpochs:
    """The part of a `Loader` that is specific to datasets with a length; see also `IterableEpochs`."""

    loader: _native.Loader

    def __init__(
        self, dataset: Dataset, sampling: _native._Sampling, rank: int | None, world_size: int | None
    ) -> None:
        self.ranks = _ranks.Ranks(rank, world_size)
        self._dataset = dataset._native
        self._sampling = sampling
        self._initial_ranks = (rank or 0, world_size) if world_size else (0, 1)

    def fields(self) -> Fields:
        return self._dataset.sample_fields()

    def run_dry(self, options: _native._Options, dry_run: DryRun) -> Iterator[Exception | None]:
        sampling: _native._Sampling = {
            **self._sampling,
            "batch_size": self._sampling["batch_size"] if dry_run.batched else 1,
            "shuffle": dry_run.shuffle,
            "last_batch": "partial",
            "groups": self._sampling["groups"] if dry_run.batched else None,
            "replace": False,
            "prefetch": 1,
        }
        loader = _native.Loader(self._dataset, dry_run.graph, sampling, {**options, "threads": 1})
        epoch = loader.epoch()
        return (error_of(epoch.next) for _ in range(loader.steps(1)))

    def start(self, graph: _native.Graph, options: _native._Options) -> _native.Loader:
        """Creates the Rust loader. A second call, to move to another GPU, carries the state over."""
        loader = with_class_check(
            functools.partial(_native.Loader, self._dataset, graph, self._sampling, options)
        )
        loader.set_rank(*self._initial_ranks)
        if hasattr(self, "loader"):
            loader.load_state(self.loader.save_state(), True)
        self.loader = loader
        return loader

    def steps(self) -> int:
        return self.loader.steps(self.ranks.world_size())

    def begin(self) -> NextBatch:
        self.loader.set_rank(*self.ranks.resolve())
        return functools.partial(self._next, self.loader.epoch())

    def _next(self, epoch: _native.Epoch) -> Delivered | None:
        try:
            return epoch.next()
        except SampleError as error:
            if not self._sampling["replace"] and _REMEDY not in str(error):
                error.args = (f"{error}. {_REMEDY}",)
            raise

    def resumable(self) -> _native.Loader:
        return self.loader

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def join(self) -> None:
        """Does nothing, as no Python thread reads this kind of dataset."""
