"""Which loaders record: the drop-in, those that are rebuilt from one, and all under `install`."""

from __future__ import annotations

import functools
import importlib.util
import weakref
from typing import Any

from torch.utils.data.dataloader import _BaseDataLoaderIter

from ._placement import Arrival, check_device, place
from ._recorder import Recorder
from ._statistics import Statistics


class RecordingTimeout(float):
    """A loader's `timeout`, which also makes the loader record.

    Accelerate replaces a loader with a stock one, built from the first one's attributes. Of those attributes,
    this is one that is passed on unchanged and that no library takes as a reason to do anything else.
    """

    recorder: Recorder

    @classmethod
    def of(cls, seconds: float, recorder: Recorder) -> RecordingTimeout:
        timeout = cls(seconds)
        timeout.recorder = recorder
        return timeout


class Installation:
    """What `install` gives. As a context manager, it is undone at the end."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._recorders: dict[int, Recorder] = {}
        """By the id of each living loader, which need not be hashable."""
        self._total = Statistics()

    def _recorder_of(self, loader: Any) -> Recorder:
        if id(loader) not in self._recorders:
            self._recorders[id(loader)] = Recorder(self._device, moves_all_tensors=False, total=self._total)
            weakref.finalize(loader, self._recorders.pop, id(loader), None)
        return self._recorders[id(loader)]

    def stats(self) -> dict[str, Any]:
        """As `DataLoader.stats`, summed over all loaders that have recorded under this installation."""
        return self._total.report()

    def uninstall(self) -> None:
        """Later iterators are stock ones again. Those that exist go on, as do persistent workers."""
        if self in _installations:
            _installations.remove(self)
        self._recorders.clear()

    def __enter__(self) -> Installation:
        return self

    def __exit__(self, *exception: object) -> None:
        self.uninstall()


_installations: list[Installation] = []


def install(device: Any = None) -> Installation:
    """Makes every `torch.utils.data.DataLoader` of this process record, also those inside libraries.

    Their batches stay the same to the bit. Image tensors arrive on `device`, and all else stays where it was.

    Args:
        device: by default this process's GPU if torch has one, else the host.
    """
    check_device(device)
    _installations.append(Installation(device))
    return _installations[-1]


class _MovingIterator(_BaseDataLoaderIter):  # type: ignore[misc]
    """Goes before the class of a drop-in's iterator that cannot record."""

    _recorder: Recorder

    @functools.cached_property
    def _arrive(self) -> Arrival:
        return Arrival(place(self._recorder.device))

    def __next__(self) -> Any:
        return self._arrive(super().__next__())


@functools.cache
def _has_pillow() -> bool:
    return importlib.util.find_spec("PIL") is not None


@functools.cache
def _combined(addition: type, kind: type) -> type:
    return type(kind.__name__, (addition, kind), {"__module__": kind.__module__})


def _extend(iterator: Any, loader: Any, recorder: Recorder) -> None:
    """Changes the class of an iterator that has neither a fetcher nor workers yet."""
    kind: type = type(iterator)
    iterator._recorder = recorder
    if _has_pillow():
        from ._recording.iterator import RecordingIterator, recording_addition

        if addition := recording_addition(kind, loader.num_workers):
            iterator.__class__ = _combined(addition, kind)
            return RecordingIterator.prepare(iterator, loader)
    if recorder.moves_all_tensors:
        iterator.__class__ = _combined(_MovingIterator, kind)


_stock_init = _BaseDataLoaderIter.__init__


@functools.wraps(_stock_init)
def _init(iterator: Any, loader: Any, *arguments: Any, **options: Any) -> None:
    _stock_init(iterator, loader, *arguments, **options)
    if isinstance(loader.timeout, RecordingTimeout):
        _extend(iterator, loader, loader.timeout.recorder)
    elif _installations:
        _extend(iterator, loader, _installations[-1]._recorder_of(loader))


# Every iterator of PyTorch's and of torchdata's starts here, whatever its loader's class overrides.
_BaseDataLoaderIter.__init__ = _init
