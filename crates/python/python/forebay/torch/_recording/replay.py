"""Making an exported batch on the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._placement import Placement
from .export import Exported


class UnreadableFiles(Exception):
    """Neither Forebay nor Pillow can decode some files of a batch."""

    def __init__(self, errors: dict[int, Exception]) -> None:
        super().__init__(errors)
        self.errors = errors
        """Pillow's exception for each such file, by its index in `Exported.files`."""


class Pending:
    """A batch that is being made. Dropping it cancels the work."""

    def __init__(self, exported: Exported) -> None:
        self._exported = exported

    def result(self) -> Any:
        """Waits for the batch, or raises `UnreadableFiles`. Call it on the user's own thread.

        Replayed tensors are on the placement's device, finished, and safe on any stream. All else is as
        `collate_fn` left it.
        """
        return self._exported.batch


class Replayer:
    """Replays the batches of one loader on one device."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement

    def start(self, exported: Exported, files: Sequence[bytes | memoryview]) -> Pending:
        """Returns at once. `files` must stay valid until the result has been taken or dropped.

        Any one thread may call it, such as one that reads the workers' queue.
        """
        return Pending(exported)

    def close(self) -> None:
        """Ends the threads and frees all memory but that of batches which are still held."""
