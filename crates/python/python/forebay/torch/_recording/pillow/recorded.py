"""The deferred cores that have a recipe."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable
from operator import index, methodcaller
from typing import Any

from PIL import Image

from ..recipe import Core, Recipe
from . import colors, geometry, survivors
from .arguments import require
from .deferred import MAX_OPS, DeferredCore, WithPalette, recorded


class _Resizable(DeferredCore):
    @abstractmethod
    def following(self, recipe: Recipe) -> DeferredCore:
        """A core of the same kind, with a recipe that goes on from this core's."""

    @abstractmethod
    def mixes_as_op(self, filter: Any) -> bool:
        """Whether Pillow resamples this core with `filter` as the recorded operation does."""

    @recorded
    def resize(self, size: Any, filter: Any, box: Any) -> DeferredCore:
        require(self.mixes_as_op(filter))
        return self.following(geometry.resize(self.recipe, size, filter, box))

    @recorded
    def reduce(self, factors: Any, box: Any) -> DeferredCore:
        require(self.mixes_as_op(Image.BOX))
        return self.following(geometry.reduce(self.recipe, factors, box))


class RecordedCore(_Resizable, WithPalette):
    """A core in mode "L", "P", "RGB" or "RGBA" that Forebay can compute. Its methods are a real core's."""

    def __init__(self, recipe: Recipe, mode: str, palette: Core | None = None) -> None:
        self.recipe = recipe
        self.mode = mode
        self.size = recipe.width, recipe.height
        self.palette = palette
        if recipe.width * recipe.height * 4 < len(recipe.source.file):
            survivors.watch(self)

    def following(self, recipe: Recipe) -> RecordedCore:
        require(len(recipe.ops) <= MAX_OPS)
        return RecordedCore(recipe, self.mode, self.palette)

    def _with_colors(self) -> Recipe:
        require(self.mode != "P")
        return self.recipe

    def mixes_as_op(self, filter: Any) -> bool:
        """Ops premultiply RGBA and never mix indices. A core leaves both to Pillow's Python code."""
        return self.mode in ("L", "RGB") or index(filter) == geometry.NEAREST

    @recorded
    def copy(self) -> DeferredCore:
        return self.following(self.recipe)

    @recorded
    def crop(self, box: Any) -> DeferredCore:
        return self.following(geometry.crop(self.recipe, box))

    @recorded
    def transpose(self, method: Any) -> DeferredCore:
        return self.following(geometry.transpose(self.recipe, method))

    @recorded
    def convert(self, mode: str, dither: Any = 0) -> DeferredCore:
        require(index(dither) in range(4))
        if (self.mode, mode) == ("RGBA", "RGBa"):
            return PremultipliedCore(self.recipe.then(call=methodcaller("convert", mode)), is_mixed=False)
        return RecordedCore(colors.convert(self._with_colors(), mode), mode)

    @recorded
    def point(self, table: Any, mode: str | None) -> DeferredCore:
        require(mode is None)
        return self.following(colors.point(self._with_colors(), table))

    @recorded
    def filter(self, size: Any, scale: Any, offset: Any, weights: Any) -> DeferredCore:
        return self.following(colors.kernel(self._with_colors(), size, scale, offset, weights))

    @recorded
    def gaussian_blur(self, radius: Any) -> DeferredCore:
        return self.following(colors.blur(self._with_colors(), "gaussian_blur", radius))

    @recorded
    def box_blur(self, radius: Any) -> DeferredCore:
        return self.following(colors.blur(self._with_colors(), "box_blur", radius))

    @recorded
    def paste(self, color: Any, box: Any) -> None:
        self.successor = self.following(colors.erase(self.recipe, self.mode, color, box))

    @recorded
    def split(self) -> tuple[DeferredCore, ...]:
        require(self.mode == "RGBA")
        whole = functools.cache(self.recipe.to_core)
        return tuple(BandCore(self.recipe, whole, band) for band in range(4))

    @recorded
    def getband(self, band: Any) -> DeferredCore:
        require(self.mode == "RGBA" and index(band) == BandCore.ALPHA)
        return BandCore(self.recipe, self.recipe.to_core, BandCore.ALPHA)


class PremultipliedCore(_Resizable):
    """An RGBA image between the two conversions with which Pillow surrounds a step that mixes pixels.

    One op stands for all three, so only that very sequence can be recorded.
    """

    def __init__(self, recipe: Recipe, is_mixed: bool) -> None:
        super().__init__("RGBa", (recipe.width, recipe.height))
        self.recipe = recipe
        self._is_mixed = is_mixed

    def following(self, recipe: Recipe) -> PremultipliedCore:
        # A resize to the region's own size is recorded as a crop, which lacks the conversions' rounding.
        require(not self._is_mixed and "crop" not in recipe.ops[-1])
        return PremultipliedCore(recipe, is_mixed=True)

    def mixes_as_op(self, filter: Any) -> bool:
        return index(filter) != geometry.NEAREST

    @recorded
    def convert(self, mode: str, dither: Any) -> DeferredCore:
        require(self._is_mixed and mode == "RGBA" and index(dither) in range(4))
        return RecordedCore(self.recipe.then(call=methodcaller("convert", mode)), mode)


class BandCore(DeferredCore):
    """One channel of an RGBA image, which is recorded only as the mask with which that image is pasted."""

    ALPHA = 3

    def __init__(self, recipe: Recipe, whole: Callable[[], Core], band: int) -> None:
        super().__init__("L", (recipe.width, recipe.height))
        self.recipe = recipe
        self.band = band
        self._whole = whole

    def _compute(self) -> Core:
        return self._whole().getband(self.band)
