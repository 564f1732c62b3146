"""Datasets."""

import os
from collections.abc import Iterable
from typing import Any

from . import _native, _spec
from ._errors import ArgumentError


class Dataset:
    """Samples with named fields. Every sample also has `index` and `valid`."""

    def __init__(self, native: _native.Dataset, lent: object = None) -> None:
        self._native = native
        self._lent = lent  # What Rust calls; see `Tracer.lend`.

    def _fields(self) -> list[tuple[str, _native.Spec]]:
        return self._native.fields()

    @property
    def fields(self) -> dict[str, _spec.Spec | str]:
        """The type of each field: "bytes", "text" or a `Spec`."""
        return {name: _spec.from_native(spec) for name, spec in self._fields()}

    def __len__(self) -> int:
        return len(self._native)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<forebay.{type(self).__name__} with {', '.join(self.fields)}>"


class ImageFolder(Dataset):
    """What `image_folder` gives."""

    classes: list[str]
    """The name of each label."""


def _file_name(name: str, given: Any) -> str:
    try:
        text = os.fsdecode(given)
        os.fsencode(text)
    except (TypeError, ValueError):
        raise ArgumentError(f"{name} must be a file name, not {given!r}") from None
    return text


def image_folder(root: str | bytes | os.PathLike[Any], classes: Iterable[str] | None = None) -> ImageFolder:
    """The images in `root/<class>/`, at any depth, in the order of torchvision's ImageFolder.

    The fields are `image` (the encoded file), `label` and `path`. `classes` chooses the subfolders
    and their labels; by default it is all of them, sorted.
    """
    if classes is not None and (
        isinstance(classes, (str, bytes, set, frozenset)) or not isinstance(classes, Iterable)
    ):
        raise ArgumentError(f"classes must be a list of folder names, not {classes!r}")
    names = None if classes is None else [_file_name("a class", name) for name in classes]
    native, names = _native.image_folder(os.path.expanduser(_file_name("root", root)), names)
    folder = ImageFolder(native)
    folder.classes = names
    return folder
