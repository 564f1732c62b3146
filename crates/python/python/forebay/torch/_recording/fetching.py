"""Recording each fetch, in a worker or, without workers, in the training process."""

from __future__ import annotations

import collections
import functools
import gc
import operator
import os
import random
import traceback
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import _DatasetKind, default_collate, get_worker_info
from torch.utils.data._utils import fetch, pin_memory

from .export import Exported, export
from .recipe import Source
from .replay import Pending
from .state import EagerNote, Notes, recording
from .tensors import collating, make_hidden_tensors_real
from .transport import Parcel, SharedFile

# Recording costs a little even where it gains nothing. So after `_PATIENCE` samples in a row that had nothing
# to replay, only one fetch in `_PROBE_INTERVAL` records, until one has something again.
_PATIENCE = 256
_PROBE_INTERVAL = 8

_FETCHED_AGAIN = EagerNote("batches were fetched again after a file failed late in decoding")


@dataclass
class Fetched:
    """What a fetch gives in place of its batch."""

    worker: int
    number: int
    """Counts the worker's fetches in this epoch."""
    content: Any
    """The finished batch, or with `needs_replay` an `Exported`. A worker may send either in a `Parcel`."""
    needs_replay: bool
    recorded: int
    eager: int
    """The samples, by how they were made."""
    note: tuple[EagerNote, int] | None = None
    """The commonest reason why images were made real, and how many were."""
    decoded: int = 0
    """How many of the recorded images were decoded in the fetch."""
    names: Sequence[str] = ()
    """Only from an iterable dataset: the path of each recorded image, where it has one."""
    replay: Pending | None = None
    """Set in the training process, if the replay starts before the batch's turn."""

    def pin_memory(self) -> Fetched:
        self.content = pin_memory.pin_memory(self.content)
        return self


@dataclass(frozen=True)
class Refetch:
    """Sent in place of indices, to have a fetch and all later ones done again without recording."""

    number: int
    token: uuid.UUID = field(default_factory=uuid.uuid4)
    """Tells the answer from that to an earlier request, which Ctrl-C may have interrupted."""


class RecordedCollation:
    """Takes the place of an iterator's `collate_fn`, which PyTorch carries to wherever it makes a fetcher."""

    def __init__(
        self,
        collate_fn: Callable[[Any], Any],
        shared_files: list[SharedFile],
        lead: int,
        obstacle: EagerNote | None,
    ) -> None:
        self.collate_fn, self.shared_files = collate_fn, shared_files
        self.lead = lead
        """The most fetches that a worker can be ahead of the batch that is being delivered."""
        self.obstacle = obstacle
        """Why no image may record."""
        self.training_process = os.getpid()


class _Collation:
    """The user's `collate_fn`, as a fetcher calls it."""

    def __init__(self, collate_fn: Callable[[Any], Any]) -> None:
        self._collate_fn = collate_fn
        self.last_count = 0
        """The length of the last list of samples."""

    def __call__(self, samples: Any) -> Any:
        self.last_count = len(samples) if type(samples) is list else 0
        if self._collate_fn is default_collate:
            return default_collate(samples)
        with collating():
            return self._collate_fn(samples)


def _main_reason(notes: Notes, eager: int) -> tuple[EagerNote, int] | None:
    """`eager` counts the samples of a fetch that had nothing to replay."""
    # Steps on a real image can leave notes of their own, as the hue does on its way through NumPy.
    if eager and notes.preloaded and not notes.has_loaded_a_file:
        return notes.preloaded, eager
    return collections.Counter(notes).most_common(1)[0] if notes else None


@functools.cache
def _spare_inherited_objects(process: int) -> None:
    """Recording keeps many small objects, which start full collections. Those would walk all that a forked
    worker has inherited, and so copy its pages. Doing this in every epoch would keep each epoch's garbage."""
    gc.freeze()


