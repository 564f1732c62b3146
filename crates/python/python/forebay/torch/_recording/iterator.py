"""What is added to PyTorch's and torchdata's iterators, so that they record and replay.

They keep their own workers, sampler, seeds and state. Only the batch that they are about to return is
exchanged.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import time
from typing import Any

import torch
from torch._utils import ExceptionWrapper
from torch.utils.data import _DatasetKind, get_worker_info
from torch.utils.data._utils.pin_memory import pin_memory

from .._placement import Arrival, Placement, place
from .._recorder import Recorder
from .fetching import Fetched, RecordedCollation, Refetch
from .inbox import Inbox, payload_of
from .replay import Pending, Replayer, UnreadableFiles
from .state import is_recording
from .transport import Parcel, shared_files

_TORCHDATA = "torchdata.stateful_dataloader.stateful_dataloader"
_KNOWN_ITERATORS = ("torch.utils.data.dataloader", _TORCHDATA)
"""The modules whose iterators do not look into a batch."""

_AHEAD = 3
"""The replays that run beside the one that is awaited. Each holds a batch in the GPU's memory."""


class _Epoch:
    """What an iterator chooses and learns in one epoch."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.refetched: dict[tuple[int, int], Fetched | ExceptionWrapper] = {}
        """What replaces a worker's fetch, by the worker and the fetch's number."""

    @functools.cached_property
    def placement(self) -> Placement:
        """Chosen late, so that a loader of text under `install` opens no GPU."""
        return place(self._recorder.device)

    @functools.cached_property
    def replayer(self) -> Replayer:
        key = self.placement, os.getpid()
        if key not in self._recorder.replayers:
            self._recorder.replayers = {key: Replayer(self.placement)}
        return self._recorder.replayers[key]

    @functools.cached_property
    def _arrival(self) -> Arrival:
        return Arrival(self.placement)

    def arrive(self, batch: Any) -> Any:
        return self._arrival(batch) if self._recorder.moves_all_tensors else batch


class RecordingIterator(torch.utils.data.dataloader._BaseDataLoaderIter):  # type: ignore[misc]
    """Goes before the iterator's own class.

    Nothing may refer back to the iterator, whose workers end as soon as the user drops it.
    """

    _recorder: Recorder
    _epoch: _Epoch

    def prepare(self, loader: Any) -> None:
        """Takes the place of `__init__`, which has begun already."""
        lead = loader.num_workers * (loader.prefetch_factor or 0)
        self._collate_fn = RecordedCollation(
            loader.collate_fn, shared_files(loader.num_workers), lead, self._recorder.obstacle
        )
        self._epoch = _Epoch(self._recorder)

    def _next_data(self) -> Any:
        began = time.perf_counter()
        fetched = super()._next_data()
        received = time.perf_counter()
        fetched, batch = self._made(fetched)
        batch = self._epoch.arrive(batch)
        self._recorder.count(fetched, self._num_workers, began, received)
        return batch

    def _opened(self, fetched: Fetched) -> tuple[Any, memoryview | None]:
        """The content, and the files that came with it from a worker."""
        if not isinstance(fetched.content, Parcel):
            return fetched.content, None
        content, files = fetched.content.unpack()
        return pin_memory(content) if self._pin_memory else content, files

    def _start(self, fetched: Fetched) -> Pending:
        exported, files = self._opened(fetched)
        return self._epoch.replayer.start(exported, exported.files if files is None else [files])

    def _replayed(self, fetched: Fetched) -> Any:
        return self._start(fetched).result()

    def _made(self, fetched: Fetched) -> tuple[Fetched, Any]:
        """Gives the fetch that counts in the end, and its batch."""
        refetched, key = self._epoch.refetched, (fetched.worker, fetched.number)
        again = refetched.pop(key, None)
        if isinstance(again, Fetched):
            return again, again.content
        # A batch that failed only when it was fetched again still counts: its files may be gone by then.
        if not fetched.needs_replay:
            return fetched, self._opened(fetched)[0]
        try:
            return fetched, self._replayed(fetched)
        except UnreadableFiles as unreadable:
            # The tracebacks form a cycle that would keep this iterator, and so its workers, alive.
            errors = [error.with_traceback(None) for error in unreadable.errors.values()]
            if self._dataset_kind != _DatasetKind.Map:
                names = ", ".join(fetched.names[at] or f"number {at + 1}" for at in unreadable.errors)
                raise OSError(
                    f"an image of this batch ({names}) is damaged in a way that shows only when it is "
                    "decoded, which is too late for an iterable dataset to skip it. Find such files with "
                    "`forebay check`"
                ) from errors[0]
        if again is None:
            refetched |= {(fetched.worker, number): each for number, each in self._refetch(fetched).items()}
            again = refetched.pop(key)
        if isinstance(again, ExceptionWrapper):
            again.reraise()
        return again, again.content

    def _refetch(self, fetched: Fetched) -> Any:
        outcomes = self._dataset_fetcher.fetch(Refetch(fetched.number))
        return pin_memory(outcomes) if self._pin_memory else outcomes


class _IteratorWithWorkers(RecordingIterator):
    """Replays a few batches ahead. Without workers, fetching ahead would change the random numbers."""

    _inbox: Inbox | None = None
    _data_queue: Any

    def _reset(self, loader: Any, *arguments: Any, **options: Any) -> None:
        if self._inbox is None:
            self._data_queue = self._inbox = Inbox(self._data_queue, self._collate_fn.shared_files)
        super()._reset(loader, *arguments, **options)
        self._epoch = _Epoch(self._recorder)
        self._inbox.upcoming.clear()

    def _shutdown_workers(self) -> None:
        try:
            super()._shutdown_workers()
        finally:
            # A loader may keep its finished iterator, which should not keep the memory.
            if self._inbox is not None:
                self._inbox.clear()
                self._collate_fn.shared_files.clear()

    def _made(self, fetched: Fetched) -> tuple[Fetched, Any]:
        self._data_queue.forget(fetched)
        return super()._made(fetched)

    def _replayed(self, fetched: Fetched) -> Any:
        replay = fetched.replay or self._start(fetched)
        self._look_ahead(self._data_queue)
        return replay.result()

    def _look_ahead(self, inbox: Inbox) -> None:
        """Starts the replay of those of the next batches that have arrived."""
        inbox.poll()
        turns = itertools.count(self._rcvd_idx) if getattr(self, "_in_order", True) else iter(inbox.upcoming)
        for fetched in filter(None, map(inbox.upcoming.get, itertools.islice(turns, _AHEAD))):
            if fetched.replay is None:
                # An error comes again in the batch's own turn.
                with contextlib.suppress(Exception):
                    fetched.replay = self._start(fetched)

    def _refetch(self, fetched: Fetched) -> Any:
        request = self._data_queue.awaited = Refetch(fetched.number)
        # torchdata's workers are also told whether to send their state.
        task = (request, False) if type(self).__module__ == _TORCHDATA else request
        try:
            self._index_queues[fetched.worker].put((request, task))
            return payload_of(self._get_data()[1])
        finally:
            self._data_queue.awaited = None


def recording_addition(kind: type, workers: int) -> type | None:
    """The class that makes an iterator of `kind` record, if there is one."""
    # A loader inside a dataset is part of that dataset's work.
    if kind.__module__ not in _KNOWN_ITERATORS or is_recording() or get_worker_info() is not None:
        return None
    return _IteratorWithWorkers if workers else RecordingIterator
