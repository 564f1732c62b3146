"""`ImageEnhance`, which blends an image with a degenerate version of that image."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageEnhance

from .. import hooks
from ..recipe import Core, image_with
from . import installed
from .access import recorded_core
from .arguments import REFUSALS, real_number, require
from .deferred import DeferredCore, real_core
from .recorded import RecordedCore

_ENHANCERS = ("Brightness", "Color", "Contrast", "Sharpness")


class _DegenerateCore(DeferredCore):
    def __init__(self, enhancer: str, original: RecordedCore) -> None:
        super().__init__(original.mode, original.size)
        self.enhancer = enhancer
        self.recipe = original.recipe

    def _compute(self) -> Core:
        return getattr(ImageEnhance, self.enhancer)(self.recipe.to_pillow()).degenerate.im


def _run(enhancer: str, factor: float, core: Core) -> Core:
    image = image_with(core)
    return Image.blend(getattr(ImageEnhance, enhancer)(image).degenerate, image, factor).im


def enhanced(image: RecordedCore, enhancer: str, factor: Any) -> RecordedCore:
    factor = real_number(factor)
    require(installed.rounds_as_forebay("blend"))
    require(enhancer != "Sharpness" or installed.rounds_as_forebay("kernel"))
    op = {"enhance": {"what": enhancer.lower(), "factor": factor}}
    return image.following(image.recipe.then(op, call=functools.partial(_run, enhancer, factor)))


def _blend(first: Any, second: Any, factor: Any) -> RecordedCore:
    require(isinstance(second, RecordedCore) and second.mode != "P")
    image: RecordedCore = second
    factor, recipe = real_number(factor), image.recipe
    if isinstance(first, RecordedCore) and first.recipe is recipe:
        return image.following(recipe)
    require(isinstance(first, _DegenerateCore) and first.recipe is recipe)
    return enhanced(image, first.enhancer, factor)


def _recording_blend(blend: Callable[..., Core]) -> Callable[..., Core]:
    def blend_later(first: Core, second: Core, *factor: Any) -> Core:
        try:
            return _blend(first, second, *factor)
        except REFUSALS:
            pass
        return blend(real_core(first), real_core(second), *factor)

    return blend_later


def _recording_constructor(enhancer: str, construct: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(construct)
    def construct_later(self: Any, image: Any) -> None:
        core = recorded_core(image)
        # A gray image is its own degenerate for `Color`, whose conversions also change a transparent color.
        if core is None or core.mode == "P" or (enhancer == "Color" and _is_special_for_color(image)):
            return construct(self, image)
        self.image = image
        # Two of the four make a new image, which lacks the original's `info`.
        wrap = image._new if enhancer in ("Color", "Sharpness") else image_with
        self.degenerate = wrap(_DegenerateCore(enhancer, core))
        if enhancer == "Color":
            self.intermediate_mode = "LA" if core.mode == "RGBA" else "L"

    return construct_later


def _is_special_for_color(image: Image.Image) -> bool:
    return image.mode == "L" or "transparency" in image.info


def install() -> None:
    hooks.replace(Image.core, "blend", _recording_blend)
    for name in _ENHANCERS:
        hooks.replace(
            getattr(ImageEnhance, name), "__init__", functools.partial(_recording_constructor, name)
        )
