"""Epochs whose batches the user's `batch_sampler` names."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NoReturn

import numpy as np

from . import _checks, _native
from ._datasets import Dataset
from ._errors import ArgumentError, StateError
from ._feeding import FedEpochs, Pass
from ._runner import NextBatch
from ._sampled import SampledEpochs, with_class_check
from ._trace import Fields
from ._tracer import DryRun


def _push_indices(batches: Iterator[Any], count: int, position: int, feed: _native.Feed) -> None:
    end = object()
    while feed.wait_for_room() and (batch := next(batches, end)) is not end:
        given = _checks.vector("each batch of batch_sampler", batch, "iu", "integers")
        indices, positions = (
            _checks.indices(given, count),
            np.arange(len(given), dtype=np.uint64) + np.uint64(position),
        )
        feed.push_indices(indices.tobytes(), positions.tobytes(), False)
        position += len(given)


class BatchSamplerEpochs(FedEpochs):
    """The part of a `Loader` that is specific to a batch sampler; see also `SampledEpochs`."""

    def __init__(
        self,
        dataset: Dataset,
        batch_sampler: Iterable[Any],
        sampling: _native._Sampling,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        super().__init__(sampling, rank, world_size)
        if not isinstance(batch_sampler, Iterable):
            raise ArgumentError(
                f"batch_sampler must be an iterable of lists of indices, not {batch_sampler!r:.80}"
            )
        refused = {
            "shuffle": sampling["shuffle"],
            "weights": sampling["weights"] is not None,
            "groups": sampling["groups"] is not None,
            "last_batch": sampling["last_batch"] != "partial",
            "world_size": self.ranks.world_size() > 1,
        }
        for option in filter(refused.get, refused):
            raise ArgumentError(
                f"batch_sampler alone chooses this rank's batches, so {option} cannot go with it"
            )
        self._native_dataset, self._count = dataset._indexable(), len(dataset)
        if self._native_dataset.is_weighted():
            raise ArgumentError(
                "batch_sampler alone chooses the batches, so a mix's weights would be lost; use concat"
            )
        self._batch_sampler = batch_sampler
        # Dry runs go through the dataset in order, and leave the sampler's state alone.
        self._in_order = SampledEpochs(dataset, sampling, 0, 1)
        self._shared_pass: Pass | None = None  # Only for a sampler that cannot be restarted.

    def fields(self) -> Fields:
        return self._in_order.fields()

    def run_dry(self, options: _native._Options, dry_run: DryRun) -> Iterator[Exception | None]:
        return self._in_order.run_dry(options, dry_run)

    def start(self, graph: _native.Graph, options: _native._Options) -> _native.FedLoader:
        return with_class_check(functools.partial(super().start, graph, options))

    def steps(self) -> int:
        if not isinstance(self._batch_sampler, Sized):
            raise ArgumentError("the batch_sampler has no length")
        return len(self._batch_sampler)

    def resumable(self) -> NoReturn:
        raise ArgumentError("a loader cannot save or load the place of a batch_sampler; with groups= it can")

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        # PyTorch's BatchSampler has no set_epoch, but the DistributedSampler inside it has.
        for sampler in (self._batch_sampler, getattr(self._batch_sampler, "sampler", None)):
            if set_epoch := getattr(sampler, "set_epoch", None):
                set_epoch(epoch)

    def begin(self) -> NextBatch:
        if self._shared_pass is not None:
            if self._shared_pass.has_ended:
                raise StateError(
                    "the batch_sampler is an iterator that is used up; give one that can be iterated again"
                )
            return self._shared_pass
        batches = iter(self._batch_sampler)
        begun = self._begin_pass(functools.partial(_push_indices, batches, self._count))
        self._shared_pass = begun if batches is self._batch_sampler else None
        return begun
