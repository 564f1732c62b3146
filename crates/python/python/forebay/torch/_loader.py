"""The DataLoader that takes the place of PyTorch's."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
import torch.utils.data

from .._errors import GraphError
from ._datasets import job_of
from ._install import RecordingTimeout
from ._placement import Placement, check_device, place
from ._recorder import Recorder
from ._translated import Engine, TranslatedEpoch

Sample = TypeVar("Sample", covariant=True)


class DataLoader(torch.utils.data.DataLoader[Sample]):  # type: ignore[misc]
    """`torch.utils.data.DataLoader`, with the same arguments and batches, made on the GPU.

    The dataset runs in PyTorch's workers on images that only record what is done to them, and the GPU
    replays that. A stock ImageFolder with a stock recipe is translated instead, which needs no workers and
    draws other random numbers. What can be neither runs as in PyTorch, after one `SlowPathWarning`.

    Args:
        device: where batches arrive; by default this process's GPU if torch has one, else the host.
        exact: never translate, so that random augmentations too equal PyTorch's to the bit.
    """

    def __init__(
        self, dataset: Any, *arguments: Any, device: Any = None, exact: bool = False, **options: Any
    ) -> None:
        check_device(device)
        self._engine: Engine | None = None
        self._seed: int | None = None
        super().__init__(dataset, *arguments, **options)
        self.device = device
        self.exact = exact

    @functools.cached_property
    def _recorder(self) -> Recorder:
        """Made at its first use, as a subclass may set `device` before it calls `__init__`."""
        return Recorder(None, moves_all_tensors=True)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "timeout":
            value = RecordingTimeout.of(value, self._recorder)
        elif name == "device":
            self._recorder.device = value
        super().__setattr__(name, value)

    def _translation(self, placement: Placement) -> Engine | None:
        """Looks at the dataset again, as a program may change its transform between epochs."""
        is_stock = self.batch_sampler is not None and self.collate_fn is torch.utils.data.default_collate
        if self.exact or not is_stock:
            return None
        try:
            job = job_of(self.dataset)
            if not job.files:
                return None
            if self._engine is None or self._engine.made_for != (job, placement, os.getpid()):
                self._engine = None  # Its memory is free before the next one takes any.
                return Engine(job, placement)
        except GraphError:
            return None
        return self._engine

    def __iter__(self) -> Iterator[Any]:
        # Chosen late, as a program may pick its GPU after it makes its loaders.
        self._engine = self._translation(place(self.device))
        if self._engine is None:
            recorded: Iterator[Any] = super().__iter__()
            return recorded
        return TranslatedEpoch(
            self._engine, self, iter(self._index_sampler), self._next_seed(), self._recorder.statistics
        )

    def stats(self) -> dict[str, Any]:
        """Sums over the delivered batches.

        `["samples"]` counts those that were "translated", "recorded", and "eager": made on the CPU as in
        PyTorch. `["bottleneck"]` is one sentence on what limits the rate, with the file and line that make
        samples eager. `["seconds"]` says how long the training thread waited for "fetching" and "replaying",
        and how long it spent "training" between batches. `["engine"]` has the figures of `Loader.stats` for
        the work on the device, once there has been any.
        """
        stats = self._recorder.statistics.report()
        for engine in [self._engine] if self._engine else self._recorder.replayers.values():
            stats["engine"] = engine.stats()
        if self._engine is not None:
            stats["bottleneck"] = stats["engine"]["bottleneck"]
        return stats

    def _next_seed(self) -> int:
        """Drawn when PyTorch draws its workers' seed, so that a sampler then gets the same numbers."""
        if self.persistent_workers and self._seed is not None:
            self._seed += 1
        else:
            self._seed = int(
                torch.empty((), dtype=torch.int64, device="cpu").random_(generator=self.generator)
            )
        return self._seed

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_engine": None}
