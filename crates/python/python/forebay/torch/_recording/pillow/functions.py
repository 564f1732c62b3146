"""Functions of `ImageOps` and torchvision that read an image's pixels, but that one op can stand for.

Each description takes the image and its deferred core, and then the function's own arguments. It gives the
result, or raises one of `REFUSALS`, and then the function itself runs.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import partial
from operator import index
from typing import Any

from PIL import Image, ImageOps

from .. import hooks, originals
from ..recipe import Core, image_with
from . import colors, geometry, installed
from .access import recorded_core
from .arguments import REFUSALS, real_number, require
from .recorded import RecordedCore

_TORCHVISION = "torchvision.transforms._functional_pil"


def _run(module: str, function: str, arguments: dict[str, Any], core: Core) -> Core:
    """Takes names, so that the training process need not import torchvision to unpickle a recipe."""
    return getattr(importlib.import_module(module), function)(image_with(core), **arguments).im


def _call(module: str, function: str, **arguments: Any) -> Callable[[Core], Core]:
    return partial(_run, module, function, arguments)


def _autocontrast(
    image: Image.Image,
    core: RecordedCore,
    cutoff: Any = 0,
    ignore: Any = None,
    mask: Any = None,
    preserve_tone: Any = False,
) -> Image.Image:
    require(core.mode in ("L", "RGB") and mask is None and "transparency" not in image.info)
    low, high = cutoff if type(cutoff) is tuple else (cutoff, cutoff)
    require(all(type(share) in (int, float) and 0 <= share <= 100 for share in (low, high)))
    require(ignore is None or type(ignore) in (int, list, tuple))
    ignored = [ignore] if type(ignore) is int else list(map(index, ignore or ()))
    require(all(0 <= level < 256 for level in ignored))
    options = {"ignore": ignored, "preserve_tone": bool(preserve_tone)}
    call = _call("PIL.ImageOps", "autocontrast", cutoff=cutoff, **options)
    recipe = core.recipe.then({"autocontrast": {"cutoff": [low, high], **options}}, call=call)
    return image._new(core.following(recipe))


def _equalize(image: Image.Image, core: RecordedCore, mask: Any = None) -> Image.Image:
    require(core.mode in ("L", "RGB") and mask is None)
    return image._new(core.following(core.recipe.then("equalize", call=_call("PIL.ImageOps", "equalize"))))


def _point(image: Image.Image, core: RecordedCore, lut: Any, mode: None = None) -> Image.Image:
    """It would record without this description, but Pillow takes long to round each entry."""
    require(mode is None and core.mode != "P")
    return image._new(core.following(colors.point(core.recipe, lut)))


def _adjust_hue(image: Image.Image, core: RecordedCore, hue_factor: Any) -> Image.Image:
    require(core.mode == "RGB" and isinstance(hue_factor, float) and abs(real_number(hue_factor)) <= 0.5)
    require(installed.rounds_as_forebay("hue"))
    call = _call(_TORCHVISION, "adjust_hue", hue_factor=hue_factor)
    return image_with(core.following(core.recipe.then({"hue": int(hue_factor * 255) % 256}, call=call)))


def _to_grayscale(image: Image.Image, core: RecordedCore, num_output_channels: Any) -> Image.Image:
    require(index(num_output_channels) == 3 and core.mode != "P" and "transparency" not in image.info)
    if core.mode == "RGB":
        recipe = core.recipe.then("gray", call=_call(_TORCHVISION, "to_grayscale", num_output_channels=3))
    else:
        recipe = colors.convert(core.recipe if core.mode == "L" else colors.convert(core.recipe, "L"), "RGB")
    return image_with(RecordedCore(recipe, "RGB"))


def _pad(
    image: Image.Image, core: RecordedCore, padding: Any, fill: Any = 0, padding_mode: Any = "constant"
) -> Image.Image:
    """A constant border needs no description, as torchvision makes it with `ImageOps.expand`."""
    require(padding_mode in ("edge", "reflect", "symmetric") and core.mode != "P")
    require(fill is None or type(fill) in (int, float, tuple, list))
    sides = tuple(padding) if type(padding) in (tuple, list) else (padding,)
    require(len(sides) in (1, 2, 4) and all(type(side) is int and side >= 0 for side in sides))
    left, top, right, bottom = (sides * 4)[:4]
    width, height = core.size
    # NumPy's versions differ in how they mirror an image more than once.
    require(padding_mode == "edge" or (max(left, right) < width and max(top, bottom) < height))
    width, height = left + width + right, top + height + bottom
    op = geometry.crop_op(-left, -top, width, height, border=padding_mode)
    call = _call(_TORCHVISION, "pad", padding=sides, padding_mode=padding_mode)
    padded = image_with(core.following(core.recipe.then(op, call=call, size=(height, width))))
    # torchvision's result shares the memory of an array in these modes.
    padded.readonly = int(core.mode != "RGB")
    return padded


def described_by(describe: Callable[..., Image.Image], function: Callable[..., Any]) -> Callable[..., Any]:
    def record_or_run(*args: Any, **kwargs: Any) -> Any:
        if args and (core := recorded_core(args[0])) is not None:
            try:
                return describe(args[0], core, *args[1:], **kwargs)
            except REFUSALS:
                pass
        return function(*args, **kwargs)

    return record_or_run


def install() -> None:
    described: dict[Any, Any] = {ImageOps.autocontrast: _autocontrast, ImageOps.equalize: _equalize}
    for name, describe in ("adjust_hue", _adjust_hue), ("to_grayscale", _to_grayscale), ("pad", _pad):
        if function := getattr(sys.modules.get(_TORCHVISION), name, None):
            described[function] = describe
    if point := originals.find("PIL.Image", "Image.point"):
        described[point] = _point
    for function, describe in described.items():
        hooks.redirect(function, partial(described_by, describe))
