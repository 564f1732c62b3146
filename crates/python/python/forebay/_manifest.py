"""Datasets that a manifest lists."""

from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import Any

from . import _checks, _native
from ._datasets import Dataset
from ._files import Place, Types, class_names, field_types, interruptibly, place, storage


def file_list(
    path: Place,
    root: Place | None = None,
    *,
    classes: Iterable[str] | None = None,
    path_column: str | None = None,
    label_column: str | EllipsisType | None = ...,
    types: Types | None = None,
    storage_options: Mapping[str, Any] | None = None,
    max_file_size: int = 2**30,
    max_line_length: int = 2**24,
) -> Dataset:
    """The files that a text, CSV, TSV or JSON Lines manifest lists, relative to `root` or to its folder.

    The fields are `image`, `label` if there are labels, `path`, and the other columns. Labels that are
    names are numbered in sorted order, or in that of `classes`. Columns with usual names are found by
    themselves; `label_column=None` takes none as labels. `types` overrides the type of other columns,
    as in `{"id": "text"}`. The remaining arguments are as for `image_folder`.
    """
    given: _native._Manifest = {
        "root": None if root is None else place("root", root),
        "path_column": None if path_column is None else _checks.printable(path_column),
        "label_column": None if label_column in (None, ...) else _checks.printable(label_column),
        "unlabelled": label_column is None,
        "classes": class_names(classes),
        "types": field_types(types),
        "max_line_length": _checks.integer("max_line_length", max_line_length, 1),
    }
    arguments = place("path", path), given, storage(storage_options, max_file_size)
    native, names = interruptibly(lambda: _native.file_list(*arguments))
    dataset = Dataset(native)
    dataset.classes = names
    return dataset
