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


class Source:
    """An encoded file. Views of one image share one `Source`, which compares by identity."""

    __slots__ = ("_decoded", "file", "mode")

    def __init__(self, file: bytes, mode: str) -> None:
        self.file = file
        self.mode = mode
        """The `mode` of `decode_image`: "RGB", "RGBA" or "P". The orientation is not applied."""
        self._decoded: Core | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file, self.mode)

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


class Recipe(NamedTuple):
    """Says twice how to make an image from its source: for Forebay in `ops`, and for Pillow in `calls`."""

    source: Source
    ops: tuple[Op, ...]
    calls: tuple[Callable[[Core], Core], ...]
    """Each can be pickled, and leaves its argument unchanged."""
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

        A step that Pillow does not have comes without a `call`. Its caller keeps the recipe from before such
        steps for `to_pillow`, and runs them itself.
        """
        source, earlier_ops, calls, height, width, earlier_channels = self
        if size:
            height, width = size
        calls = (*calls, call) if call else calls
        return Recipe(source, earlier_ops + ops, calls, height, width, channels or earlier_channels)

    def to_core(self) -> Core:
        """Runs the calls. The result is the caller's own."""
        decoded = core = self.source.decoded()
        with paused():
            for call in self.calls:
                core = call(core)
        return core.copy() if core is decoded else core

    def to_pillow(self) -> Image.Image:
        """A real image with the recipe's pixels and no `info`. Raises if Pillow refuses the file."""
        return Image.Image()._new(self.to_core())


def recipe_of(image: object) -> Recipe | None:
    """The recipe of a Pillow image that is still recording, and None for anything else.

    The image's mode is "L", "P", "RGB" or "RGBA", and the recipe gives what `np.asarray(image)` would. Like
    any use of the pixels, this loads the image. Later changes to the image leave the recipe as it is.
    """
    from .pillow import current_recipe

    return current_recipe(image)