class _Fetcher(fetch._BaseDatasetFetcher):  # type: ignore[misc]
    """Goes before one of PyTorch's fetchers, whose attributes torchdata reads and writes."""

    def __init__(self, dataset: Any, batches: bool, collation: RecordedCollation, drop_last: bool) -> None:
        super().__init__(dataset, batches, _Collation(collation.collate_fn), drop_last)
        info = get_worker_info() if collation.lead else None
        self._is_worker, self._worker = info is not None, info.id if info else 0
        self._sends = collation.training_process != os.getpid()
        if self._sends:
            _spare_inherited_objects(os.getpid())
        self._shared_file = collation.shared_files[self._worker] if collation.shared_files else None
        self._obstacle = collation.obstacle
        self._number = 0
        self._eager_streak = 0

    def _batch_size(self, index: Any) -> int:
        """That of the last fetch, or 0 if the dataset makes its own batches."""
        if not self.auto_collation:
            return 0
        # What `__getitems__` gives need not be a list.
        return self.collate_fn.last_count or operator.length_hint(index)

    def _remember(self, index: Any, records: bool) -> None:
        """Called before each fetch."""

    def _fetch_eagerly(self, index: Any, number: int, reason: EagerNote | None = None) -> Fetched:
        batch = super().fetch(index)
        samples = self._batch_size(index) or 1
        return Fetched(self._worker, number, batch, False, 0, samples, reason and (reason, samples))

    def fetch(self, index: Any) -> Any:
        self._number += 1
        records = self._eager_streak < _PATIENCE or self._number % _PROBE_INTERVAL == 0
        self._remember(index, records)
        if not records:
            return self._fetch_eagerly(index, self._number)
        is_iterable = isinstance(self, _IterableFetcher)
        with recording(self._obstacle, can_be_repeated=not is_iterable) as notes:
            exported = export(super().fetch(index))
            replayed, needs_replay = len(exported.sources), bool(exported.files)
            decoded = sum([source.was_decoded for source in exported.sources])
            names = [source.name for source in exported.sources] if is_iterable else []
            # Pickling does the same for a worker, but cannot say why.
            if not (self._sends and needs_replay):
                make_hidden_tensors_real(exported.batch)
            content = self._content(exported)
        # Where the dataset makes its own batches, their images are counted.
        samples = self._batch_size(index) or replayed + len(notes) or 1
        # Samples may share an image, or be dropped, so fewer images than samples do not make any eager.
        eager = min(max(samples - replayed, 0), len(notes)) if replayed else samples
        self._eager_streak = 0 if replayed else self._eager_streak + samples
        note = _main_reason(notes, 0 if replayed else samples)
        return Fetched(
            self._worker, self._number, content, needs_replay, samples - eager, eager, note, decoded, names
        )

    def _content(self, exported: Exported) -> Any:
        """Pickling makes real whatever still records, and may raise. On the thread where PyTorch's queue
        pickles, an error would lose the batch, and the training process would wait for ever."""
        files, value = exported.files, exported if exported.files else exported.batch
        if not self._sends:
            return value
        exported.files, exported.sources = [], []
        return Parcel.pack(value, files, self._shared_file)


class _IterableFetcher(_Fetcher, fetch._IterableDatasetFetcher):  # type: ignore[misc]
    pass


class _GeneratorStates:
    """Those of the three generators that PyTorch seeds in each worker."""

    def __init__(self) -> None:
        self._python, self._torch = random.getstate(), torch.get_rng_state()
        self._numpy = np.random.get_state(legacy=False)

    def restore(self) -> None:
        random.setstate(self._python)
        torch.set_rng_state(self._torch)
        np.random.set_state(self._numpy)


def _is_from_deferred_decoding(error: Exception) -> bool:
    """Such an error comes at a later line than the one where the dataset expects it."""
    return any(frame.f_code is Source.decoded.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


class _MapFetcher(_Fetcher, fetch._MapDatasetFetcher):  # type: ignore[misc]
    def __init__(self, dataset: Any, batches: bool, collation: RecordedCollation, drop_last: bool) -> None:
        super().__init__(dataset, batches, collation, drop_last)
        self._history: collections.deque[tuple[int, Any, _GeneratorStates | None]]
        self._history = collections.deque(maxlen=collation.lead + 1)

    def _remember(self, index: Any, records: bool) -> None:
        self._history.append((self._number, index, _GeneratorStates() if records else None))

    def fetch(self, index: Any) -> Any:
        if isinstance(index, Refetch):
            return self._refetch(index.number)
        try:
            return super().fetch(index)
        except OSError as error:
            if not _is_from_deferred_decoding(error):
                raise
        number, _, states = self._history[-1]
        if states is not None:
            states.restore()
        return self._fetch_eagerly(index, number, _FETCHED_AGAIN)

    def _refetch(self, first: int) -> dict[int, Fetched | ExceptionWrapper]:
        """Goes back to before a fetch in which Pillow would have raised, so that the dataset sees the error.

        The dataset may then draw other random numbers, on which the fetches that followed depend.
        """
        outcomes: dict[int, Fetched | ExceptionWrapper] = {}
        for number, index, states in self._history:
            if number == first and states is not None:
                states.restore()
            if number >= first:
                try:
                    outcomes[number] = self._fetch_eagerly(index, number, _FETCHED_AGAIN)
                except Exception:
                    if not self._is_worker:
                        raise
                    outcomes[number] = ExceptionWrapper(where=f"in DataLoader worker process {self._worker}")
        return outcomes


def _create_fetcher(kind: int, dataset: Any, batches: bool, collate_fn: Any, drop_last: bool) -> Any:
    if not isinstance(collate_fn, RecordedCollation):
        return _create_stock_fetcher(kind, dataset, batches, collate_fn, drop_last)
    fetcher = _MapFetcher if kind == _DatasetKind.Map else _IterableFetcher
    return fetcher(dataset, batches, collate_fn, drop_last)


# On import, because a spawned worker runs nothing of ours before it unpickles a `RecordedCollation`.
_create_stock_fetcher = _DatasetKind.create_fetcher
_DatasetKind.create_fetcher = staticmethod(_create_fetcher)
