"""From the expressions of a batch's tensors to the steps that make them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch

from .assembly import Constant, Known, LookUp, Merge, Mix, Output, Paste, Rows, Scatter, Select, Step
from .calls import Call, require
from .expressions import Blend, Decoded, Expression, Given, Patched, Window
from .layouts import result_of
from .planes import Plane
from .programs import Programs
from .tables import Table
from .views import View

_ALIGNMENT = 16
_MOST_FUSED_TABLES = 4
"""A table that is fused is part of a graph. Those of a batch beyond this many are looked up by torch."""


class Bulk:
    """The tensors that steps need, as pieces of one block of bytes, which takes one upload."""

    def __init__(self) -> None:
        self.pieces: list[bytes | memoryview] = []
        self.size = 0

    def add(self, tensors: Sequence[Any], shape: tuple[int, ...]) -> Constant:
        """The tensors' elements, one after the other."""
        if gap := -self.size % _ALIGNMENT:
            self.pieces.append(bytes(gap))
            self.size += gap
        constant = Constant(self.size, shape, tensors[0].dtype)
        for tensor in tensors:
            # Not `reshape`, which may leave a single element with a stride that cannot be viewed as bytes.
            flat = tensor.contiguous().as_strided((tensor.numel(),), (1,))
            self.pieces.append(flat.view(torch.uint8).numpy().data)
            self.size += flat.nbytes
        return constant

    def add_array(self, array: Any) -> Constant:
        return self.add([torch.from_numpy(array)], array.shape)

    def rows(self, rows: list[int]) -> Rows:
        if rows == list(range(rows[0], rows[0] + len(rows))):
            return slice(rows[0], rows[0] + len(rows))
        return self.add_array(np.array(rows, np.int64))


def _shape(images: Sequence[Expression]) -> tuple[int, int, int, int]:
    return len(images), images[0].channels, images[0].height, images[0].width


def _kind(image: Expression) -> Hashable:
    """Images of one kind are made by one step."""
    if isinstance(image, Given):
        return Given, image.is_one_color
    if isinstance(image, Plane):
        return Plane, image.whole.image.channels
    return (Blend, image.is_rounded) if isinstance(image, Blend) else Decoded


