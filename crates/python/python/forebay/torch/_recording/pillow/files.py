"""Loading a file without decoding it.

`Image.open` works as ever: it reads the header, raises what it raises and holds the file open. The bytes are
read when Pillow would have decoded them, so closing, deleting and `draft` have their usual effects.
"""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable
from typing import Any

import PIL
from PIL import Image, ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from .. import hooks
from ..recipe import Core, Source
from ..state import is_recording, note_eager
from . import colors, installed, soundness
from .access import stored_core
from .arguments import fits
from .recorded import RecordedCore

_DECODING_MODES = {"L": "RGB", "RGB": "RGB", "RGBA": "RGBA", "P": "P"}
_JPEG_MODES = {1: "L", 3: "RGB"}
_PNG_RAW_MODES = ("L", "RGB", "RGBA", "P", "P;1", "P;2", "P;4")


class _OpenedFile(Source):
    """A JPEG or PNG file that `Image.open` has checked already, and need not warn of again."""

    __slots__ = ()

    def _decode(self) -> Core:
        image = (JpegImageFile if self.file.startswith(b"\xff") else PngImageFile)(io.BytesIO(self.file))
        image.load()
        return image.im


def _header_obstacle(image: ImageFile.ImageFile) -> str | None:
    """Why Forebay may not decode this file as Pillow would, going by what Pillow read in the header."""
    if not installed.IS_KNOWN:
        return f"Forebay records with Pillow 10 to 13, but this is Pillow {PIL.__version__}"
    kind, mode, (_, extent, _, raw_mode) = type(image), image.mode, image.tile[0]
    if kind not in (JpegImageFile, PngImageFile):
        return f"{image.format} files are decoded by Pillow"
    if mode not in _DECODING_MODES:
        return f"{image.format} files in mode {mode} are decoded by Pillow"
    if len(image.tile) != 1 or extent != (0, 0, *image.size) or not fits(*image.size):
        return "a very large file, or a part of a file, is decoded by Pillow"
    if not isinstance(image.fp, io.IOBase):
        return f"a file that is read through {type(image.fp).__name__} is decoded by Pillow"
    if kind is PngImageFile:
        is_plain = raw_mode in _PNG_RAW_MODES and (mode != "P" or image.palette)
        return None if is_plain else "PNG files of an unusual depth are decoded by Pillow"
    if not installed.has_libjpeg_turbo():
        return "this Pillow was built without libjpeg-turbo, so it decodes JPEG files to other pixels"
    if mode != _JPEG_MODES.get(image.layers) or image.decoderconfig not in ((), (1, 0)):
        return "draft and thumbnail make Pillow decode a JPEG file in a way of its own"
    return None


def is_on_disk(file: Any) -> bool:
    return type(file) is io.BufferedReader and type(file.raw) is io.FileIO


def _whole(file: Any) -> bytes:
    if is_on_disk(file):
        # Reading through the buffer takes twice the system calls, and one more copy.
        return os.pread(file.fileno(), file.seek(0, io.SEEK_END), 0)
    file.seek(0)
    return bytes(file.read(-1))


def _sound_file(image: ImageFile.ImageFile) -> bytes | None:
    """The bytes of the file, unless Pillow has to decode it now."""
    if obstacle := _header_obstacle(image):
        note_eager(obstacle)
        return None
    file = _whole(image.fp)
    sound_size = soundness.jpeg_size if type(image) is JpegImageFile else soundness.png_size
    if sound_size(file) != image.size:
        note_eager(f"a damaged or unusual {image.format} file is decoded by Pillow")
        return None
    return file


def _load_deferred(image: ImageFile.ImageFile, file: bytes) -> None:
    """Leaves the image as `ImageFile.load` does."""
    mode = image.mode
    recipe = colors.decoded(_OpenedFile(file, _DECODING_MODES[mode]), mode, image.size)
    image.im = RecordedCore(recipe, mode, Image.core.new(mode, (1, 1)) if mode == "P" else None)
    if type(image) is PngImageFile:
        # From here, `load_end` skips the pixels and reads the metadata behind them.
        image.fp.seek(image.tile[0][2])
        image.load_prepare()
    image.map, image.tile, image.readonly = None, [], 0
    image.load_end()
    if image._exclusive_fp:
        image.fp.close()
    image.fp = None


def _deferring(load: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(load)
    def load_later(self: ImageFile.ImageFile) -> Any:
        is_unread = is_recording() and self.tile and self.fp is not None and stored_core(self) is None
        if is_unread and (file := _sound_file(self)):
            _load_deferred(self, file)
        return load(self)

    return load_later


def install() -> None:
    hooks.replace(ImageFile.ImageFile, "load", _deferring)
