"""torchvision's commonest functions, recorded in one step.

They would record without these descriptions, but their way through torchvision and Pillow takes several times
as long. The descriptions are like those in `functions`.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from .. import hooks, originals
from ..recipe import image_with
from . import enhance, geometry
from .arguments import require
from .functions import described_by
from .recorded import RecordedCore

_FUNCTIONS = "torchvision.transforms.functional"
_BYPASSED = {
    _FUNCTIONS: "crop resize",
    "torchvision.transforms._functional_pil": (
        "crop resize hflip adjust_brightness adjust_contrast adjust_saturation"
    ),
    "PIL.Image": "Image.crop Image.resize Image.transpose blend",
    "PIL.ImageEnhance": "Brightness.enhance Color.enhance Contrast.enhance",
}
# Pillow 12 resizes an image in two calls if it is more than this many times as high as wide.
_TALLEST = 100

_bypasses_only_originals = False
"""A program that has replaced one of the `_BYPASSED` functions expects its own to be called."""


def _require_plain(image: Image.Image, core: RecordedCore) -> None:
    require(_bypasses_only_originals and type(image) in (Image.Image, JpegImageFile))
    require(core.mode in ("L", "RGB"))


def _resized_crop(
    image: Image.Image,
    core: RecordedCore,
    top: Any,
    left: Any,
    height: Any,
    width: Any,
    size: Any,
    interpolation: Any,
    antialias: Any = True,
) -> Image.Image:
    _require_plain(image, core)
    require(type(size) in (tuple, list) and antialias is not False)
    rows, columns = size
    require(type(top) is type(left) is type(height) is type(width) is type(rows) is type(columns) is int)
    limit = Image.MAX_IMAGE_PIXELS
    require(height <= _TALLEST * width and (limit is None or height * width <= limit))
    filter = sys.modules[_FUNCTIONS].pil_modes_mapping.get(interpolation)
    recipe = geometry.crop(core.recipe, (left, top, left + width, top + height))
    return image._new(core.following(geometry.resize(recipe, (columns, rows), filter, (0, 0, width, height))))


def _hflip(image: Image.Image, core: RecordedCore) -> Image.Image:
    _require_plain(image, core)
    return image._new(core.following(geometry.transpose(core.recipe, Image.FLIP_LEFT_RIGHT)))


def _enhance(enhancer: str, image: Image.Image, core: RecordedCore, factor: Any, /) -> Image.Image:
    _require_plain(image, core)
    require(core.mode == "RGB" and "transparency" not in image.info)
    enhanced = enhance.enhanced(core, enhancer, factor)
    return image._new(enhanced) if enhancer == "Color" else image_with(enhanced)


_DESCRIPTIONS: dict[str, Any] = {
    "resized_crop": _resized_crop,
    "hflip": _hflip,
    "adjust_brightness": partial(_enhance, "Brightness"),
    "adjust_contrast": partial(_enhance, "Contrast"),
    "adjust_saturation": partial(_enhance, "Color"),
}


def install() -> None:
    global _bypasses_only_originals
    _bypasses_only_originals = all(
        originals.find(module, name) for module, names in _BYPASSED.items() for name in names.split()
    )
    for name, describe in _DESCRIPTIONS.items():
        if function := originals.find(_FUNCTIONS, name):
            hooks.redirect(function, partial(described_by, describe))
