"""The DataLoader that takes the place of PyTorch's."""

from __future__ import annotations

import operator
import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torch.utils.data

from .. import _native
from .._errors import GraphError
from .._loader import Loader
from .._moving import to_device
from ._datasets import Job, job_of
from ._obstacles import Obstacle, name_of


class SlowPathWarning(UserWarning):
    """Says why a DataLoader runs as PyTorch's own does."""


class DataLoader(torch.utils.data.DataLoader[Any]):  # type: ignore[misc]
    """`torch.utils.data.DataLoader`, with the same arguments and batches, made on the GPU.

    That holds for an ImageFolder, or a Subset or ConcatDataset of those, with torchvision's
    transforms. Anything else runs in PyTorch's workers, after one `SlowPathWarning`, and is uploaded.

    Args:
        device: where batches arrive; by default this process's CUDA GPU if there is one, else the host.
    """

    def __init__(self, dataset: Any, *arguments: Any, device: Any = None, **options: Any) -> None:
        super().__init__(dataset, *arguments, **options)
        self.device = device
        self._fast: _Fast | None = None
        self._obstacle: str | None = None

    def _place(self) -> str:
        """Chosen late, as a program may pick its GPU after it makes its loaders."""
        if self.device not in (None, "auto", "cuda", torch.device("cuda")):
            return f"cuda:{self.device}" if isinstance(self.device, int) else str(self.device)
        if not torch.cuda.is_available():
            return str(self.device or "auto")
        rank = int(os.environ.get("LOCAL_RANK") or 0) % torch.cuda.device_count()
        return f"cuda:{torch.cuda.current_device() or rank}"

    def _prepare(self, place: str) -> _Fast:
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
        if self._fast is None or (self._fast.job, self._fast.place) != (job, place):
            self._fast = None  # Its memory is free before the next one takes any.
            self._fast = _Fast(job, place)
        return self._fast

    def __iter__(self) -> Any:
        place = self._place()
        try:
            fast = self._prepare(place)
        except GraphError as obstacle:
            self._fast = None
            if self._obstacle != str(obstacle):
                self._obstacle = str(obstacle)
                warnings.warn(
                    f"using PyTorch's own DataLoader, because {obstacle}", SlowPathWarning, stacklevel=2
                )
        else:
            batches = iter(self._index_sampler)
            # Drawn as PyTorch draws its workers' seed, so that a sampler then gets the same numbers.
            seed = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=self.generator).item()
            return _Epoch(fast, batches, int(seed), self._index_sampler)
        stock = super().__iter__()
        return iter(to_device(stock, place)) if place.startswith("cuda") else stock

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fast": None}


class _Fast:
    """The engine for one job on one device."""

    def __init__(self, job: Job, place: str) -> None:
        self.job, self.place = job, place
        self.loader = Loader(
            job.dataset(), job.transform, batch_size=1, device=place, framework="torch", world_size=1
        )
        self.depth = 2 if self.loader.device == "cpu" else 4

    def start(self, batch: Iterable[Any], seed: int, first: int) -> tuple[_native.Running, int]:
        """Starts a batch, and counts its samples."""
        indices, count = np.fromiter(map(operator.index, batch), np.int64), len(self.job.files)
        outside = indices[(indices < -count) | (indices >= count)]
        if outside.size:
            raise IndexError(f"the sampler asks for sample {outside[0]} among {count}")
        engine = self.loader._engine
        assert isinstance(engine, _native.Loader)
        return engine.start((indices % count).tobytes(), seed, first), len(indices)


class _Epoch(Iterator[Any]):
    """Not a generator, which could not go on after a batch has raised."""

    def __init__(self, fast: _Fast, batches: Iterator[Any], seed: int, sampler: Any) -> None:
        self._fast, self._batches, self._sampler = fast, batches, sampler
        # Ranks that were seeded alike still augment their samples differently.
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self._seed, self._position = seed, (torch.distributed.get_rank() << 48 if is_distributed else 0)
        self._started: deque[_native.Running | Exception] = deque()
        self._fill()

    def _fill(self) -> None:
        """An error waits for its turn, behind the batches before it."""
        while len(self._started) < self._fast.depth:
            try:
                running, count = self._fast.start(next(self._batches), self._seed, self._position)
            except StopIteration:
                return
            except Exception as error:
                self._started.append(error)
            else:
                self._started.append(running)
                self._position += count

    def __len__(self) -> int:
        return len(self._sampler)

    def __next__(self) -> Any:
        if not self._started:
            raise StopIteration
        oldest = self._started.popleft()
        self._fill()
        if isinstance(oldest, Exception):
            raise oldest
        return self._fast.loader._deliver(oldest.wait())
