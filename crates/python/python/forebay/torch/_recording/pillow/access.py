"""Who gets a deferred core from `Image.im`, and who gets a real core.

C code would refuse a deferred core. So only the functions of Pillow's that are listed here get one, and only
within a fetch. Any other reader of `im` makes the core real by reading it.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageFile, ImageFilter, ImageOps

from .. import hooks
from ..recipe import Core
from ..state import is_recording, note_preloaded, paused
from .deferred import DeferredCore
from .recorded import RecordedCore

# These call only the core's own methods, or pass the core to something that has a hook.
_TRUSTED_FUNCTIONS = [
    *(
        getattr(Image.Image, name)
        for name in (
            "_Image__transformer",
            "_copy",
            "convert",
            "copy",
            "crop",
            "filter",
            "getchannel",
            "getpalette",
            "load",
            "paste",
            "point",
            "reduce",
            "resize",
            "seek",
            "split",
            "thumbnail",
            "transpose",
        )
        if hasattr(Image.Image, name)
    ),
    Image.blend,
    # Pillow 10 tells an image by its having an `im`.
    getattr(Image, "isImageType", None),
    ImageFile.ImageFile.load_prepare,
    ImageOps.exif_transpose,
]
# By id, since hashing code is slow. A function that another library has put in Pillow's place is left out.
_TRUSTED_CODE = {
    id(function.__code__): function.__code__
    for function in _TRUSTED_FUNCTIONS
    if function and getattr(function, "__globals__", {}).get("__package__") == "PIL"
}

_TRUSTED_FILTERS = [
    kind.filter for kind in (ImageFilter.BuiltinFilter, ImageFilter.GaussianBlur, ImageFilter.BoxBlur)
]

# From Pillow 11 on, `im` is a property that checks `_im`.
_PILLOWS_PROPERTY = vars(Image.Image).get("im")
_STORED_AS = "_im" if _PILLOWS_PROPERTY else "im"


def stored_core(image: Image.Image) -> Core | None:
    """The core, real or deferred. None if the image has not been loaded."""
    core = image.__dict__.get(_STORED_AS)
    return core.latest() if isinstance(core, DeferredCore) else core


def recorded_core(image: Any) -> RecordedCore | None:
    """Loads an image, as any use of its pixels would, and gives its deferred core if that has a recipe."""
    if not (is_recording() and isinstance(image, Image.Image)):
        return None
    core = stored_core(image)
    if not isinstance(core, DeferredCore) or image.palette:
        image.load()
        core = stored_core(image)
        if not isinstance(core, DeferredCore):
            note_preloaded()
    return (
        core
        if isinstance(core, RecordedCore) and (core.mode, core.size) == (image.mode, image.size)
        else None
    )


def _get_core(image: Image.Image) -> Core:
    core = image.__dict__.get(_STORED_AS)
    if not isinstance(core, DeferredCore):
        return _PILLOWS_PROPERTY.fget(image) if _PILLOWS_PROPERTY else core
    if core.successor is not None:
        core = image.__dict__[_STORED_AS] = core.latest()
    if isinstance(core, DeferredCore) and not (
        id(sys._getframe(1).f_code) in _TRUSTED_CODE and is_recording()
    ):
        core = image.__dict__[_STORED_AS] = core.real()
    return core


def _set_core(image: Image.Image, core: Core) -> None:
    image.__dict__[_STORED_AS] = core


_GUARDED_PROPERTY = property(_get_core, _set_core)


def _make_real(image: Any) -> None:
    if isinstance(image, Image.Image) and isinstance(core := stored_core(image), DeferredCore):
        core.real()


def _guarding_sources(method: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that hands other images' cores to the image's own. A real core takes only real ones."""

    @functools.wraps(method)
    def guarded(self: Image.Image, *args: Any, **kwargs: Any) -> Any:
        if not is_recording() or isinstance(stored_core(self), DeferredCore):
            return method(self, *args, **kwargs)
        # The pause would make them real too, but without a note.
        for argument in (*args, *kwargs.values()):
            _make_real(argument)
        with paused():
            return method(self, *args, **kwargs)

    return guarded


def _guarding_filters(method: Callable[..., Any]) -> Callable[..., Any]:
    """A filter is handed the core, and may be the user's own."""

    @functools.wraps(method)
    def guarded(self: Image.Image, filter: Any) -> Any:
        if is_recording():
            apply = getattr(filter, "filter", None)
            if getattr(apply, "__func__", apply) not in _TRUSTED_FILTERS:
                self.load()
                _make_real(self)
        return method(self, filter)

    return guarded


def install() -> None:
    # Unlike the hooks, the property is never removed, because the user may keep images that still record.
    if vars(Image.Image).get("im") is _PILLOWS_PROPERTY:
        Image.Image.im = _GUARDED_PROPERTY
    hooks.replace(Image.Image, "paste", _guarding_sources)
    hooks.replace(Image.Image, "_Image__transformer", _guarding_sources)
    hooks.replace(Image.Image, "filter", _guarding_filters)
