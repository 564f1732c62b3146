"""Images of one color, onto which Pillow and its users paste or transform another image."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any

from PIL import Image

from .. import hooks
from ..recipe import Core, Op, image_with
from ..state import is_recording
from . import geometry
from .access import recorded_core, stored_core
from .arguments import CHANNELS, REFUSALS, color_levels, fits, require
from .deferred import DeferredCore, WithPalette, recorded
from .recorded import BandCore, PremultipliedCore, RecordedCore


class CanvasCore(WithPalette):
    """What `Image.new` makes. `color` is None for an image of zeros."""

    def __init__(self, mode: str, size: tuple[int, int], color: Any = None) -> None:
        width, height = map(index, size)
        require(mode in CHANNELS and fits(width, height))
        super().__init__(mode, (width, height))
        self._color = color
        self._levels = [0, 0, 0, 0] if color is None else color_levels(mode, color)
        if mode == "P":
            self.palette = Image.core.new(mode, (1, 1))

    def _compute(self) -> Core:
        return _filled(self.mode, self.size, self._color)

    def _note_eager(self) -> None:
        """Nothing that Forebay could have computed is lost."""

    @recorded
    def copy(self) -> DeferredCore:
        return copy.copy(self)

    @recorded
    def paste(self, source: Any, box: Any, mask: Any = None) -> None:
        require(isinstance(source, RecordedCore) and type(box) in (tuple, list))
        left, top, right, bottom = box = tuple(map(index, box))
        require((right - left, bottom - top) == source.size)
        ops: list[Op] = []
        if mask is None:
            require(source.mode == self.mode)
        else:
            require((self.mode, source.mode) == ("RGB", "RGBA") and _is_alpha_of(mask, source))
            ops.append({"flatten": self._levels})
        width, height = self.size
        if box != (0, 0, width, height):
            ops.append(geometry.crop_op(-left, -top, width, height, border={"constant": self._levels}))
        call = partial(_pasted, self.mode, self.size, self._color, box, mask is not None)
        recipe = source.recipe.then(*ops, call=call, size=(height, width), channels=self.bands)
        self.successor = RecordedCore(recipe, self.mode, self.palette)

    @recorded
    def transform(self, box: Any, source: Any, method: Any, data: Any, filter: Any, clears: Any) -> None:
        require(isinstance(source, (RecordedCore, PremultipliedCore)) and source.mode == self.mode)
        require(box == (0, 0, *self.size) and source.mixes_as_op(filter))
        color = None if clears else self._color
        recipe = geometry.warp(source.recipe, self.mode, self.size, method, data, filter, color)
        self.successor = source.following(recipe)

    def under(self, source: RecordedCore) -> RecordedCore:
        """What `alpha_composite` gives. Over an opaque color, it rounds as pasting with the alpha does."""
        require(
            (self.mode, source.mode, self.size) == ("RGBA", "RGBA", source.size) and self._levels[3] == 255
        )
        call = partial(_composited, self._color)
        return source.following(source.recipe.then({"flatten": self._levels}, {"convert": "RGBA"}, call=call))


def _composited(color: Any, core: Core) -> Core:
    return Image.alpha_composite(image_with(_filled("RGBA", core.size, color)), image_with(core)).im


def _compositing(composite: Callable[..., Image.Image]) -> Callable[..., Image.Image]:
    def record_or_run(im1: Any, im2: Any) -> Image.Image:
        canvas = stored_core(im1) if isinstance(im1, Image.Image) else None
        if isinstance(canvas, CanvasCore) and (source := recorded_core(im2)) is not None:
            with contextlib.suppress(*REFUSALS):
                return im1._new(canvas.under(source))
        return composite(im1, im2)

    return record_or_run


def _is_alpha_of(mask: Any, source: RecordedCore) -> bool:
    has_alpha = mask.band == BandCore.ALPHA if isinstance(mask, BandCore) else isinstance(mask, RecordedCore)
    return has_alpha and mask.recipe is source.recipe


def _filled(mode: str, size: tuple[int, int], color: Any) -> Core:
    return Image.core.new(mode, size) if color is None else Image.core.fill(mode, size, color)


def _pasted(
    mode: str, size: tuple[int, int], color: Any, box: tuple[int, ...], is_masked: bool, core: Core
) -> Core:
    canvas = _filled(mode, size, color)
    canvas.paste(core, box, *[core] * is_masked)
    return canvas


def _deferring(allocate: Callable[..., Core]) -> Callable[..., Core]:
    """Of all the callers of a function that makes a core, only `Image.new` gets a deferred core."""

    def allocate_later(*args: Any) -> Core:
        if is_recording():
            caller = sys._getframe(1)
            if caller.f_code.co_name == "new" and caller.f_globals is vars(Image):
                try:
                    return CanvasCore(*args)
                except REFUSALS:
                    pass
        return allocate(*args)

    return allocate_later


def install() -> None:
    hooks.redirect(Image.alpha_composite, _compositing)
    hooks.replace(Image.core, "new", _deferring)
    hooks.replace(Image.core, "fill", _deferring)
