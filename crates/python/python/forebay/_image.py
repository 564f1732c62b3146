"""The way into uint8 HWC images and out of them: decoding and normalizing."""

from typing import Any

from . import _checks
from ._errors import GraphError
from ._spec import dtype_name
from ._value import Numbers, Value, apply

_TORCHVISION_MODES = {"GRAY": "L", "RGB_ALPHA": "RGBA"}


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
