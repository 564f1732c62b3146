"""An image as a file and the steps that follow its decoding."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from PIL import Image

from .state import paused

Op: TypeAlias = "str | dict[str, Any]"
"""One step of a program for `run_program`, ready for JSON."""

Core: TypeAlias = Any
"""Pillow's image in C, which an `Image` keeps as its `im`."""


def image_with(core: Core) -> Image.Image:
    """A new image around `core`, with no `info`."""
    return Image.Image()._new(core)


class Source:
    """An encoded file. Views of one image share one `Source`, which compares by identity."""

    __slots__ = ("__weakref__", "_decoded", "file", "mode", "name")

    was_decoded = False
    """Whether `file` holds the pixels of another file, which was decoded in the fetch."""

    def __init__(self, file: bytes, mode: str, name: str = "") -> None:
        self.file, self.name = file, name
        self.mode = mode
        """The `mode` of `decode_image`: "RGB", "RGBA" or "P". The orientation is not applied."""
        self._decoded: Core | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file, self.mode)

    @property
    def is_decoded(self) -> bool:
        return self._decoded is not None

    def decoded(self) -> Core:
        """The pixels in the file's own mode, from Pillow. All views share them, so nobody may change them."""
        if self._decoded is None:
            with paused():
                self._decoded = self._decode()
        return self._decoded

    def _decode(self) -> Core:
        image = Image.open(io.BytesIO(self.file))
        image.load()
        return image.im


class _Step:
    """A call that remembers its result, so that views which are made real run their common steps once."""

    __slots__ = ("call", "result")

    def __init__(self, call: Callable[[Core], Core]) -> None:
        self.call = call
        self.result: Core | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Step, (self.call,)


class Recipe(NamedTuple):
    """Says twice how to make an image from its source: for Forebay in `ops`, and for Pillow in `steps`."""

    source: Source
    ops: tuple[Op, ...]
    steps: tuple[_Step, ...]
    height: int
    width: int
    channels: int

    def then(
        self,
        *ops: Op,
        call: Callable[[Core], Core] | None = None,
        size: tuple[int, int] | None = None,
        channels: int | None = None,
    ) -> Recipe:
        """Appends ops, after which the image has `size`, as height and width, and `channels`.

        `call` does the same in Pillow. It can be pickled, and gives a new core. Whoever gives
        none keeps the recipe from before such ops for `to_pillow`, and runs the ops in another way.
        """
        source, earlier_ops, steps, height, width, earlier_channels = self
        if size:
            height, width = size
        if call:
            steps = (*steps, _Step(call))
        return Recipe(source, earlier_ops + ops, steps, height, width, channels or earlier_channels)

    def to_core(self) -> Core:
        """Runs the steps in Pillow. The result is the caller's own."""
        core = self.source.decoded()
        with paused():
            for step in self.steps:
                if step.result is None:
                    if step is self.steps[-1]:
                        return step.call(core)
                    step.result = step.call(core)
                core = step.result
        return core.copy()

    def to_pillow(self) -> Image.Image:
        """A real image with the recipe's pixels and no `info`. Raises if Pillow refuses the file."""
        return image_with(self.to_core())
