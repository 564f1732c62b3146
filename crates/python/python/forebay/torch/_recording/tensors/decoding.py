"""torchvision's own decoders, for the files on which they give Pillow's pixels."""

from __future__ import annotations

import functools
import io
import sys
from typing import Any

import torch
from PIL import Image

from ..pillow import recipe_of
from ..state import is_recording, note_eager
from .calls import Unrecordable, require
from .conversion import tensor_from
from .diversions import diverts

_IO = "torchvision.io.image"
_ORIENTATION = 0x0112
_PNG_BIT_DEPTH = 24
"""The place in the file."""
# For each of torchvision's modes, Pillow's mode for it, and the modes of files that both convert alike.
_CONVERSIONS = {"GRAY": ("L", ("L",)), "RGB": ("RGB", ("L", "RGB", "RGBA")), "RGB_ALPHA": ("RGBA", ("RGBA",))}


@functools.cache
def _has_libjpeg_turbo() -> bool:
    """Some builds have libjpeg 9, which upsamples colors in another way."""
    return bool(torch.ops.image._is_compiled_against_turbo())


def _decoded(data: Any, formats: tuple[str, ...], mode: Any, applies_orientation: bool) -> Any:
    require(data.dtype is torch.uint8 and data.ndim == 1)
    try:
        return _recorded(data.numpy().tobytes(), formats, mode, applies_orientation)
    except Unrecordable:
        note_eager("torchvision decodes some of the files, as Forebay might not give the very same pixels")
        return None


def _recorded(file: bytes, formats: tuple[str, ...], mode: Any, applies_orientation: bool) -> Any:
    image = Image.open(io.BytesIO(file))
    require(image.format in formats and "transparency" not in image.info)
    require(_has_libjpeg_turbo() if image.format == "JPEG" else file[_PNG_BIT_DEPTH] == 8)
    require(recipe_of(image) and not (applies_orientation and image.getexif().get(_ORIENTATION, 1) != 1))
    name = mode.upper() if isinstance(mode, str) else mode.name
    if name != "UNCHANGED":
        wanted, convertible = _CONVERSIONS[name]
        require(image.mode in convertible)
        image = image.convert(wanted)
    recipe = recipe_of(image)
    return recipe and tensor_from(recipe)


@diverts(f"{_IO}.decode_image")
def _decode_image(
    original: Any, input: Any, mode: Any = "UNCHANGED", apply_exif_orientation: bool = False
) -> Any:
    if not is_recording():
        return None
    data = input if isinstance(input, torch.Tensor) else sys.modules[_IO].read_file(str(input))
    return _decoded(data, ("JPEG", "PNG"), mode, apply_exif_orientation)


@diverts(f"{_IO}.decode_jpeg")
def _decode_jpeg(
    original: Any,
    input: Any,
    mode: Any = "UNCHANGED",
    device: Any = "cpu",
    apply_exif_orientation: bool = False,
) -> Any:
    is_recorded = is_recording() and str(device) == "cpu"
    return _decoded(input, ("JPEG",), mode, apply_exif_orientation) if is_recorded else None


@diverts(f"{_IO}.decode_png")
def _decode_png(
    original: Any, input: Any, mode: Any = "UNCHANGED", apply_exif_orientation: bool = False
) -> Any:
    return _decoded(input, ("PNG",), mode, apply_exif_orientation) if is_recording() else None
