"""Sorting the decoded images of a batch into runs of Forebay's engine, so that each file is decoded once."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..recipe import Recipe, Source
from .assembly import Column, Merge, Rows

_MOST_VIEWS = 16
"""A file with more views is decoded again, which bounds the size of a graph."""

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Format(NamedTuple):
    """How a graph delivers one view of each file."""

    levels: tuple[str, bytes] | None
    """See `Table.as_levels`. Without them the view stays uint8."""
    is_interleaved: bool
    is_ragged: bool


class Run(NamedTuple):
    """One batch for the engine. Its outputs are the next of the batch's columns."""

    mode: str
    formats: tuple[Format, ...]
    """With `mode`, all that the graph depends on."""
    files: bytes
    """For each sample, the index of its file, as int64."""
    bounds: bytes
    """For each sample, where its file and its programs start and end in the batch's data, as int64."""


@dataclass(eq=False, slots=True)
class _ProgramOutput:
    """One image that a program makes."""

    recipe: Recipe
    format: Format
    uses: int = 0
    column: int = 0
    row: int = 0


class Programs:
    def __init__(self) -> None:
        self._views: dict[tuple[int, object, bool], _ProgramOutput] = {}
        self._by_source: defaultdict[Source, list[_ProgramOutput]] = defaultdict(list)
        self._requests: list[tuple[Merge, list[_ProgramOutput]]] = []

    def __bool__(self) -> bool:
        return bool(self._requests)

    def request(
        self, merge: Merge, recipes: list[Recipe], levels: tuple[str, bytes] | None, is_interleaved: bool
    ) -> None:
        """`finish` will fill in the parts of `merge`, which are the recipes' images."""
        # Tensors of one image each are most often a list of differing shapes.
        format = Format(levels, is_interleaved, len(recipes) == 1)
        views = []
        for recipe in recipes:
            key = id(recipe), levels, is_interleaved
            if (view := self._views.get(key)) is None:
                view = self._views[key] = _ProgramOutput(recipe, format)
                self._by_source[recipe.source].append(view)
            view.uses += 1
            views.append(view)
        self._requests.append((merge, views))

    def finish(self, rows: Callable[[list[int]], Rows]) -> tuple[list[Source], bytes, list[Run]]:
        """The batch's data begins with the sources' files, and goes on with the text of the programs."""
        sources = list(self._by_source)
        ends = np.cumsum([len(source.file) for source in sources]).tolist()
        starts, position, texts, runs, column = [0, *ends], ends[-1], [], [], 0
        for (mode, kinds), samples in self._alike().items():
            bounds: list[int] = []
            for row, (file, views) in enumerate(samples):
                bounds += starts[file], ends[file]
                for at, view in enumerate(views):
                    view.column, view.row = column + at, row
                    texts.append(_to_json(view.recipe.ops))  # In ASCII, so its length counts bytes.
                    bounds += position, (position := position + len(texts[-1]))
            files = np.array([file for file, _ in samples], np.int64)
            formats = tuple(format for format, _ in kinds)
            runs.append(Run(mode, formats, files.tobytes(), np.array(bounds, np.int64).tobytes()))
            column += len(kinds)
        for merge, views in self._requests:
            _fill(merge, views, rows)
        return sources, "".join(texts).encode(), runs

    def _alike(self) -> dict[Any, list[tuple[int, list[_ProgramOutput]]]]:
        """The index of each file with its views, grouped so that each column has one format and shape."""
        groups = defaultdict(list)
        for file, (source, all_views) in enumerate(self._by_source.items()):
            for first in range(0, len(all_views), _MOST_VIEWS):
                views = all_views[first : first + _MOST_VIEWS]
                kinds = tuple([(view.format, view.format.is_ragged or _shape(view.recipe)) for view in views])
                groups[source.mode, kinds].append((file, views))
        return groups


def _shape(recipe: Recipe) -> tuple[int, int, int]:
    return recipe.channels, recipe.height, recipe.width


def _fill(merge: Merge, views: list[_ProgramOutput], rows: Callable[[list[int]], Rows]) -> None:
    by_column = defaultdict(list)
    for at, view in enumerate(views):
        if view.format.is_ragged:
            merge.parts.append((slice(at, at + 1), Column(view.column, view.row)))
        else:
            by_column[view.column].append(at)
    for column, places in by_column.items():
        merge.parts.append((rows(places), Column(column, rows([views[at].row for at in places]))))
    # What `Column` selects by an index is in torch's memory, which is not safe on every stream.
    _, first = merge.parts[0]
    is_view = isinstance(first, Column) and isinstance(first.rows, (int, slice))
    merge.needs_copy = not (len(merge.parts) == 1 and is_view and all(view.uses == 1 for view in views))
