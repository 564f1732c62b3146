"""The loader."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from . import _checks, _native
from ._datasets import Dataset
from ._errors import ArgumentError
from ._runner import Runner
from ._trace import Transform, trace


class Loader(Runner[_native.Loader]):
    """Reads `dataset` through `transform`. Each `for` runs the next epoch, also after a `break`.

    `transform` is written for one sample and traced once. It returns any nest of dicts, tuples and
    lists, and batches have the same nest. Without one, a batch is a dict of all fields.

    Args:
        device: "auto", "cpu", "cuda" or "cuda:N". "auto" is LOCAL_RANK's NVIDIA GPU, else the CPU.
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
        traced = trace(dict if transform is None else transform, dataset._native.sample_fields())

        def start(options: _native._Options) -> _native.Loader:
            return _native.Loader(dataset._native, traced.graph, sampling, options)

        super().__init__(start, traced, device, framework, seed, threads)

    def __len__(self) -> int:
        """The batches in an epoch."""
        return self._native.steps()

    def __iter__(self) -> Iterator[Any]:
        """Starts the next epoch, and ends any earlier iterator."""
        return _Epoch(self)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch that the next `for` runs."""
        self._native.set_epoch(_checks.integer("epoch", epoch, 0))


class _Epoch(Iterator[Any]):
    """Not a generator, which could not go on after a batch has raised."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._native = loader._native.epoch()

    def __next__(self) -> Any:
        lists = self._native.next()
        if lists is None:
            raise StopIteration
        return self._loader._deliver(lists)
