"""Datasets, and those that are made of others."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _checks, _native, _spec
from ._errors import ArgumentError


class Dataset:
    """Samples with named fields. Every sample also has `index` and `valid`."""

    classes: list[str] | None = None
    """The name of each label, where labels have names."""

    def __init__(self, native: _native.Dataset, lent: object = None) -> None:
        if not isinstance(native, _native.Dataset):
            raise ArgumentError("datasets are made by functions, such as fb.image_folder and fb.coco")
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

    def _indexable(self) -> _native.Dataset:
        return self._native

    def subset(self, indices: Iterable[int] | slice) -> Dataset:
        """The samples with these indices, in that order. A mask of booleans works too."""
        native, count = self._indexable(), len(self)
        chosen = np.arange(count)[indices] if isinstance(indices, slice) else indices
        array = _checks.vector("indices", chosen, "iub", "integers")
        if array.dtype.kind == "b":
            if len(array) != count:
                raise ArgumentError(f"the mask has {len(array)} values for {count} samples")
            array = np.flatnonzero(array)
        return _made_of([self], _native.subset(native, _checks.indices(array, count).tobytes()))


def _made_of(parts: Sequence[Dataset], native: _native.Dataset) -> Dataset:
    whole = Dataset(native, lent=parts)
    whole.classes = parts[0].classes if all(part.classes == parts[0].classes for part in parts) else None
    return whole


def _combine(datasets: Iterable[Dataset], weights: list[float] | None) -> Dataset:
    parts = list(datasets) if isinstance(datasets, Iterable) else [datasets]
    if not isinstance(datasets, Iterable) or not all(isinstance(part, Dataset) for part in parts):
        raise ArgumentError(f"expected a list of Forebay's datasets, not {datasets!r:.80}")
    labels: dict[str, int] = {}
    named = (pair for part in parts for pair in enumerate(part.classes or ()))
    if clash := next((name for label, name in named if labels.setdefault(name, label) != label), None):
        warnings.warn(
            f"the class {clash!r} has different labels in these datasets; open them with the same classes=",
            stacklevel=3,
        )
    return _made_of(parts, _native.concat([part._indexable() for part in parts], weights))


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """The datasets one after the other, with the fields that all of them have. Labels stay as they are."""
    return _combine(datasets, None)


def mix(datasets: Iterable[Dataset], weights: Any) -> Dataset:
    """As `concat`, but an epoch is drawn with replacement: from each dataset in proportion to its weight."""
    return _combine(datasets, _checks.vector("weights", weights, "iuf", "numbers").tolist())
