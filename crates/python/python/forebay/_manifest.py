"""Datasets that a manifest lists."""

import codecs
from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import Any

from . import _checks, _native
from ._datasets import Dataset
from ._errors import ArgumentError
from ._opening import Place, Types, class_names, field_types, interruptibly, place, storage

# The encodings whose name in Python differs from the name in the WHATWG standard, which Rust uses.
_WEB_NAMES = {
    "cp932": "shift_jis",
    "cp949": "euc-kr",
    "cp950": "big5",
    "cp874": "windows-874",
    "euc_jp": "euc-jp",
    "euc_kr": "euc-kr",
    "mac-roman": "macintosh",
    "utf-8-sig": "utf-8",
    "utf-16-be": "utf-16be",
    "utf-16-le": "utf-16le",
}


def _web_name(encoding: str) -> str:
    """The WHATWG name of an encoding, given that name or one of Python's."""
    if not isinstance(encoding, str):
        raise ArgumentError(f'encoding must be a name, such as "windows-1252", not {encoding!r}')
    try:
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        return _checks.printable(encoding)
    return _WEB_NAMES.get(name, name)


def file_list(
    path: Place,
    root: Place | None = None,
    *,
    classes: Iterable[str] | None = None,
    path_column: str | None = None,
    label_column: str | EllipsisType | None = ...,
    types: Types | None = None,
    encoding: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    max_file_size: int = 2**30,
    max_line_length: int = 2**24,
) -> Dataset:
    """The files that a text, CSV, TSV or JSON Lines manifest lists, relative to `root` or to its folder.

    The fields are `image`, `label` if there are labels, `path`, and the other columns. Labels that are
    names are numbered in sorted order, or in that of `classes`. Columns with usual names are found by
    themselves; `label_column=None` takes none as labels. `types` overrides the type of other columns,
    as in `{"id": "text"}`. `encoding` is for a manifest that is not UTF-8, such as "windows-1252" for
    Excel's plain CSV. The remaining arguments are as for `image_folder`.
    """
    given: _native._Manifest = {
        "encoding": None if encoding is None else _web_name(encoding),
        "root": None if root is None else place("root", root),
        "path_column": None if path_column is None else _checks.printable(path_column),
        "label_column": None if label_column in (None, ...) else _checks.printable(label_column),
        "unlabelled": label_column is None,
        "classes": class_names(classes),
        "types": field_types(types),
        "max_line_length": _checks.integer("max_line_length", max_line_length, 1),
    }
    arguments = place("path", path), given, storage(storage_options, max_file_size, headers)
    return Dataset(interruptibly(lambda: _native.file_list(*arguments)))