class Lowering:
    """Gathers the programs and the bulk data of one batch."""

    def __init__(self) -> None:
        self.programs = Programs()
        self.bulk = Bulk()
        self._fused: set[tuple[str, bytes]] = set()

    def output(self, view: View, kind: Any) -> Output:
        # A view with gaps arrives dense, as it does when it is moved to a GPU.
        layout = result_of(Call.with_constants(torch.clone), (view.layout,), view.layout.shape)
        assert layout is not None
        images = view.images()
        is_interleaved = view.storage.is_interleaved and all(isinstance(image, Decoded) for image in images)
        # With nothing to decode, it is an ordinary tensor, and stays on the host.
        require(any(image.file_bytes for image in images))
        return Output(self._step(images, is_interleaved), layout, kind)

    def _step(self, images: Sequence[Any], is_interleaved: bool = False) -> Step:
        """The images have one shape and dtype. Unless it is asked to interleave, a step is contiguous."""
        if any(isinstance(image, Patched) for image in images):
            return self._patched(images)
        groups = defaultdict(list)
        for row, image in enumerate(images):
            groups[_kind(image)].append(row)
        merge = Merge(_shape(images), images[0].dtype)
        for rows in groups.values():
            group = [images[row] for row in rows]
            step: Step
            if isinstance(group[0], Given):
                values = [image.values for image in group]
                step = Known(self.bulk.add(values, (len(group), *values[0].shape)), _shape(group))
            else:
                if isinstance(group[0], Blend):
                    step = self._mixed(group)
                elif isinstance(group[0], Plane):
                    step = self._selected(group)
                else:
                    step = self._decoded(group, is_interleaved)
                if len(groups) == 1:
                    return step
            merge.parts.append((self.bulk.rows(rows), step))
        return merge

    def _decoded(self, images: Sequence[Decoded], is_interleaved: bool) -> Step:
        tables = {table: at for at, table in enumerate(dict.fromkeys(image.table for image in images))}
        table = images[0].table
        if table.dtype is torch.uint8 and not any(
            image.has_indices and image.table.calls for image in images
        ):
            return self._request([image.as_levels() for image in images], None, is_interleaved)
        if len(tables) == 1 and self._may_fuse(table) and not any(image.has_indices for image in images):
            return self._request(images, table, is_interleaved)
        channels = images[0].channels
        firsts = np.array([tables[image.table] * channels for image in images], np.int32).reshape(-1, 1, 1, 1)
        starts = (firsts + np.arange(channels, dtype=np.int32).reshape(-1, 1, 1)) * 256
        values = self.bulk.add([table.values for table in tables], (len(tables) * channels * 256,))
        return LookUp(self._request(images, None, False), values, self.bulk.add_array(starts))

    def _may_fuse(self, table: Table) -> bool:
        if table.as_levels and len(self._fused) < _MOST_FUSED_TABLES:
            self._fused.add(table.as_levels)
        return table.as_levels in self._fused

    def _request(self, images: Sequence[Decoded], table: Table | None, is_interleaved: bool) -> Step:
        merge = Merge(_shape(images), table.dtype if table else torch.uint8)
        recipes = [image.recipe for image in images]
        self.programs.request(merge, recipes, table.as_levels if table else None, is_interleaved)
        return merge

    def _selected(self, planes: Sequence[Plane]) -> Step:
        rows = {whole: row for row, whole in enumerate(dict.fromkeys(plane.whole for plane in planes))}
        images = [whole.image for whole in rows]
        places = [rows[plane.whole] * images[0].channels + plane.channel for plane in planes]
        return Select(self._decoded(images, False), self.bulk.add_array(np.array(places, np.int64)))

    def _mixed(self, blends: Sequence[Blend]) -> Step:
        terms = []
        for side in 0, 1:
            images, weights = zip(*(blend.terms[side] for blend in blends), strict=True)
            column = np.array(weights, np.float32).reshape(-1, 1, 1, 1)
            terms.append((self._step(images), self.bulk.add_array(column)))
        return Mix(terms, blends[0].is_rounded, blends[0].dtype)

    def _patched(self, images: Sequence[Expression]) -> Step:
        """Writes the last patch of each image, over a step that has any earlier ones."""
        step = self._step([image.base if isinstance(image, Patched) else image for image in images])
        known: list[tuple[int, Window, Given]] = []
        pasted: defaultdict[Window, dict[int, Expression]] = defaultdict(dict)
        for row, image in enumerate(images):
            if isinstance(image, Patched) and isinstance(image.patch, Given):
                known.append((row, image.window, image.patch))
            elif isinstance(image, Patched):
                pasted[image.window][row] = image.patch
        if known:
            step = self._scattered(step, _shape(images), known)
        patches = [
            (self.bulk.rows(list(by_row)), window, self._step(list(by_row.values())))
            for window, by_row in pasted.items()
        ]
        return Paste(step, patches) if patches else step

    def _scattered(
        self, base: Step, shape: tuple[int, ...], patches: list[tuple[int, Window, Given]]
    ) -> Step:
        _, channels, height, width = shape
        planes = np.arange(channels, dtype=np.int64).reshape(-1, 1) * height
        starts = [
            ((planes + np.arange(top, top + lines) + row * channels * height) * width + left).ravel()
            for row, (top, left, lines, _), _ in patches
        ]
        widths = np.repeat([window.width for _, window, _ in patches], list(map(len, starts))).astype(
            np.int64
        )
        shifts = np.concatenate(starts) - (widths.cumsum() - widths)
        values = self.bulk.add([patch.expanded() for _, _, patch in patches], (int(widths.sum()),))
        return Scatter(base, values, self.bulk.add_array(widths), self.bulk.add_array(shifts))
