"""Images from `Image.fromarray`, and others whose pixels travel as a file in one of the PNM formats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from .. import hooks
from ..recipe import Core, Recipe, Source, image_with
from ..state import admits_an_image, current_notes, is_recording, note_eager
from . import colors
from .arguments import CHANNELS, fits
from .deferred import DeferredCore
from .recorded import RecordedCore

_HEADERS = {
    "L": b"P5 %d %d 255\n",
    "P": b"P5 %d %d 255\n",
    "RGB": b"P6 %d %d 255\n",
    "RGBA": b"P7\nWIDTH %d\nHEIGHT %d\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n",
}

# Copying more pixels to the training process costs a worker as much as transforming them.
_MOST_DECODED_PIXELS = 2**21
# A batch keeps all of its images' pixels until the replay, where PyTorch would hold one image at a time.
_MOST_DECODED_BYTES = 2**28


class _Pixels(Source):
    __slots__ = ("_own_mode", "_size")

    def __init__(self, file: bytes, own_mode: str, size: tuple[int, int]) -> None:
        super().__init__(file, "RGB" if own_mode == "L" else own_mode)
        self._own_mode = own_mode
        self._size = size

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file, self._own_mode, self._size)

    def _decode(self) -> Core:
        header = _HEADERS[self._own_mode] % self._size
        return Image.frombytes(self._own_mode, self._size, memoryview(self.file)[len(header) :]).im


class _DecodedPixels(_Pixels):
    __slots__ = ()

    was_decoded = True


def _snapshot(mode: str, size: tuple[int, int], data: Any, kind: type[_Pixels] = _Pixels) -> Recipe:
    return colors.decoded(kind(b"".join((_HEADERS[mode] % size, data)), mode, size), mode, size)


def recipe_of_decoded(mode: str, size: tuple[int, int], packed: Callable[[], Any]) -> Recipe | None:
    """For a file that has just been decoded, whose rows `packed` gives. None if recording would not pay."""
    notes, pixels = current_notes(), size[0] * size[1]
    if not fits(*size) or pixels > _MOST_DECODED_PIXELS:
        note_eager("an image that is decoded in the dataset is recorded only up to 2 megapixels")
    elif notes.pixel_bytes + pixels * CHANNELS[mode] > _MOST_DECODED_BYTES:
        note_eager("a batch records at most 256 MiB of pixels that are decoded in the dataset")
    elif admits_an_image():
        notes.pixel_bytes += pixels * CHANNELS[mode]
        return _snapshot(mode, size, packed(), _DecodedPixels)
    return None


def record_from_pixels(image: Image.Image) -> None:
    """Gives a deferred core to a real image that nobody else has seen yet."""
    core, mode = image.im, image.mode
    if mode not in _HEADERS or (core.mode, core.size) != (mode, image.size):
        note_eager(f"an image in mode {mode} is recorded only once it is converted to L, RGB or RGBA")
    elif recipe := recipe_of_decoded(mode, image.size, image_with(core).tobytes):
        image.im = RecordedCore(recipe, mode, core.crop((0, 0, 1, 1)) if mode == "P" else None)


class _MappedCore(RecordedCore):
    """In modes "L" and "RGBA", an image shares the array's memory, and so shows later changes to it."""

    def __init__(self, mapped: Core, data: Any) -> None:
        DeferredCore.__init__(self, mapped.mode, mapped.size)
        self.readonly = getattr(mapped, "readonly", 0)
        self._mapped = mapped
        self._data = data
        self._recipe: Recipe | None = None

    @property
    def recipe(self) -> Recipe:  # type: ignore[override]
        if self._recipe is None or not self._recipe.source.file.endswith(self._data):
            self._recipe = _snapshot(self.mode, self.size, self._data)
        return self._recipe

    def _compute(self) -> Core:
        return self._mapped

    def paste(self, *args: Any) -> None:
        DeferredCore.paste(self, *args)


def _is_packed(mode: Any, size: Any, data: Any, decoder: tuple[Any, ...]) -> bool:
    """Whether `data` is nothing but the rows of an image that can be recorded."""
    if type(data) is bytes:
        length = len(data)
    elif isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.flags.c_contiguous:
        length = data.size
    else:
        return False
    is_raw = mode in colors.MODES and decoder == ("raw", mode, 0, 1)
    is_size = type(size) is tuple and tuple(map(type, size)) == (int, int) and fits(*size)
    return is_raw and is_size and length == size[0] * size[1] * CHANNELS[mode]


def _deferring(frombuffer: Callable[..., Image.Image]) -> Callable[..., Image.Image]:
    def frombuffer_later(mode: Any, size: Any, data: Any, *decoder: Any, **options: Any) -> Image.Image:
        if options or not (is_recording() and _is_packed(mode, size, data, decoder) and admits_an_image()):
            return frombuffer(mode, size, data, *decoder, **options)
        if mode == "RGB":
            return image_with(RecordedCore(_snapshot(mode, size, data), mode))
        image = frombuffer(mode, size, data, *decoder)
        image.im = _MappedCore(image.im, data)
        return image

    return frombuffer_later


def install() -> None:
    # `fromarray` calls this function once it has checked the array and chosen the mode.
    hooks.redirect(Image.frombuffer, _deferring)
