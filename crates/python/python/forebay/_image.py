"""Image operators, with the arguments and the results of torchvision on Pillow.

Images are uint8 HWC until `normalize`. Every number may also be a traced value, one for each sample.
"""

from typing import Any

from . import _checks
from ._errors import GraphError
from ._spec import dtype_name
from ._value import Number, Numbers, Value, apply

_TORCHVISION_MODES = {"GRAY": "L", "RGB_ALPHA": "RGBA"}
_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def _filter(interpolation: Any, antialias: bool | None) -> str:
    """Takes a name, a torchvision InterpolationMode or a Pillow constant."""
    name = getattr(interpolation, "value", interpolation)
    name = _PILLOW_FILTERS.get(name, name) if isinstance(name, int) else name
    name = "nearest" if name == "nearest-exact" else name
    name = _checks.choice("interpolation", name, _PILLOW_FILTERS.values(), GraphError)
    if antialias is False and name != "nearest":
        raise GraphError("antialias=False is not available: like Pillow, Forebay always antialiases")
    return str(name)


def _decoder(mode: Any, exif_transpose: bool, max_pixels: int) -> dict[str, Any]:
    name = getattr(mode, "name", mode)
    return {
        "mode": _checks.choice(
            "mode",
            _TORCHVISION_MODES.get(name, name) if isinstance(name, str) else name,
            ("RGB", "RGBA", "L", "P"),
            GraphError,
        ),
        "exif_transpose": _checks.boolean("exif_transpose", exif_transpose, GraphError),
        "max_pixels": _checks.integer("max_pixels", max_pixels, 1, error=GraphError),
    }


def decode_image(
    x: Value, mode: str = "RGB", exif_transpose: bool = True, *, max_pixels: int = 2**28
) -> Value:
    """Decodes a JPEG, PNG, WebP, GIF, BMP, TIFF or PNM file into a uint8 HWC image on the loader's device.

    `mode` is "RGB", "RGBA", "L", or "P" for a mask's indices. `exif_transpose` turns the image upright.
    A file that claims more than `max_pixels` is refused before anything is allocated.
    """
    return apply("decode_image", [x], **_decoder(mode, exif_transpose, max_pixels))


def peek_image_shape(x: Value, mode: str = "RGB", exif_transpose: bool = True) -> Value:
    """The height, width and channels that `decode_image` would give, as int64, from the header alone."""
    return apply("peek_image_shape", [x], length=3, **_decoder(mode, exif_transpose, _checks.MAX_U64))


def resize(
    x: Value,
    size: "Numbers | None",
    interpolation: Any = "bilinear",
    max_size: "Number | None" = None,
    antialias: bool | None = True,
) -> Value:
    """Resizes to `(height, width)`, or the short side to a number with the long one within `max_size`."""
    numbers = {name: given for name, given in [("size", size), ("max_size", max_size)] if given is not None}
    return apply("resize", [x], numbers=numbers, interpolation=_filter(interpolation, antialias))


def center_crop(x: Value, size: "Numbers | None" = None, *, output_size: "Numbers | None" = None) -> Value:
    """Cuts out the central `(height, width)` or square, padding with black where the image is smaller.

    torchvision's class calls the argument `size` and its function `output_size`. Either works.
    """
    if (size is None) == (output_size is None):
        raise GraphError("center_crop takes exactly one of size and output_size")
    return apply("center_crop", [x], numbers={"size": output_size if size is None else size})


def resized_crop(
    x: Value,
    top: Number,
    left: Number,
    height: Number,
    width: Number,
    size: Numbers,
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
) -> Value:
    """Cuts out a rectangle, which is black outside the image, and resizes it as `resize` does."""
    numbers = {"top": top, "left": left, "height": height, "width": width, "size": size}
    return apply("resized_crop", [x], numbers=numbers, interpolation=_filter(interpolation, antialias))


def random_resized_crop(
    x: Value,
    size: Numbers,
    scale: Numbers = (0.08, 1.0),
    ratio: Numbers = (3 / 4, 4 / 3),
    interpolation: Any = "bilinear",
    antialias: bool | None = True,
    *,
    key: str | int | None = None,
) -> Value:
    """Cuts out a random share (`scale`) of the area with a random aspect `ratio`, resized to `size`."""
    numbers = {"size": size, "scale": scale, "ratio": ratio}
    return apply(
        "random_resized_crop", [x], numbers=numbers, key=key, interpolation=_filter(interpolation, antialias)
    )


def horizontal_flip(x: Value) -> Value:
    """Mirrors left to right."""
    return apply("horizontal_flip", [x])


def random_horizontal_flip(x: Value, p: Number = 0.5, *, key: str | int | None = None) -> Value:
    """Mirrors left to right with probability `p`."""
    return apply("random_horizontal_flip", [x], numbers={"p": p}, key=key)


def normalize(
    x: Value, mean: Numbers, std: Numbers, dtype: Any = "float32", channels_last: bool = False
) -> Value:
    """ToTensor and then Normalize: gives `(x / 255 - mean) / std` with shape CHW.

    `dtype` is float32, float16 or bfloat16. `channels_last` changes only the strides, as in PyTorch.
    """
    return apply(
        "normalize",
        [x],
        numbers={"mean": mean, "std": std},
        dtype=dtype_name(dtype, GraphError),
        channels_last=_checks.boolean("channels_last", channels_last, GraphError),
    )
