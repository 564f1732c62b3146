"""Operators that choose and mirror pixels, with the arguments and the results of torchvision on Pillow.

Every number may also be a traced value, one for each sample. In place of an image each takes a nest of
an image with its boxes, masks, keypoints and labels, and applies one draw to all.
"""

from typing import Any

from . import _checks
from ._errors import GraphError
from ._together import Fill, Key, X, default, filter_name, flag, transformed
from ._value import Number, Numbers


def resize(
    x: X,
    size: "Numbers | None",
    interpolation: Any = "bilinear",
    max_size: "Number | None" = None,
    antialias: bool | None = True,
) -> X:
    """Resizes to `(height, width)`, or the short side to a number with the long one within `max_size`."""
    numbers = {name: given for name, given in [("size", size), ("max_size", max_size)] if given is not None}
    return transformed("resize", x, numbers, interpolation=filter_name(interpolation, antialias))


def center_crop(x: X, size: "Numbers | None" = None, *, output_size: "Numbers | None" = None) -> X:
    """Cuts out the central `(height, width)` or square, padding with black where the image is smaller.

    torchvision's class calls the argument `size` and its function `output_size`. Either works.
    """
    if (size is None) == (output_size is None):
        raise GraphError("center_crop takes exactly one of size and output_size")
    return transformed("center_crop", x, {"size": output_size if size is None else size})


def resized_crop(
    x: X,
    top: Number,
    left: Number,
    height: Number,
    width: Number,
    size: Numbers,
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
) -> X:
    """Cuts out a rectangle, which is black outside the image, and resizes it as `resize` does."""
    numbers = {"top": top, "left": left, "height": height, "width": width, "size": size}
    return transformed("resized_crop", x, numbers, interpolation=filter_name(interpolation, antialias))


def random_resized_crop(
    x: X,
    size: Numbers,
    scale: Numbers = (0.08, 1.0),
    ratio: Numbers = (3 / 4, 4 / 3),
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
    *,
    key: Key = None,
) -> X:
    """Cuts out a random share (`scale`) of the area with a random aspect `ratio`, resized to `size`."""
    numbers = {"size": size, "scale": scale, "ratio": ratio}
    return transformed(
        "random_resized_crop", x, numbers, key=key, interpolation=filter_name(interpolation, antialias)
    )


def horizontal_flip(x: X) -> X:
    """Mirrors left to right."""
    return transformed("horizontal_flip", x, {})


def random_horizontal_flip(x: X, p: Number = 0.5, *, key: Key = None) -> X:
    """Mirrors left to right with probability `p`."""
    return transformed("random_horizontal_flip", x, {"p": p}, key=key)


def vertical_flip(x: X) -> X:
    """Mirrors top to bottom."""
    return transformed("vertical_flip", x, {})


def random_vertical_flip(x: X, p: Number = 0.5, *, key: Key = None) -> X:
    """Mirrors top to bottom with probability `p`."""
    return transformed("random_vertical_flip", x, {"p": p}, key)


def crop(x: X, top: Number, left: Number, height: Number, width: Number) -> X:
    """Cuts out a rectangle, which is black outside the image."""
    return transformed("crop", x, {"top": top, "left": left, "height": height, "width": width})


def _padding_mode(name: str) -> str:
    return _checks.choice("padding_mode", name, ("constant", "edge", "reflect", "symmetric"), GraphError)


def pad(x: X, padding: Numbers, fill: Fill = 0, padding_mode: str = "constant") -> X:
    """Pads by one number, by `(across, down)`, or by `(left, top, right, bottom)`.

    `padding_mode` is "constant", "edge", "reflect" or "symmetric".
    """
    numbers = {"padding": padding, "fill": default(fill, 0)}
    return transformed("pad", x, numbers, padding_mode=_padding_mode(padding_mode))


def random_crop(
    x: X,
    size: Numbers,
    padding: "Numbers | None" = None,
    pad_if_needed: bool = False,
    fill: Fill = 0,
    padding_mode: str = "constant",
    *,
    key: Key = None,
) -> X:
    """Pads as `pad` does, and cuts out `(height, width)` or a square at a random place."""
    numbers = {"size": size, "padding": default(padding), "fill": default(fill, 0)}
    needed, mode = flag("pad_if_needed", pad_if_needed), _padding_mode(padding_mode)
    return transformed("random_crop", x, numbers, key, pad_if_needed=needed, padding_mode=mode)
