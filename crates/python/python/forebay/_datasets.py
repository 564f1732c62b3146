"""The `Dataset` class, and subsets, concatenations and mixtures of datasets."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _checks, _lookup, _native, _spec, _templates
from ._errors import ArgumentError, SampleIndexError
from ._opening import Place, place, storage


class Dataset:
    """Samples with named fields. Every sample also has `index` and `valid`."""

    classes: list[str] | None = None
    """The name of each label, where labels have names."""

    categories: dict[int, str] | None = None
    """The name of each id in `labels`, for a COCO dataset and for its subsets and concatenations."""

    _tuple_fields: Sequence[str] = ()
    """The fields that the items of a source's tuples became, in order."""

    def __init__(self, native: _native.Dataset, callbacks: object = None) -> None:
        if not isinstance(native, _native.Dataset):
            raise ArgumentError("datasets are made by functions, such as fb.image_folder and fb.coco")
        self._native = native
        # The Python callbacks that Rust holds weakly, by id; see `Tracer.weak_callback`.
        self._callbacks = {id(callbacks): callbacks}
        self.classes = native.classes()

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
        """The Rust dataset, for uses that need random access. An iterable source raises instead."""
        return self._native

    def __getitem__(self, index: int) -> dict[str, Any]:
        """One sample: a number, a NumPy array, `str` or `bytes` for each field. Nothing is decoded."""
        native, count = self._indexable(), len(self)
        try:
            number = operator.index(index)
        except TypeError:
            raise ArgumentError(
                f"a dataset is indexed by one integer, not by {index!r:.80}; see column and subset"
            ) from None
        if not -count <= number < count:
            raise SampleIndexError(f"there is no sample {number} among {count}")
        return _lookup.sample(native, number % count)

    def column(self, name: str) -> Any:
        """One field of all samples: a NumPy array, or a list if they are not numbers of one shape.

        No other field is read, so the labels of a folder cost none of its images.
        """
        native = self._indexable()
        return _lookup.column(native, _checks.choice("field", name, self.fields))

    def with_file(
        self,
        name: str,
        template: str,
        root: Place | None = None,
        *,
        storage_options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        max_file_size: int = 2**30,
    ) -> Dataset:
        """The dataset with a field `name`, which has the bytes of the file that `template` names.

        The template is a format string over the fields, such as "masks/{id:06d}.png". A path's parts are
        `{path.stem}`, `name`, `suffix` and `parent`. Relative paths start from `root`, by default the current
        folder. The field replaces any of the same name. The remaining arguments are as for `image_folder`.
        """
        if not isinstance(name, str) or not isinstance(template, (str, os.PathLike)):
            raise ArgumentError('with_file takes a name and a template, as in ("mask", "masks/{id}.png")')
        native, settings = self._indexable(), storage(storage_options, max_file_size, headers)
        paths = _templates.paths(native, place("template", template))
        folder = "" if root is None else place("root", root)
        return _combined([self], _native.with_file(native, _checks.printable(name), folder, paths, settings))

    def subset(self, indices: Iterable[int] | slice) -> Dataset:
        """The samples with these indices, in that order. A mask of booleans works too."""
        native, count = self._indexable(), len(self)
        chosen = np.arange(count)[indices] if isinstance(indices, slice) else indices
        array = _checks.vector("indices", chosen, "iub", "integers")
        if array.dtype.kind == "b":
            if len(array) != count:
                raise ArgumentError(f"the mask has {len(array)} values for {count} samples")
            array = np.flatnonzero(array)
        return _combined([self], _native.subset(native, _checks.indices(array, count).tobytes()))


def _combined(parts: Sequence[Dataset], native: _native.Dataset) -> Dataset:
    whole = Dataset(native)
    # Keep only the callbacks. Keeping the parts would retain every intermediate result of a loop over
    # `dataset = concat([dataset, part])`.
    for part in parts:
        whole._callbacks.update(part._callbacks)
    if all(part._tuple_fields == parts[0]._tuple_fields for part in parts):
        whole._tuple_fields = parts[0]._tuple_fields
    if "labels" in whole.fields:
        whole.categories = _shared_categories(parts)
    return whole


def _shared_categories(parts: Sequence[Dataset]) -> dict[int, str] | None:
    """The union of the parts' categories. COCO's labels are not renumbered, so the parts must agree."""
    shared: dict[int, str] = {}
    for at, part in enumerate(parts):
        ids = {name: number for number, name in shared.items()}
        for number, name in (part.categories or {}).items():
            other = number if number in shared else ids.get(name)
            if other is not None and (other, shared[other]) != (number, name):
                raise ArgumentError(
                    f"dataset {at} has the category {name!r} with the id {number}, but one before it has "
                    f"{shared[other]!r} with the id {other}; give their annotation files the same categories"
                )
        shared.update(part.categories or {})
    return shared or None


def _combine(datasets: Iterable[Dataset], weights: list[float] | None) -> Dataset:
    parts = list(datasets) if isinstance(datasets, Iterable) else [datasets]
    if not isinstance(datasets, Iterable) or not all(isinstance(part, Dataset) for part in parts):
        raise ArgumentError(f"expected a list of Forebay's datasets, not {datasets!r:.80}")
    return _combined(parts, _native.concat([part._indexable() for part in parts], weights))


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """The datasets one after the other, with the fields that all of them have.

    A class has one label in all of them, and `classes` lists the names. If one dataset has every class,
    its labels hold; otherwise the classes are numbered in sorted order.
    """
    return _combine(datasets, None)


def mix(datasets: Iterable[Dataset], weights: Any) -> Dataset:
    """As `concat`, but an epoch is drawn with replacement: from each dataset in proportion to its weight."""
    return _combine(datasets, _checks.vector("weights", weights, "iuf", "numbers").tolist())
