"""Taking a batch apart into what can be sent to the training process and replayed there."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data._utils.pin_memory import pin_memory

from .recipe import Source
from .tensors import nests
from .tensors.calls import Unrecordable
from .tensors.lowering import Lowering
from .tensors.programs import Run
from .tensors.tensor import RecordingTensor, made_real, view_of


@dataclass
class Exported:
    """A batch whose recording tensors have been replaced by instructions for making them."""

    batch: Any
    files: list[bytes | memoryview] = field(default_factory=list)
    """The encoded images, their programs, and the bulk data. Empty the list before pickling the rest."""
    sources: list[Source] = field(default_factory=list)
    """The `Source` of each encoded image in `files`. Empty the list before pickling the rest."""
    runs: list[Run] = field(default_factory=list)
    bulk_size: int = 0
    """How many bytes at the end of `files` go to the device as they are, such as the noise of erasing."""

    def pin_memory(self) -> Exported:
        """Pins the batch's ordinary tensors."""
        # A `pin_memory` of the user's may ask more of an `Output`. Without pinning, the batch is the same.
        with contextlib.suppress(AttributeError, TypeError):
            self.batch = pin_memory(self.batch)
        return self


def export(batch: Any) -> Exported:
    """Call it inside the fetch, after `collate_fn`. A batch without `files` needs no replay.

    A recording tensor that `nests.replaced` does not reach stays where it is, and becomes real when it is
    pickled or used.
    """
    lowering = Lowering()
    outputs: dict[int, Any] = {}

    def lowered(tensor: Any) -> Any:
        try:
            return lowering.output(view_of(tensor), tensor._real_class)
        except Unrecordable:
            return made_real(tensor, "a view of this shape in a batch")

    def once(tensor: Any) -> Any:
        if id(tensor) not in outputs:
            outputs[id(tensor)] = lowered(tensor)
        return outputs[id(tensor)]

    batch = nests.replaced(batch, RecordingTensor, once)
    if not lowering.programs:
        return Exported(batch)
    sources, programs, runs = lowering.programs.finish(lowering.bulk.rows)
    files = [*(source.file for source in sources), programs, *lowering.bulk.pieces]
    return Exported(batch, files, sources, runs, lowering.bulk.size)
