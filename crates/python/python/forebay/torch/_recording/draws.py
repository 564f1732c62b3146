"""torchvision's commonest random choices, made with the same numbers from the same generator.

torchvision builds several tensors for each number, which takes longer than recording the whole image. These
versions draw into tensors that are kept. Each is used only where torchvision's source is what it was written
against, and leaves unusual arguments to the original before it draws anything.
"""

from __future__ import annotations

import functools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from . import hooks, originals
from .state import is_recording

_V1 = "torchvision.transforms.transforms"
_V1_FUNCTIONS = "torchvision.transforms.functional"
_V2_GEOMETRY = "torchvision.transforms.v2._geometry"
_NUMBERS = (int, float)
_CROP_ATTEMPTS = 10

Version: TypeAlias = Callable[..., Any]
"""Takes the original, and then the original's arguments."""

VERSIONS: dict[tuple[str, str], tuple[int, Version]] = {}
"""For each module and name, the checksum of the original, and the quicker version."""

_draws_on_the_cpu = False
"""`torch.set_default_tensor_type` moves torchvision's draws to the generator of a GPU."""


class _Scratch(threading.local):
    """A tensor of one element for each kind of number, and views that read them without a call of torch."""

    def __init__(self) -> None:
        with torch.inference_mode(False):
            self.real = torch.empty(1, dtype=torch.float32, device="cpu")
            self.integer = torch.empty(1, dtype=torch.int64, device="cpu")
        self.real_value, self.integer_value = self.real.numpy().data, self.integer.numpy().data


_scratch = _Scratch()


def _uniform(low: float = 0.0, high: float = 1.0) -> float:
    _scratch.real.uniform_(low, high)
    return _scratch.real_value[0]  # type: ignore[no-any-return]


def _integer_up_to(most: int) -> int:
    _scratch.integer.random_(0, most + 1)
    return _scratch.integer_value[0]  # type: ignore[no-any-return]


def _is_probability(value: Any) -> bool:
    return type(value) in _NUMBERS and 0 <= value <= 1


@functools.lru_cache(maxsize=256)
def _as_float32(probability: float) -> float:
    """torch rounds a number in this way before it compares a draw with the number."""
    return float(np.float32(probability))


def _stands_for(module: str, name: str, checksum: int) -> Callable[[Version], Version]:
    def register(version: Version) -> Version:
        VERSIONS[module, name] = checksum, version
        return version

    return register


@_stands_for(_V1, "RandomHorizontalFlip.forward", 0xA986DFEF)
def _flip(original: Any, self: Any, img: Any) -> Any:
    if not _is_probability(self.p):
        return original(self, img)
    return sys.modules[_V1_FUNCTIONS].hflip(img) if _uniform() < _as_float32(self.p) else img


@_stands_for(_V1, "RandomGrayscale.forward", 0x4AE96EBE)
def _grayscale(original: Any, self: Any, img: Any) -> Any:
    if not _is_probability(self.p):
        return original(self, img)
    functions = sys.modules[_V1_FUNCTIONS]
    channels = functions.get_dimensions(img)[0]
    is_chosen = _uniform() < _as_float32(self.p)
    return functions.rgb_to_grayscale(img, num_output_channels=channels) if is_chosen else img


@_stands_for(_V1, "RandomApply.forward", 0x35F6C819)
def _apply(original: Any, self: Any, img: Any) -> Any:
    if not _is_probability(self.p):
        return original(self, img)
    for step in self.transforms if _uniform() <= _as_float32(self.p) else ():
        img = step(img)
    return img


@_stands_for(_V1, "ColorJitter.get_params", 0x63994E64)
def _jitter_factors(original: Any, brightness: Any, contrast: Any, saturation: Any, hue: Any) -> Any:
    order, ranges = torch.randperm(4), (brightness, contrast, saturation, hue)
    return order, *[None if bounds is None else _uniform(bounds[0], bounds[1]) for bounds in ranges]


@_stands_for(_V1, "ColorJitter.forward", 0x3C109545)
def _jitter(original: Any, self: Any, img: Any) -> Any:
    # A subclass may give any order, and anything as a factor.
    if getattr(self.get_params, "__globals__", None) is not original.__globals__:
        return original(self, img)
    order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
    functions = sys.modules[_V1_FUNCTIONS]
    for at in order.tolist():
        if factors[at] is not None:
            name = ("adjust_brightness", "adjust_contrast", "adjust_saturation", "adjust_hue")[at]
            img = getattr(functions, name)(img, factors[at])
    return img


def _crop_window(
    height: int, width: int, scale: Any, ratio: Any, log_ratio: Sequence[float]
) -> tuple[int, int, int, int]:
    """The top, left, height and width. If no attempt fits, it is the largest window in the center."""
    draw, drawn = _scratch.real.uniform_, _scratch.real_value
    for _ in range(_CROP_ATTEMPTS):
        draw(scale[0], scale[1])
        area = height * width * drawn[0]
        draw(*log_ratio).exp_()
        columns, rows = round(math.sqrt(area * drawn[0])), round(math.sqrt(area / drawn[0]))
        if 0 < rows <= height and 0 < columns <= width:
            return _integer_up_to(height - rows), _integer_up_to(width - columns), rows, columns
    rows = round(width / min(ratio)) if width / height < min(ratio) else height
    columns = round(height * max(ratio)) if width / height > max(ratio) else width
    return (height - rows) // 2, (width - columns) // 2, rows, columns


def _is_range(value: Any) -> bool:
    is_pair = type(value) in (tuple, list) and len(value) == 2
    return is_pair and type(value[0]) in _NUMBERS and type(value[1]) in _NUMBERS


@functools.lru_cache(maxsize=256, typed=True)
def _logarithms(*ratio: float) -> Any:
    return torch.tensor(ratio).log().tolist()


@_stands_for(_V1, "RandomResizedCrop.get_params", 0x0DC83A95)
def _v1_crop_window(original: Any, img: Any, scale: Any, ratio: Any) -> Any:
    if not _is_range(ratio):
        return original(img, scale, ratio)
    _, height, width = sys.modules[_V1_FUNCTIONS].get_dimensions(img)
    return _crop_window(height, width, scale, ratio, _logarithms(*ratio))


@_stands_for(_V2_GEOMETRY, "RandomResizedCrop.make_params", 0x42A2103E)
def _v2_crop_window(original: Any, self: Any, flat_inputs: Any) -> Any:
    if not _is_range(self.ratio):
        return original(self, flat_inputs)
    height, width = sys.modules[_V2_GEOMETRY].query_size(flat_inputs)
    window = _crop_window(height, width, self.scale, self.ratio, self._log_ratio[:2].tolist())
    return dict(zip(("top", "left", "height", "width"), window, strict=True))


def _in_fetches(version: Version, original: Any) -> Any:
    def choose(*args: Any, **kwargs: Any) -> Any:
        # Another dtype draws other numbers. A mode, such as that of a default device, may change any call.
        if (
            is_recording()
            and _draws_on_the_cpu
            and torch.get_default_dtype() is torch.float32
            and not torch._C._is_torch_function_mode_enabled()
        ):
            return version(original, *args, **kwargs)
        return original(*args, **kwargs)

    return choose


@hooks.installer
def _install() -> None:
    global _draws_on_the_cpu
    _draws_on_the_cpu = torch._C._get_default_device() == "cpu"
    for place, (checksum, version) in VERSIONS.items():
        if (function := originals.find(*place)) and originals.checksum(function.__code__) == checksum:
            hooks.redirect(function, functools.partial(_in_fetches, version))
