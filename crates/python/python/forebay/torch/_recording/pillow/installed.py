"""What the installed Pillow computes as Forebay does."""

from __future__ import annotations

import functools
import random
import re
import zlib
from collections.abc import Callable

import PIL
from PIL import Image, ImageEnhance, ImageFilter, features

from ..state import paused

# Pillow-SIMD, which has arithmetic of its own, adds ".postN" to the version.
IS_KNOWN = re.fullmatch(r"1[0-3]\.\d+\.\d+", PIL.__version__) is not None

ALWAYS_RESIZES_COLUMNS_FIRST = not PIL.__version__.startswith("13.")

_SHEAR = (0.9, 0.3, -7.1, -0.1, 1.1, 2.5)

# Steps in floating point. A compiler that fuses multiplications with additions, as is usual on ARM, gives a
# Pillow that rounds some of them otherwise than on x86, and so otherwise than Forebay.
_PROBES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blend": lambda image: ImageEnhance.Color(ImageEnhance.Contrast(image).enhance(0.7)).enhance(1.1),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(1.3)),
    "hue": lambda image: image.convert("HSV").convert("RGB"),
    "kernel": lambda image: image.filter(ImageFilter.DETAIL).filter(ImageFilter.SMOOTH_MORE),
    "warp": lambda image: image.transform(image.size, Image.AFFINE, _SHEAR, Image.BILINEAR),
}
_CHECKSUMS_ON_X86 = {
    "blend": 0x5C969FCF,
    "blur": 0xD640C409,
    "hue": 0xF081FCAA,
    "kernel": 0x26281F85,
    "warp": 0x6D3F032F,
}


@functools.cache
def rounds_as_forebay(step: str) -> bool:
    with paused():
        noise = Image.frombytes("RGB", (96, 96), random.Random(0).randbytes(96 * 96 * 3))
        return zlib.crc32(_PROBES[step](noise).tobytes()) == _CHECKSUMS_ON_X86[step]


@functools.cache
def has_libjpeg_turbo() -> bool:
    """The IJG's own libjpeg, which some builds of Pillow have, upsamples colors in another way."""
    return bool(features.check_feature("libjpeg_turbo"))
