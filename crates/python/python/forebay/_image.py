"""The image operators whose Python functions are written by hand. The others are in _operators.py."""

from typing import Any

from . import _checks
from ._errors import GraphError
from ._jointly import X, transformed
from ._spec import dtype_name
from ._value import Numbers, Value, apply

_TORCHVISION_MODES = {"GRAY": "L", "RGB_ALPHA": "RGBA"}


def _decoder(mode: Any, exif_transpose: bool | None, max_pixels: int) -> dict[str, Any]:
    name = getattr(mode, "name", mode)
    if exif_transpose is not None:
        exif_transpose = _checks.boolean("exif_transpose", exif_transpose, GraphError)
    return {
        "mode": _checks.choice(
            "mode",
            _TORCHVISION_MODES.get(name, name) if isinstance(name, str) else name,
            ("RGB", "RGBA", "L", "P"),
            GraphError,
        ),
        "exif_transpose": exif_transpose,
        "max_pixels": _checks.integer("max_pixels", max_pixels, 1, error=GraphError),
    }


def decode_image(
    x: Value,
    mode: str = "RGB",
    exif_transpose: bool | None = None,
    *,
    bits: int | None = None,
    max_pixels: int = 2**28,
) -> Value:
    """Decodes a JPEG, PNG, WebP, GIF, BMP, TIFF or PNM file into a uint8 HWC image on the loader's device.

    Args:
        mode: "RGB", "RGBA", "L", or "P" for a mask's indices, which operators move but never mix.
        exif_transpose: whether the image is turned upright. By default it is, unless the dataset or the
            transform has annotations: then a size that the dataset states decides, and a file with an
            orientation that no size settles is a bad sample.
        bits: how many bits the samples of 16-bit files use, from 8 to 16. Without it they use all, and a
            file that stays within 12 is a bad sample, as it would be nearly black.
        max_pixels: a file that claims more is refused before anything is allocated.
    """
    if bits is not None:
        bits = _checks.integer("bits", bits, 8, 16, GraphError)
    return apply("decode_image", [x], bits=bits, **_decoder(mode, exif_transpose, max_pixels))


def peek_image_shape(x: Value, mode: str = "RGB", exif_transpose: bool | None = None) -> Value:
    """The height, width and channels that `decode_image` would give, as int64, from the header alone."""
    return apply("peek_image_shape", [x], length=3, **_decoder(mode, exif_transpose, _checks.MAX_U64))


def center_crop(x: X, size: "Numbers | None" = None, *, output_size: "Numbers | None" = None) -> X:
    """Cuts out the central `(height, width)` or square, padding with black where the image is smaller.

    torchvision's class calls the argument `size` and its function `output_size`. Either works.
    """
    if (size is None) == (output_size is None):
        raise GraphError("center_crop takes exactly one of size and output_size")
    return transformed("center_crop", x, {"size": output_size if size is None else size})


def normalize(
    x: Value, mean: Numbers, std: Numbers, dtype: Any = "float32", channels_last: bool = False
) -> Value:
    """ToTensor and then Normalize: gives `(x / 255 - mean) / std` with shape CHW, or TCHW for a clip.

    `dtype` is float32, float16 or bfloat16. `channels_last` changes only the strides, as in PyTorch.
    """
    return apply(
        "normalize",
        [x],
        numbers={"mean": mean, "std": std},
        dtype=dtype_name(dtype, GraphError),
        channels_last=_checks.boolean("channels_last", channels_last, GraphError),
    )
