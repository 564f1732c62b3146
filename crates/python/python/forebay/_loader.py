"""The loader."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

from . import _checks, _native, _streaming
from ._datasets import Dataset
from ._errors import ArgumentError
from ._runner import Runner, Settings, outcome
from ._sources import IterableDataset
from ._trace import Fields, Transform, trace
from ._tracer import Rehearsal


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
        last_batch: "partial" or "drop".
        prefetch: the batches made ahead; by default 4 on a GPU and 2 on the CPU.
        threads: the threads that compute on the CPU; by default one for each core, up to 32.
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
        last_batch: str = "partial",
        prefetch: int | None = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise ArgumentError(
                f"dataset must be Forebay's, such as fb.image_folder(root), not {type(dataset).__name__}"
            )
        self.dataset = dataset
        self.batch_size = _checks.integer("batch_size", batch_size, 1, 2**31)
        sampling: _native._Sampling = {
            "batch_size": self.batch_size,
            "shuffle": _checks.boolean("shuffle", shuffle),
            "drop_last": _checks.choice("last_batch", last_batch, ("partial", "drop")) == "drop",
            "prefetch": None if prefetch is None else _checks.integer("prefetch", prefetch, 1, 1024),
        }
        settings = Settings(device, framework, seed, threads)
        kind = _streaming.Epochs if isinstance(dataset, IterableDataset) else _Epochs
        self._epochs: _streaming.Epochs | _Epochs = kind(dataset, sampling)  # type: ignore[arg-type]
        rehearse = functools.partial(self._epochs.rehearse, settings.options)
        traced = trace(dict if transform is None else transform, self._epochs.fields(), rehearse)
        self._start(settings, traced, self._epochs.start)

    def __len__(self) -> int:
        """The batches in an epoch."""
        return self._epochs.steps()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """Starts the next epoch, and ends any earlier iterator."""
        return _Epoch(self, self._epochs.begin())

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch that the next `for` runs."""
        self._epochs.set_epoch(_checks.integer("epoch", epoch, 0))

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

    def fields(self) -> Fields:
        return self._dataset.sample_fields()

    def rehearse(self, options: _native._Options, rehearsal: Rehearsal) -> Iterator[Exception | None]:
        sampling: _native._Sampling = {
            "batch_size": self._sampling["batch_size"] if rehearsal.batched else 1,
            "shuffle": rehearsal.anywhere,
            "drop_last": False,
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
        return self._loader.epoch().next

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
