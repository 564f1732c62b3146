"""Taking a batch apart into what can be sent to the training process and replayed there."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Exported:
    """A batch whose recording tensors have been replaced by instructions for making them."""

    batch: Any
    files: list[bytes | memoryview] = field(default_factory=list)
    """The encoded images, and then any other bulk data. Empty the list before pickling the rest."""
    sources: list[Any] = field(default_factory=list)
    """The `Source` of each encoded image in `files`. Empty the list before pickling the rest."""


def export(batch: Any) -> Exported:
    """Call it inside the fetch, after `collate_fn`. A batch without `files` needs no replay."""
    return Exported(batch)
