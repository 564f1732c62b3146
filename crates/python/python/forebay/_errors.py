"""Exceptions. Each derives from `Error` and from the built-in that fits it."""

from typing import Any


class Error(Exception):
    """The base of every exception that Forebay raises."""


class SampleError(Error, OSError, ValueError):
    """One sample cannot be read or processed. The next call goes on with the following batch."""

    index: int
    """The sample's index in its dataset; in a pipeline, its place in the batch."""
    path: str | None
    """The file that the sample comes from, if there is one."""
    reason: str
    """The cause alone, such as "the file is empty"."""

    def __init__(self, message: str, index: int = -1, path: str | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.index = index
        self.path = path
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.index, self.path, self.reason)


class GraphError(Error, TypeError, ValueError):
    """The transform is wrong, whatever the data."""


class FieldError(GraphError, KeyError):
    """The sample has no such field."""

    def __str__(self) -> str:
        # KeyError would put the whole message in quotes.
        return str(self.args[0])


class ArgumentError(Error, TypeError, ValueError):
    """An option or an input has a value that cannot be used."""


class SampleIndexError(ArgumentError, IndexError):
    """A dataset has no sample with this index."""


class DatasetError(Error, OSError):
    """A dataset cannot be listed."""


class DatasetNotFoundError(DatasetError, FileNotFoundError):
    """A dataset's folder does not exist."""


class StorageError(DatasetError):
    """Storage is out of reach, through no sample's fault. The next call tries the same batch again."""


class DeviceError(Error, RuntimeError):
    """The device is missing, or its driver reported a failure."""


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory ran out."""


class StateError(Error, RuntimeError):
    """A loader or pipeline was used after `close()`, or in a forked child of its process."""


class InternalError(Error, RuntimeError):
    """A bug in Forebay."""
