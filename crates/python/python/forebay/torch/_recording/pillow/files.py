"""Loading a JPEG or a PNG file without decoding it, and recording from the pixels of any other file.

`Image.open` is left alone: it reads the header, raises what it raises and holds the file open. The bytes are
read when Pillow would have decoded them, so closing, deleting and `draft` have their usual effects.

Pillow decodes all other files at once, which raises each error where the dataset expects it. WebP is among
them, as it has no checksums and only decoding shows whether it is sound.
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
from ..state import current_notes, is_recording, note_eager, paused
from . import arrays, colors, installed, soundness
from .access import stored_core
from .arguments import fits
from .recorded import RecordedCore

_JPEG_MODES = {1: "L", 3: "RGB"}
_PNG_RAW_MODES = ("L", "RGB", "RGBA", "P", "P;1", "P;2", "P;4")
# Converting from these modes has no op. It is usually the first thing that is done to such an image.
_UNUSUAL_MODES = frozenset(("1", "P", "PA", "LA", "CMYK", "I", "I;16", "I;16B", "F"))


class _OpenedFile(Source):
    """A JPEG or PNG file that `Image.open` has checked already, and need not warn of again."""

    __slots__ = ()

    def _decode(self) -> Core:
        image = (JpegImageFile if self.file.startswith(b"\xff") else PngImageFile)(io.BytesIO(self.file))
        image.load()
        return image.im


def _is_plain_jpeg(image: ImageFile.ImageFile) -> bool:
    """Whether Forebay decodes this file as Pillow would, going by what Pillow read in the header."""
    return (
        type(image) is JpegImageFile
        and image.mode == _JPEG_MODES.get(image.layers)
        # `draft` and `thumbnail` make Pillow decode at a smaller scale.
        and image.decoderconfig in ((), (1, 0))
        and installed.has_libjpeg_turbo()
    )


def _is_plain_png(image: ImageFile.ImageFile) -> bool:
    """Forebay decodes it much faster than Pillow, but bad data behind good checksums then fails late."""
    return (
        type(image) is PngImageFile
        and current_notes().can_be_repeated
        and image.tile[0][3] in _PNG_RAW_MODES
        and (image.mode != "P" or bool(image.palette))
    )


def _is_whole_file(image: ImageFile.ImageFile) -> bool:
    is_one_tile = len(image.tile) == 1 and image.tile[0][1] == (0, 0, *image.size)
    return is_one_tile and fits(*image.size) and isinstance(image.fp, io.IOBase)


def _whole(file: Any) -> bytes:
    if type(file) is io.BufferedReader and type(file.raw) is io.FileIO:
        # Reading through the buffer takes twice the system calls, and one more copy.
        return os.pread(file.fileno(), file.seek(0, io.SEEK_END), 0)
    file.seek(0)
    return bytes(file.read(-1))


def load_without_decoding(image: ImageFile.ImageFile) -> bool:
    """Leaves the image as `ImageFile.load` does, or else says that the file has to be decoded now."""
    if not (installed.IS_KNOWN and (_is_plain_jpeg(image) or _is_plain_png(image)) and _is_whole_file(image)):
        return False
    file, mode, is_png = _whole(image.fp), image.mode, type(image) is PngImageFile
    sound_size = soundness.png_size(file) if is_png else soundness.jpeg_size(file)
    if sound_size != image.size or current_notes().obstacle:
        return False
    source = _OpenedFile(file, "RGB" if mode == "L" else mode, os.fsdecode(image.filename or ""))
    palette = Image.core.new(mode, (1, 1)) if mode == "P" else None
    image.im = RecordedCore(colors.decoded(source, mode, image.size), mode, palette)
    if is_png:
        # From here, `load_end` skips the pixels and reads the metadata behind them.
        image.fp.seek(image.tile[0][2])
        image.load_prepare()
    image.map, image.tile, image.readonly = None, [], 0
    image.load_end()
    if image._exclusive_fp:
        image.fp.close()
    image.fp = None
    return True


def _deferring(load: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(load)
    def load_later(self: ImageFile.ImageFile) -> Any:
        if not (is_recording() and self.tile and self.fp is not None and stored_core(self) is None):
            return load(self)
        current_notes().has_loaded_a_file = True
        if load_without_decoding(self):
            return load(self)
        with paused():
            access = load(self)
        if not installed.IS_KNOWN:
            note_eager(f"Forebay records with Pillow 10 to 13, but this is Pillow {PIL.__version__}")
            return access
        arrays.record_from_pixels(self)
        return Image.Image.load(self)

    return load_later


def _recording_afterwards(convert: Callable[..., Image.Image]) -> Callable[..., Image.Image]:
    @functools.wraps(convert)
    def convert_and_record(self: Image.Image, mode: Any = None, *args: Any, **kwargs: Any) -> Image.Image:
        if not (self.mode in _UNUSUAL_MODES and mode in colors.MODES and is_recording()):
            return convert(self, mode, *args, **kwargs)
        current_notes().has_loaded_a_file = True
        with paused():
            converted = convert(self, mode, *args, **kwargs)
        arrays.record_from_pixels(converted)
        return converted

    return convert_and_record


def install() -> None:
    hooks.replace(ImageFile.ImageFile, "load", _deferring)
    if installed.IS_KNOWN:
        hooks.replace(Image.Image, "convert", _recording_afterwards)
