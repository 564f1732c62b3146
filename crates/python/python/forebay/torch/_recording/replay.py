"""Making an exported batch on the device."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from ... import _native
from .._placement import Arrival, Placement
from .engine import ReplayEngine
from .export import Exported
from .state import paused
from .tensors import nests
from .tensors.assembly import Output
from .tensors.programs import Format, Run


class UnreadableFiles(Exception):
    """Neither Forebay nor Pillow can decode some files of a batch."""

    def __init__(self, errors: dict[int, Exception]) -> None:
        super().__init__(errors)
        self.errors = errors
        """Pillow's exception for each such file, by its index in `Exported.files`."""


def _decoded_by_pillow(file: Any, mode: str) -> bytes:
    """The file's pixels as a PNG. Pillow reads more formats, and damaged files without a word."""
    with paused():
        image = Image.open(io.BytesIO(file))
        pixels = np.asarray(image if mode == "P" else image.convert(mode))
        Image.fromarray(pixels).save(encoded := io.BytesIO(), "PNG", compress_level=0)
    return encoded.getvalue()


class _Workspace:
    """What the steps of one batch work with."""

    def __init__(
        self, columns: list[tuple[_native.TensorList, Format]], bulk: Any, transfer: _native.Transfer | None
    ) -> None:
        self._columns, self.bulk, self._transfer = columns, bulk, transfer

    def column(self, number: int, row: int | None) -> Any:
        samples, format = self._columns[number]
        images = torch.from_dlpack(samples) if row is None else torch.from_dlpack(samples[row]).unsqueeze(0)
        is_hwc = format.is_interleaved and format.levels is None
        return images.permute(0, 3, 1, 2) if is_hwc else images

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        if self._transfer is None:
            return torch.empty(shape, dtype=dtype, device="cpu")
        # From Forebay's pool, which reuses a block only after the work of all streams.
        memory = torch.from_dlpack(self._transfer.allocate(math.prod(shape) * dtype.itemsize))
        return memory.view(dtype).view(shape)


class Replayer:
    """Replays the batches of one loader on one device. Dropping it does what `close` does."""

    def __init__(self, placement: Placement) -> None:
        self.engine = ReplayEngine(placement.runs_on)
        is_in_place = placement.runs_on == placement.arrives_on
        device = placement.arrives_on if is_in_place else "cpu"
        self._transfer = None if device == "cpu" else _native.Transfer(device)
        self._stream = None if device == "cpu" else torch.cuda.Stream(device, priority=-1)
        # For a GPU that only torch can use.
        self._arrive = None if device == placement.arrives_on else Arrival(placement)

    def start(self, exported: Exported, files: Sequence[bytes | memoryview]) -> Pending:
        """Returns at once. `files` must stay valid until the result has been taken or dropped.

        They may be any buffers that, joined, equal `exported.files` joined. A single one is not copied.
        """
        data = np.frombuffer(files[0] if len(files) == 1 else b"".join(files), np.uint8)
        return Pending(self, exported, data)

    @contextlib.contextmanager
    def _beside_training(self) -> Iterator[None]:
        """Work that is queued within does not wait for the user's, and is finished at the end."""
        if self._transfer is None:
            yield
            return
        self._transfer.importer()  # Lets the pool reuse what the user has dropped.
        with torch.cuda.stream(self._stream):
            yield
            finished = torch.cuda.Event(blocking=True)
            finished.record()
        finished.synchronize()

    def assemble(self, batch: Any, columns: list[tuple[_native.TensorList, Format]], bulk: Any) -> Any:
        """Puts a tensor in the place of each `Output`."""
        space = _Workspace(columns, bulk, self._transfer)
        tensors: dict[int, Any] = {}

        def made(output: Output) -> Any:
            if id(output) not in tensors:
                tensor = output.run(space)
                tensor = self._arrive(tensor) if self._arrive else tensor
                tensors[id(output)] = (
                    tensor if output.kind is torch.Tensor else tensor.as_subclass(output.kind)
                )
            return tensors[id(output)]

        with self._beside_training():
            return nests.replaced(batch, Output, made)

    def stats(self) -> dict[str, Any]:
        """The engine's, as `forebay.Loader.stats` gives them."""
        return self.engine.stats()

    def close(self) -> None:
        """Ends the threads and frees all memory but that of batches which are still held."""
        self.engine.close()


def _outcome(feed: _native.Feed) -> tuple[list[_native.TensorList], list[tuple[int, Exception]]]:
    delivered = feed.next()
    assert delivered is not None, "the result of a batch can be taken only once"
    lists, _, failures = delivered
    return lists, failures


class Pending:
    """A batch that is being made. Dropping it cancels the work."""

    def __init__(self, replayer: Replayer, exported: Exported, data: Any) -> None:
        engine = replayer.engine
        self._replayer, self._exported, self._data = replayer, exported, data
        self._feeds = [engine.start_views(run.mode, run.formats, data, run.bounds) for run in exported.runs]
        self._upload = engine.start_upload(data[-exported.bulk_size :]) if exported.bulk_size else None

    def result(self) -> Any:
        """Waits for the batch, or raises `UnreadableFiles`. Call it once, on the user's own thread.

        Replayed tensors are on the placement's device, finished, and safe on any stream. All else is as
        `collate_fn` left it.
        """
        columns: list[tuple[_native.TensorList, Format]] = []
        unreadable: dict[int, Exception] = {}
        try:
            for run, feed in zip(self._exported.runs, self._feeds, strict=True):
                lists, failures = _outcome(feed)
                if failures:
                    lists = self._again_with_pillow(run, [row for row, _ in failures], unreadable)
                columns += zip(lists, run.formats, strict=False)
            if unreadable:
                raise UnreadableFiles(unreadable)
            bulk = torch.from_dlpack(_outcome(self._upload)[0][0])[0] if self._upload else None
        finally:
            self._data, self._feeds, self._upload = None, [], None  # The files' memory is free for others.
        return self._replayer.assemble(self._exported.batch, columns, bulk)

    def _again_with_pillow(
        self, run: Run, rows: list[int], unreadable: dict[int, Exception]
    ) -> list[_native.TensorList]:
        """Repeats a run with Pillow's pixels for the files that Forebay refused, or adds to `unreadable`."""
        bounds = np.frombuffer(run.bounds, np.int64).reshape(-1, 1 + len(run.formats), 2).copy()
        pieces, size = [], len(self._data)
        for row in rows:
            start, end = bounds[row, 0]
            try:
                pieces.append(_decoded_by_pillow(self._data[start:end].tobytes(), run.mode))
            except Exception as error:
                unreadable[int(np.frombuffer(run.files, np.int64)[row])] = error
            else:
                bounds[row, 0] = size, (size := size + len(pieces[-1]))
        if unreadable:
            return []
        data = np.frombuffer(b"".join([self._data, *pieces]), np.uint8)
        lists, failures = _outcome(
            self._replayer.engine.start_views(run.mode, run.formats, data, bounds.tobytes())
        )
        if failures:
            raise failures[0][1]
        return lists
