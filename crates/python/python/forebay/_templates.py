"""The templates of `Dataset.with_file`, which make a path from a sample's fields."""

from __future__ import annotations

import string
from pathlib import PurePath
from typing import Any

from . import _checks, _lookup, _native
from ._errors import ArgumentError

_PARTS = ("name", "parent", "stem", "suffix")
"""The parts of a path that a template may ask for, as in `{path.stem}`."""


def _resolve(reference: str, specs: dict[str, _native.Spec], labels: str | None) -> tuple[str, list[str]]:
    """Splits a reference into the name of a field, which may have dots itself, and parts of a path."""
    name = reference
    parts: list[str] = []
    while name not in specs and name.rpartition(".")[2] in _PARTS:
        name, _, part = name.rpartition(".")
        parts.insert(0, part)
    if name not in specs:
        raise ArgumentError(f"in the template, {_checks.unknown_name('field', reference, specs)}")
    spec = specs[name]
    if (
        spec.dtype != "text"
        and (name, parts) != (labels, ["name"])
        and (spec.dtype == "bytes" or spec.ndim or parts)
    ):
        raise ArgumentError(f"the template cannot use {{{reference}}}, since {name!r} is {spec}")
    return name, parts


def _text(value: Any, parts: list[str], form: str, classes: list[str]) -> str:
    if parts and isinstance(value, int):
        if not 0 <= value < len(classes):
            raise ValueError(f"its label {value} is none of the {len(classes)} classes")
        return format(classes[value], form)
    for part in parts:
        # A URL would lose one of its two slashes in a path.
        scheme, separator, rest = value.rpartition("://")
        value = (scheme + separator if part == "parent" else "") + str(getattr(PurePath(rest), part))
    # pandas turns a column of whole numbers into floats once it has a gap.
    return format(
        int(value) if isinstance(value, float) and value.is_integer() and form[-1:] in "d" else value, form
    )


def paths(dataset: _native.Dataset, template: str) -> list[str]:
    """The path of each sample. It is empty if a field that it needs is missing."""
    specs = {**dict(dataset.fields()), "index": _native.Spec("int64", 0, None)}
    classes = dataset.classes() or []
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError as error:
        raise ArgumentError(f"the template is not a format string: {error}") from None
    slots = [
        (text, None if name is None else _resolve(name, specs, dataset.label_field()), form or "")
        for text, name, form, _ in parsed
    ]
    names = list(dict.fromkeys(slot[0] for _, slot, _ in slots if slot))
    if not names:
        raise ArgumentError(
            'the template names no field, so all samples would get one file; write "{id}.png"'
        )

    def path(row: dict[str, Any] | None) -> str:
        if row is None or any(row[name] != row[name] for name in names):  # NaN differs from itself.
            return ""
        try:
            return "".join(
                text + (_text(row[slot[0]], slot[1], form, classes) if slot else "")
                for text, slot, form in slots
            )
        except ValueError as error:
            raise ArgumentError(f"the template does not fit sample {row['index']}: {error}") from None

    return [path(row) for row in _lookup.rows(dataset, [name for name in names if name != "index"])]
