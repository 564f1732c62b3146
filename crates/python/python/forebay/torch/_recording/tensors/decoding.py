"""torchvision's own decoders. A common JPEG file is left undecoded, and others record from their pixels."""

from __future__ import annotations

import contextlib
import functools
import io
import sys
from collections.abc import Callable
from typing import Any

import torch
from PIL import Image

from ..pillow import arrays, files, recipe_of
from ..state import is_recording, note_eager, paused
from .calls import require
from .conversion import tensor_from
from .diversions import diverts

_IO = "torchvision.io.image"
_ORIENTATION = 0x0112
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# For each of torchvision's modes, Pillow's mode for it, and the modes of files that both convert alike.
_CONVERSIONS = {"GRAY": ("L", ("L",)), "RGB": ("RGB", ("L", "RGB"))}


@functools.cache
def _has_libjpeg_turbo() -> bool:
    """Some builds have libjpeg 9, which upsamples colors in another way."""
    return bool(torch.ops.image._is_compiled_against_turbo())


def _from_pixels(pixels: Any) -> Any:
    """A recording tensor in the place of one that torchvision has just decoded, or else that one."""
    channels, height, width = pixels.shape[-3:]
    if not (
        pixels.ndim == 3 and pixels.dtype is torch.uint8 and channels in _MODES and min(height, width) > 1
    ):
        note_eager(
            f"a decoded tensor of {pixels.dtype} with the shape {tuple(pixels.shape)} cannot be recorded"
        )
    elif pixels.stride() != (1, width * channels, channels):
        note_eager("an image that torchvision turns upright, or decodes from a GIF file, cannot be recorded")
    elif recipe := arrays.recipe_of_decoded(_MODES[channels], (width, height), pixels.permute(1, 2, 0).numpy):
        return tensor_from(recipe)
    return pixels


def _decoded(data: Any, mode: Any, applies_orientation: bool, decode: Callable[[], Any]) -> Any:
    require(data.dtype is torch.uint8 and data.ndim == 1)
    # If the file is no image, torchvision raises its own error.
    with contextlib.suppress(Exception):
        return _undecoded(data.numpy().tobytes(), mode, applies_orientation)
    with paused():
        pixels = decode()
    return _from_pixels(pixels)


def _undecoded(file: bytes, mode: Any, applies_orientation: bool) -> Any:
    image = Image.open(io.BytesIO(file), formats=["JPEG"])
    require(_has_libjpeg_turbo() and files.load_without_decoding(image))
    require(not (applies_orientation and image.getexif().get(_ORIENTATION, 1) != 1))
    name = mode.upper() if isinstance(mode, str) else mode.name
    if name != "UNCHANGED":
        wanted, convertible = _CONVERSIONS[name]
        require(image.mode in convertible)
        image = image.convert(wanted)
    recipe = recipe_of(image)
    assert recipe is not None
    return tensor_from(recipe)


@diverts(f"{_IO}.decode_image")
def _decode_image(
    original: Any, input: Any, mode: Any = "UNCHANGED", apply_exif_orientation: bool = False
) -> Any:
    if not is_recording():
        return None
    data = input if isinstance(input, torch.Tensor) else sys.modules[_IO].read_file(str(input))
    return _decoded(data, mode, apply_exif_orientation, lambda: original(data, mode, apply_exif_orientation))


@diverts(f"{_IO}.decode_jpeg")
def _decode_jpeg(
    original: Any,
    input: Any,
    mode: Any = "UNCHANGED",
    device: Any = "cpu",
    apply_exif_orientation: bool = False,
) -> Any:
    require(is_recording() and str(device) == "cpu")
    decode = functools.partial(original, input, mode, device, apply_exif_orientation)
    return _decoded(input, mode, apply_exif_orientation, decode)


@diverts(f"{_IO}.decode_png")
def _decode_png(
    original: Any, input: Any, mode: Any = "UNCHANGED", apply_exif_orientation: bool = False
) -> Any:
    return _from_pixels(original(input, mode, apply_exif_orientation)) if is_recording() else None
