"""The DataLoader that takes the place of PyTorch's."""

from __future__ import annotations

import operator
import os
import re
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torch.utils.data

from .. import _checks, _native
from .._errors import GraphError, SampleError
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
        self._seed: int | None = None
        if not re.fullmatch(r"None|auto|cpu|\d+|(cuda|wgpu)(:\d+)?", str(device)):
            _checks.choice("device", device, ("auto", "cpu", "cuda", "cuda:N", "wgpu", "wgpu:N"))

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
        if self._fast is None or self._fast.made_for != (job, place, os.getpid()):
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
            return _Epoch(
                fast, self.dataset, self._index_sampler, iter(self._index_sampler), self._next_seed()
            )
        stock = super().__iter__()
        return iter(to_device(stock, place)) if place.startswith("cuda") else stock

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
        return {**vars(self), "_fast": None}


class _Fast:
    """The engine for one job on one device."""

    def __init__(self, job: Job, place: str) -> None:
        self.made_for, self.count = (job, place, os.getpid()), len(job.files)
        self.has_warned = False
        self.loader = Loader(
            job.dataset(), job.transform, batch_size=1, device=place, framework="torch", world_size=1
        )
        assert isinstance(self.loader._engine, _native.Loader)
        self.engine = self.loader._engine

    def checked(self, batch: Iterable[Any]) -> Any:
        return _checks.indices(np.fromiter(map(operator.index, batch), np.int64), self.count, IndexError)

    def start(self, indices: Any, seed: int, first: int) -> _native.Running:
        return self.engine.start(indices.tobytes(), seed, first)

    def from_pillow(self, dataset: Any, error: SampleError) -> Any:
        """The dataset's own sample. Pillow reads more formats, and damaged files without a word."""
        try:
            sample = dataset[error.index]
        except Exception as refusal:
            raise error from refusal
        if not self.has_warned:
            self.has_warned = True
            advice = "Pillow reads such files instead, slowly; `forebay check` lists them all"
            warnings.warn(f"{error}. {advice}", SlowPathWarning, stacklevel=4)
        return sample


class _Epoch(Iterator[Any]):
    """Not a generator, which could not go on after a batch has raised."""

    def __init__(self, fast: _Fast, dataset: Any, sampler: Any, batches: Iterator[Any], seed: int) -> None:
        self._fast, self._dataset, self._sampler, self._batches = fast, dataset, sampler, batches
        # Ranks that were seeded alike still augment their samples differently.
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        self._seed, self._position = seed, (torch.distributed.get_rank() << 48 if is_distributed else 0)
        self._started: deque[tuple[_native.Running, Any, int] | Exception] = deque()
        self._fill()

    def _fill(self) -> None:
        """An error waits for its turn, behind the batches before it."""
        while len(self._started) < self._fast.engine.prefetch():
            try:
                indices = self._fast.checked(next(self._batches))
                running = self._fast.start(indices, self._seed, self._position)
            except StopIteration:
                return
            except Exception as error:
                self._started.append(error)
            else:
                self._started.append((running, indices, self._position))
                self._position += len(indices)

    def _finish(self, running: _native.Running, indices: Any, first: int) -> Any:
        """A sample that Forebay refuses comes from the dataset itself. Another holds its place meanwhile."""
        own: dict[int, Any] = {}
        while True:
            try:
                batch = self._fast.loader._deliver(running.wait())
                break
            except SampleError as error:
                own[error.index] = self._fast.from_pillow(self._dataset, error)
            is_own = np.isin(indices, list(own))
            if is_own.all():
                device = self._fast.loader.device
                collated = torch.utils.data.default_collate([own[index] for index in indices])
                return [part.to(device if device.startswith("cuda") else "cpu") for part in collated]
            running = self._fast.start(np.where(is_own, indices[~is_own][0], indices), self._seed, first)
        for index, sample in own.items():
            for part, value in zip(batch, map(torch.as_tensor, sample), strict=True):
                if value.shape != part.shape[1:]:
                    raise GraphError(
                        f"sample {index} has the shape {value.shape}, and others {part.shape[1:]}"
                    )
                part[np.flatnonzero(indices == index).tolist()] = value.to(part.device)
        return batch

    def __len__(self) -> int:
        return len(self._sampler)

    def __next__(self) -> Any:
        if not self._started:
            raise StopIteration
        oldest = self._started.popleft()
        self._fill()
        if isinstance(oldest, Exception):
            raise oldest
        return self._finish(*oldest)
