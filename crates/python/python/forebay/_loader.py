"""`Loader`, which reads a dataset through a transform, one epoch at a time."""

from __future__ import annotations

import functools
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _checks, _devices, _native, _threads
from ._batch_sampler import BatchSamplerEpochs
from ._datasets import Dataset
from ._errors import ArgumentError
from ._runner import NextBatch, Runner, Settings
from ._sampled import SampledEpochs
from ._sources import IterableDataset
from ._streaming import IterableEpochs
from ._trace import Transform, trace


@dataclass(frozen=True)
class BadSample:
    """A sample that could not be read or processed."""

    index: int
    path: str | None
    reason: str


@dataclass(frozen=True)
class _Sampler:
    set_epoch: Callable[[int], None]


class Loader(Runner):
    """Reads `dataset` through `transform`. Each `for` runs the next epoch, also after a `break`.

    `transform` is written for one sample and traced. It returns any nest of dicts, tuples and
    lists, and batches have the same nest. Without one, a batch is a dict of all fields, or a tuple if the
    samples are tuples.

    Args:
        device: "auto", "cpu", "cuda", "cuda:N", "wgpu" or "wgpu:N". "auto" is an NVIDIA GPU, else another
            GPU through wgpu, else the CPU. Without a number, it is the GPU that torch has chosen by the
            first batch, else that of the launcher's local rank. wgpu delivers on the host.
        framework: "torch", "jax", "numpy" (always on the host), or None for `TensorList`.
        shuffle: whether each epoch has a random order of its own.
        seed: decides the order and every random value.
        weights: one for each sample. Epochs are then drawn with replacement.
        groups: an integer for each sample. Every batch then holds one group, as for aspect ratios. The
            samples that do not fill a batch of their group come last, and `last_batch` applies to them.
        batch_sampler: in place of `batch_size`, any iterable of lists of indices: this rank's batches.
        last_batch: "partial", "drop", or "pad", which fills it with samples whose `valid` is false.
        rank, world_size: this process's share of each epoch. By default they are those that
            torch.distributed, jax.distributed, or RANK and WORLD_SIZE give at an epoch's first batch.
            `world_size=1` takes the whole epoch.
        on_error: "raise", or "replace", which puts a stand-in whose `valid` is false in place of a bad
            sample, and lists that in `errors`.
        max_error_rate: the share of this rank's epoch, at least one sample, past which "replace" raises.
        prefetch: the batches made ahead; by default 2 on the CPU, and on a GPU 4, or more while you wait.
        threads: the threads that compute on the CPU; by default one for each core, up to 32.
        memory_limit: the most bytes of GPU memory, and of pinned memory, with the batches that you hold.
    """

    def __init__(
        self,
        dataset: Dataset,
        transform: Transform | None = None,
        *,
        batch_size: int | None = None,
        device: Any = "auto",
        framework: str | None = None,
        shuffle: bool = False,
        seed: int = 0,
        weights: Any = None,
        groups: Any = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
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
        if (batch_size is None) == (batch_sampler is None):
            raise ArgumentError("a Loader takes either batch_size or batch_sampler")
        self._batch_size = None if batch_size is None else _checks.integer("batch_size", batch_size, 1, 2**31)
        self._batch_sampler = batch_sampler
        if not isinstance(max_error_rate, (int, float, np.floating)):
            raise ArgumentError(f"max_error_rate must be a number from 0 to 1, not {max_error_rate!r}")
        if weights is not None:
            weights = _checks.vector("weights", weights, "iufb", "numbers").astype(np.float64).tobytes()
        if groups is not None:
            groups = _checks.vector("groups", groups, "iub", "integers").astype(np.int64).tobytes()
        sampling: _native._Sampling = {
            "batch_size": self._batch_size or 1,
            "shuffle": _checks.boolean("shuffle", shuffle),
            "last_batch": _checks.choice("last_batch", last_batch, ("partial", "drop", "pad")),
            "weights": weights,
            "groups": groups,
            "replace": _checks.choice("on_error", on_error, ("raise", "replace")) == "replace",
            "max_error_rate": max_error_rate,
            "prefetch": None if prefetch is None else _checks.integer("prefetch", prefetch, 1, 1024),
        }
        settings = Settings(device, framework, seed, threads, memory_limit)
        self._epochs: BatchSamplerEpochs | IterableEpochs | SampledEpochs
        if batch_sampler is not None:
            self._epochs = BatchSamplerEpochs(dataset, batch_sampler, sampling, rank, world_size)
        elif isinstance(dataset, IterableDataset):
            self._epochs = IterableEpochs(dataset, sampling, rank, world_size)
        else:
            self._epochs = SampledEpochs(dataset, sampling, rank, world_size)
        self._has_begun = self._has_warned = False
        run_dry = functools.partial(self._epochs.run_dry, settings.options)
        if transform is None:
            transform = tuple if dataset._tuple_fields else dict
        traced = trace(transform, self._epochs.fields(), run_dry, dataset._tuple_fields)
        self._start(settings, traced, self._epochs.start)

    @property
    def dataset(self) -> Dataset:
        """The dataset that this loader reads."""
        return self._dataset

    @property
    def batch_size(self) -> int | None:
        """The number of samples in a full batch. None with a `batch_sampler`."""
        return self._batch_size

    @property
    def rank(self) -> int:
        """Which share of each epoch this loader takes."""
        return self._epochs.ranks.resolve()[0]

    @property
    def world_size(self) -> int:
        """How many loaders share each epoch."""
        return self._epochs.ranks.world_size()

    def __len__(self) -> int:
        """The number of batches in a whole epoch, which is the same on every rank."""
        return self._epochs.steps()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """An independent iterator over the next epoch. The epoch is chosen when its first batch is taken."""
        return _Epoch(self)

    def _begin(self) -> NextBatch:
        # A program may choose its GPU after it has made its loaders, as Lightning does.
        if not self._has_begun and self.device.startswith("cuda") and _devices.knows_torch_choice():
            device, earlier = _devices.choose(self._settings.device), self._engine
            if device != self.device:
                self._settings.options["device"] = device
                self._start(self._settings, self._traced, self._epochs.start)
                earlier.close()
        self._has_begun = True
        return self._epochs.begin()

    def _warn_of_invalid_samples(self) -> None:
        if not self._has_warned and not self._epochs.loader.reads("valid"):
            self._has_warned = True
            warnings.warn(
                "this batch has padding or a stand-in for a bad sample, and nothing in it says which. "
                'Return sample["valid"] from the transform to leave those out of losses and metrics',
                stacklevel=3,
            )

    @property
    def sampler(self) -> _Sampler:
        """An object with `set_epoch`, since Lightning and training scripts call `sampler.set_epoch`."""
        return _Sampler(self.set_epoch)

    @property
    def batch_sampler(self) -> Iterable[Iterable[int]] | None:
        """The one that was given, if any. Lightning reads this from any loader that has a `sampler`."""
        return self._batch_sampler

    @property
    def _is_one_shot(self) -> bool:
        is_iterator = isinstance(self._batch_sampler, Iterator)
        return is_iterator or (isinstance(self._dataset, IterableDataset) and self._dataset.is_one_shot)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch that the next `for` runs.

        If a state was just loaded and is in that epoch, the `for` still resumes at the state's position.
        """
        self._epochs.set_epoch(_checks.integer("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """The seed, the epoch and the position after the last batch that you got: the same on every rank."""
        state: dict[str, Any] = json.loads(self._epochs.resumable().save_state())
        return state

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Makes the next `for` go on from `state`, with its seed. Batch size and ranks may have changed.

        A state is refused if it was saved with other samples, or in the middle of an epoch with another order
        or other weights. `strict=False` accepts such a state, and the rest of that epoch may then skip and
        repeat samples.
        """
        try:
            # A checkpoint library may have made the numbers into arrays.
            text = json.dumps({**state}, default=lambda value: value.item())
        except (TypeError, ValueError, AttributeError, RuntimeError):
            raise ArgumentError(f"load_state_dict takes what state_dict gave, not {state!r:.80}") from None
        self._epochs.resumable().load_state(text, _checks.boolean("strict", strict))

    @property
    def errors(self) -> list[BadSample]:
        """The bad samples that `on_error="replace"` has met in the batches so far, each once."""
        return [BadSample(*error) for error in self._epochs.loader.errors()]

    def close(self) -> None:
        self._has_begun = True  # Keeps `_begin` from restarting a closed loader on another GPU.
        super().close()
        self._epochs.join()


class _Epoch(Iterator[Any]):
    """The iterator over one epoch. A generator would not do, as it cannot go on after a batch has raised."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._next_batch: NextBatch | None = None

    def __next__(self) -> Any:
        self._next_batch = self._next_batch or self._loader._begin()
        if (batch := _threads.wait(self._next_batch)) is None:
            raise StopIteration
        lists, is_valid = batch
        if not is_valid:
            self._loader._warn_of_invalid_samples()
        return self._loader._deliver(lists)
