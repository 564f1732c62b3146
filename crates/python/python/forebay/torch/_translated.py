"""Epochs of a dataset that was translated: PyTorch's sampler names each batch, and Forebay makes it."""

from __future__ import annotations

import operator
import os
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .. import _checks, _native
from .._errors import GraphError
from .._runner import Runner, Settings
from .._trace import trace_generated
from ._datasets import Job
from ._obstacles import SlowPathWarning
from ._placement import Arrival, Placement
from ._statistics import Statistics

# The caller of a fed loader does the sampling.
_SAMPLING: _native._Sampling = {
    "batch_size": 1,
    "shuffle": False,
    "last_batch": "partial",
    "weights": None,
    "groups": None,
    "replace": False,
    "max_error_rate": 0.0,
    "prefetch": None,
}


class Engine(Runner):
    """The loader for one job on one device."""

    _engine: _native.FedLoader

    def __init__(self, job: Job, placement: Placement) -> None:
        self.made_for, self.count = (job, placement, os.getpid()), len(job.files)
        self.arrive = Arrival(placement)
        self.has_warned = False
        dataset = job.dataset()._native
        self._start(
            Settings(placement.runs_on, "torch", 0, None, None),
            trace_generated(job.transform, dataset.sample_fields()),
            lambda graph, options: _native.FedLoader(dataset, graph, _SAMPLING, options),
        )

    def feed(self, seed: int) -> _native.Feed:
        return self._engine.feed(seed, 0)


class TranslatedEpoch(Iterator[Any]):
    """Not a generator, which could not go on after a batch has raised."""

    def __init__(
        self, engine: Engine, loader: Any, batches: Iterator[Any], seed: int, statistics: Statistics
    ) -> None:
        self._engine, self._dataset, self._sampler = engine, loader.dataset, loader._index_sampler
        self._feed, self._batches = engine.feed(seed), batches
        self._statistics, self._is_first = statistics, True
        self._pushed = 0
        # Without workers, PyTorch leaves the sampler alone until the first batch is asked for.
        if loader.num_workers:
            self._fill()

    def _fill(self) -> None:
        while self._feed.has_room():
            try:
                indices = np.fromiter(map(operator.index, next(self._batches)), np.int64)
                indices = _checks.indices(indices, self._engine.count, IndexError)
            except StopIteration:
                self._batches = iter(())  # A sampler may start again if it is asked once more.
                return self._feed.finish()
            except Exception as error:
                self._feed.push_error(error)
                continue
            # Random values are keyed by the sample as well as by its turn. So ranks that were seeded alike
            # agree on equal samples, as tensor parallelism needs, and differ on others.
            positions = (indices << 32) ^ np.arange(self._pushed, self._pushed + len(indices))
            self._feed.push_indices(indices.tobytes(), positions.tobytes(), True)
            self._pushed += len(indices)

    def __len__(self) -> int:
        return len(self._sampler)

    def __next__(self) -> Any:
        began = time.perf_counter()
        self._fill()
        if (delivered := self._feed.next()) is None:
            raise StopIteration
        self._fill()
        lists, _, failures = delivered
        batch = self._engine._deliver(lists) if lists else None
        batch = self._engine.arrive(self._with_pillows(batch, failures) if failures else batch)
        self._statistics.samples["translated"] += len(lists[0]) if lists else 0
        self._statistics.samples["eager"] += len(failures)
        self._statistics.add_times(began, began, self._is_first)
        self._is_first = False
        return batch

    def _with_pillows(self, batch: Any, failures: list[tuple[int, Any]]) -> Any:
        """Puts the dataset's own samples into the rows that Forebay left out."""
        own = torch.utils.data.default_collate([self._from_pillow(error) for _, error in failures])
        if batch is None:
            return own
        shape, expected = own[0].shape[1:], batch[0].shape[1:]
        if shape != expected:
            raise GraphError(f"sample {failures[0][1].index} has the shape {shape}, and others {expected}")
        is_own = np.zeros(len(batch[0]) + len(failures), bool)
        is_own[[row for row, _ in failures]] = True
        order = np.argsort(np.argsort(is_own, kind="stable")).tolist()
        # On the host, so that the batch reaches the GPU as any other does.
        return [torch.cat([ours.cpu(), theirs])[order] for ours, theirs in zip(batch, own, strict=True)]

    def _from_pillow(self, error: Any) -> Any:
        """Pillow reads more formats, and damaged files without a word."""
        try:
            sample = self._dataset[error.index]
        except Exception as refusal:
            raise error from refusal
        if not self._engine.has_warned:
            self._engine.has_warned = True
            advice = "Pillow reads such files instead, slowly; `forebay check` lists them all"
            warnings.warn(f"{error}. {advice}", SlowPathWarning, stacklevel=5)
        return sample
