"""What all deferred cores share: they turn into the real core for any call that they do not know."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from .. import hooks
from ..recipe import Core, Recipe
from ..state import is_recording, note_eager, paused
from .arguments import CHANNELS, REFUSALS, require

# An image that is kept and changed in every epoch would otherwise grow a program without end.
MAX_OPS = 100

_PLAIN_NAMES = {"__array_interface__": "conversion to a NumPy array", "__getstate__": "pickling"}


class DeferredCore:
    """A core whose pixels have not been computed.

    A deferred core never changes. A change in place gives it a successor, which is real or deferred.
    """

    recipe: Recipe
    """Of the deferred core itself, or of the image from which it is made. A canvas has none."""
    readonly = 0
    successor: Core | None = None
    palette: Core | None = None
    """In mode "P", a real core of one pixel that holds the palette. It is replaced, never changed."""

    def __init__(self, mode: str, size: tuple[int, int]) -> None:
        self.mode = mode
        self.size = size

    def _compute(self) -> Core:
        """The pixels, in a new real core."""
        return self.recipe.to_core()

    def _note_eager(self) -> None:
        """Once for each file, however many views of it are made real."""
        if not self.recipe.source.is_decoded:
            reason = f"{_pillow_call()} cannot be recorded"
            # A call may add several ops.
            if len(self.recipe.ops) >= MAX_OPS - 1:
                reason += f" after {MAX_OPS} steps on one image"
            elif self.mode == "P":
                reason += " in mode P"
            note_eager(reason)

    def latest(self) -> Core:
        core: Core = self
        while isinstance(core, DeferredCore) and core.successor is not None:
            core = core.successor
        return core

    def real(self) -> Core:
        """The real core that takes this deferred core's place from now on."""
        core = self.latest()
        if not isinstance(core, DeferredCore):
            return core
        if is_recording():
            core._note_eager()
        with paused():
            pixels = core._compute()
        if core.palette is not None:
            indices, pixels = pixels, core.palette.resize(core.size)
            pixels.paste(indices, (0, 0, *core.size))
        # Threads that share an image must end up with one core. A lock could be orphaned by a fork.
        vars(core).setdefault("successor", pixels)
        return core.real()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.real(), name)

    @property
    def bands(self) -> int:
        return CHANNELS[self.mode]

    def pixel_access(self, readonly: int = 0) -> _PixelAccess:
        return _PixelAccess(self, readonly)

    def paste(self, *args: Any) -> None:
        self.real().paste(*map(real_core, args))

    def transform(self, *args: Any) -> None:
        # Pillow 10 has another name for this method.
        core = self.real()
        (getattr(core, "transform2", None) or core.transform)(*map(real_core, args))

    def transform2(self, *args: Any) -> None:
        self.transform(*args)


def real_core(value: Any) -> Any:
    return value.real() if isinstance(value, DeferredCore) else value


def recorded(method: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a method that refuses what it cannot record, which then goes to the real core's method."""
    name = method.__name__

    @functools.wraps(method)
    def record_or_run(self: DeferredCore, *args: Any) -> Any:
        if self.successor is None:
            try:
                return method(self, *args)
            except REFUSALS:
                pass
        if name in vars(DeferredCore):
            return getattr(DeferredCore, name)(self, *args)
        return getattr(self.real(), name)(*args)

    return record_or_run


class WithPalette(DeferredCore):
    """A deferred core that can be in mode "P"."""

    def _palette(self) -> Core:
        require(self.palette is not None)
        return self.palette

    def _change_palette(self, method: str, args: tuple[Any, ...]) -> None:
        changed = copy.copy(self)
        changed.palette = self._palette().copy()
        getattr(changed.palette, method)(*args)
        self.successor = changed

    @recorded
    def getpalette(self, *args: Any) -> Any:
        return self._palette().getpalette(*args)

    @recorded
    def getpalettemode(self) -> Any:
        return self._palette().getpalettemode()

    @recorded
    def putpalette(self, *args: Any) -> None:
        self._change_palette("putpalette", args)

    @recorded
    def putpalettealpha(self, *args: Any) -> None:
        self._change_palette("putpalettealpha", args)

    @recorded
    def putpalettealphas(self, *args: Any) -> None:
        self._change_palette("putpalettealphas", args)


class _PixelAccess:
    """What `Image.load` gives. Nearly all callers drop it, so the core is made real only when it is used."""

    def __init__(self, core: DeferredCore, readonly: int) -> None:
        self._core = core
        self._readonly = readonly

    @functools.cached_property
    def _real(self) -> Any:
        return self._core.real().pixel_access(self._readonly)

    def __getitem__(self, xy: Any) -> Any:
        return self._real[xy]

    def __setitem__(self, xy: Any, color: Any) -> None:
        self._real[xy] = color


def _conversion(variables: Mapping[str, Any]) -> str:
    """Names a call of `Image.convert` by what sets it apart from those that are recorded."""
    image = variables["self"]
    call = f"PIL.Image.convert from {image.mode} to {variables['mode']}"
    if variables.get("matrix"):
        return f"{call} with a matrix"
    return f"{call} with a transparent color" if "transparency" in image.info else call


def _pillow_call() -> str:
    """Names the function through which other code entered Pillow."""
    call = "access to an image's pixels"
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module, function = frame.f_globals.get("__name__") or "", frame.f_code.co_name
        if hooks.is_trampoline(frame):
            pass
        elif module.startswith("PIL."):
            call = module if function == "__init__" else _PLAIN_NAMES.get(function, f"{module}.{function}")
            if call == "PIL.Image.convert":
                call = _conversion(frame.f_locals)
        elif not module.startswith("forebay."):
            break
        frame = frame.f_back
    return call
