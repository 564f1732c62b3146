"""The loader."""

from __future__ import annotations

import functools
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _checks, _native, _ranks, _streaming
from ._datasets import Dataset
from ._errors import ArgumentError, SampleError
from ._runner import Runner, Settings, outcome
from ._sources import IterableDataset
from ._trace import Fields, Transform, trace
from ._tracer import Rehearsal

_REMEDY = 'Pass on_error="replace" to go on without it; `forebay check DATASET` lists every unusable file'


@dataclass(frozen=True)
class BadSample:
    """A sample that was replaced."""

    index: int
    path: str | None
    reason: str


class Loader(Runner):
    """Reads `dataset` through `transform`. Each `for` runs the next epoch, also after a `break`.

    `transform` is written for one sample and traced once. It returns any nest of dicts, tuples and
    lists, and batches have the same nest. Without one, a batch is a dict of all fields.

    Args:
        device: "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N". "auto" is LOCAL_RANK's NVIDIA GPU,
            else another GPU through wgpu, else the CPU. wgpu delivers on the host.
        framework: "torch", "jax", "numpy" (always on the host), or None for `TensorList`.
        shuffle: whether each epoch has a random order of its own.
        seed: decides the order and every random value.
        weights: one for each sample. Epochs are then drawn with replacement.
        last_batch: "partial", "drop", or "pad", which fills it with samples whose `valid` is false.
        rank, world_size: this process's share of each epoch. By default they are those of
            torch.distributed, or RANK and WORLD_SIZE; `world_size=1` takes the whole epoch.
        on_error: "raise", or "replace", which puts a stand-in whose `valid` is false in place of a bad
            sample, and lists that in `errors`.
        max_error_rate: the share of this rank's epoch, at least one sample, past which "replace" raises.
        prefetch: the batches made ahead; by default 2 on the CPU, and on a GPU 4, or up to 16 small ones.
        threads: the threads that compute on the CPU; by default one for each core, up to 32.
        memory_limit: the most bytes of GPU memory, and of pinned memory, with the batches that you hold.
    """

    def __init__(
        self,
        dataset: Dataset,
        transform: Transform | None = None,
        *,
        batch_size: int,
        device: Any = "auto",
        framework: str | None = None,
        shuffle: bool = False,
        seed: int = 0,
        weights: Any = None,
        last_batch: str = "partial",
        rank: int | None = None,
        world_size: int | None = None,
        on_error: str = "raise",
        max_error_rate: float = 0.05,
        prefetch: int | None = None,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise ArgumentError(
                f"dataset must be Forebay's, not {type(dataset).__module__}.{type(dataset).__name__}. Make "
                "one with fb.image_folder or fb.from_python, or use forebay.torch.DataLoader"
            )
        self._dataset = dataset
        self._batch_size = _checks.integer("batch_size", batch_size, 1, 2**31)
        if isinstance(dataset, IterableDataset) and world_size is None:
            rank, world_size = 0, 1  # It shards itself.
        self._rank, self._world_size = _ranks.resolve(rank, world_size)
        if not isinstance(max_error_rate, (int, float, np.floating)):
            raise ArgumentError(f"max_error_rate must be a number from 0 to 1, not {max_error_rate!r}")
        if weights is not None:
            weights = _checks.vector("weights", weights, "iufb", "numbers").astype(np.float64).tobytes()
        sampling: _native._Sampling = {
            "batch_size": self.batch_size,
            "shuffle": _checks.boolean("shuffle", shuffle),
            "last_batch": _checks.choice("last_batch", last_batch, ("partial", "drop", "pad")),
            "rank": self.rank,
            "world_size": self.world_size,
            "weights": weights,
            "replace": _checks.choice("on_error", on_error, ("raise", "replace")) == "replace",
            "max_error_rate": max_error_rate,
            "prefetch": None if prefetch is None else _checks.integer("prefetch", prefetch, 1, 1024),
        }
        settings = Settings(device, framework, seed, threads, memory_limit)
        kind = _streaming.Epochs if isinstance(dataset, IterableDataset) else _Epochs
        self._epochs: _streaming.Epochs | _Epochs = kind(dataset, sampling)  # type: ignore[arg-type]
        rehearse = functools.partial(self._epochs.rehearse, settings.options)
        traced = trace(dict if transform is None else transform, self._epochs.fields(), rehearse)
        self._start(settings, traced, self._epochs.start)

    @property
    def dataset(self) -> Dataset:
        """The dataset that it reads."""
        return self._dataset

    @property
    def batch_size(self) -> int:
        """The samples in a whole batch."""
        return self._batch_size

    @property
    def rank(self) -> int:
        """Which share of each epoch it takes."""
        return self._rank

    @property
    def world_size(self) -> int:
        """How many loaders share each epoch."""
        return self._world_size

    def __len__(self) -> int:
        """The batches in a whole epoch, which are the same on every rank."""
        return self._epochs.steps()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """Starts the next epoch, and ends any earlier iterator."""
        return _Epoch(self, self._epochs.begin())

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch that the next `for` runs. That of a state just loaded keeps its position."""
        self._epochs.set_epoch(_checks.integer("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """The seed, the epoch and the position after the last delivered batch: the same on every rank."""
        state: dict[str, Any] = json.loads(self._epochs.resumable().save_state())
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `for` go on from `state`, with its seed. Batch size and ranks may have changed."""
        try:
            # A checkpoint library may have made the numbers into arrays.
            text = json.dumps({**state}, default=lambda value: value.item())
        except (TypeError, ValueError, AttributeError, RuntimeError):
            raise ArgumentError(f"load_state_dict takes what state_dict gave, not {state!r:.80}") from None
        self._epochs.resumable().load_state(text)

    @property
    def errors(self) -> list[BadSample]:
        """The bad samples that were replaced in delivered batches, each once."""
        return list(self._epochs.errors) if isinstance(self._epochs, _Epochs) else []

    def stats(self) -> dict[str, Any]:
        stats = super().stats()
        if isinstance(self._epochs, _streaming.Epochs):
            self._epochs.amend(stats)
        return stats

    def close(self) -> None:
        self._epochs.stop()
        super().close()


class _Epochs:
    """Epochs of a dataset with a length, which Rust runs."""

    def __init__(self, dataset: Dataset, sampling: _native._Sampling) -> None:
        self._dataset = dataset._native
        self._sampling = sampling
        self._may_warn = True
        self.errors: list[BadSample] = []

    def fields(self) -> Fields:
        return self._dataset.sample_fields()

    def rehearse(self, options: _native._Options, rehearsal: Rehearsal) -> Iterator[Exception | None]:
        sampling: _native._Sampling = {
            **self._sampling,
            "batch_size": self._sampling["batch_size"] if rehearsal.batched else 1,
            "shuffle": rehearsal.anywhere,
            "last_batch": "partial",
            "rank": 0,
            "world_size": 1,
            "replace": False,
            "prefetch": 1,
        }
        loader = _native.Loader(self._dataset, rehearsal.graph, sampling, {**options, "threads": 1})
        epoch = loader.epoch()
        return (outcome(epoch.next) for _ in range(loader.steps()))

    def start(self, graph: _native.Graph, options: _native._Options) -> _native.Loader:
        self._loader = _native.Loader(self._dataset, graph, self._sampling, options)
        return self._loader

    def steps(self) -> int:
        return self._loader.steps()

    def begin(self) -> Callable[[], list[_native.TensorList] | None]:
        return functools.partial(self._next, self._loader.epoch())

    def _next(self, epoch: _native.Epoch) -> list[_native.TensorList] | None:
        try:
            lists, is_valid = epoch.next() or (None, True)
        except SampleError as error:
            if not self._sampling["replace"] and _REMEDY not in str(error):
                error.args = (f"{error}. {_REMEDY}",)
            raise
        finally:
            for index, path, reason, message in self._loader.errors(len(self.errors)):
                self.errors.append(BadSample(index, path, reason))
                _ranks.logger.warning("%s", message)
        if not is_valid and self._may_warn and not self._loader.reads("valid"):
            self._may_warn = False
            warnings.warn(
                "this batch has padding or a stand-in for a bad sample, and nothing in it says which. "
                'Return sample["valid"] from the transform to leave those out of losses and metrics',
                stacklevel=3,
            )
        return lists

    def resumable(self) -> _native.Loader:
        return self._loader

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def stop(self) -> None:
        """It has no threads of its own."""


class _Epoch(Iterator[Any]):
    """Not a generator, which could not go on after a batch has raised."""

    def __init__(self, loader: Loader, next_lists: Callable[[], list[_native.TensorList] | None]) -> None:
        self._loader = loader
        self._next_lists = next_lists

    def __next__(self) -> Any:
        lists = self._next_lists()
        if lists is None:
            raise StopIteration
        return self._loader._deliver(lists)
