"""The DataLoader that takes the place of PyTorch's."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
import torch.utils.data

from .. import _checks, _devices
from .._errors import GraphError
from ._datasets import job_of
from ._obstacles import Obstacle, SlowPathWarning, name_of
from ._placement import MovedBatches, Placement, place
from ._translated import Engine, TranslatedEpoch

Sample = TypeVar("Sample", covariant=True)


class DataLoader(torch.utils.data.DataLoader[Sample]):  # type: ignore[misc]
    """`torch.utils.data.DataLoader`, with the same arguments and batches, made on the GPU.

    That holds for an ImageFolder, or a Subset or ConcatDataset of those, with torchvision's
    transforms. Anything else runs as in PyTorch, after one `SlowPathWarning`, and its tensors are moved.

    Args:
        device: where batches arrive; by default this process's GPU if torch has one, else the host.
    """

    def __init__(self, dataset: Any, *arguments: Any, device: Any = None, **options: Any) -> None:
        super().__init__(dataset, *arguments, **options)
        self.device = device
        self._engine: Engine | None = None
        self._obstacle: str | None = None
        self._seed: int | None = None
        if not re.fullmatch(r"auto|cpu|(cuda|wgpu)(:\d+)?", _devices.name_of(device)):
            _checks.choice("device", device, ("auto", "cpu", "cuda", "cuda:N", "wgpu", "wgpu:N"))

    def _prepare(self, placement: Placement) -> Engine:
        """Looks at the dataset again, as a program may change its transform between epochs."""
        if self.batch_sampler is None:
            raise Obstacle("batch_size is None. Give a batch size")
        if self.collate_fn is not torch.utils.data.default_collate:
            raise Obstacle(
                f"there is a collate_fn, {name_of(self.collate_fn)}. Apply it to the batch instead"
            )
        job = job_of(self.dataset)
        if not job.files:
            raise Obstacle("the dataset is empty")
        if self._engine is None or self._engine.made_for != (job, placement, os.getpid()):
            self._engine = None  # Its memory is free before the next one takes any.
            self._engine = Engine(job, placement)
        return self._engine

    def __iter__(self) -> Iterator[Any]:
        # Chosen late, as a program may pick its GPU after it makes its loaders.
        placement = place(self.device)
        try:
            engine = self._prepare(placement)
        except GraphError as obstacle:
            self._engine = None
            if self._obstacle != str(obstacle):
                self._obstacle = str(obstacle)
                warnings.warn(
                    f"using PyTorch's own DataLoader, because {obstacle}", SlowPathWarning, stacklevel=2
                )
        else:
            return TranslatedEpoch(engine, self, iter(self._index_sampler), self._next_seed())
        return MovedBatches(super().__iter__(), placement)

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
