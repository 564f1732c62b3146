"""From torchvision's transforms, v1 and v2, to operators."""

from __future__ import annotations

import copy
import importlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from .. import _operators, _policies
from .._arguments import filter_name
from .._image import center_crop, decode_image
from .._value import Value, apply, id_of
from ._obstacles import Obstacle, name_of, stock_class

# Each class's operator, and the attributes that are its arguments of the same names.
_OPERATORS: dict[str, tuple[Callable[..., Any], str]] = {
    "Resize": (_operators.resize, "size interpolation max_size"),
    "CenterCrop": (center_crop, "size"),
    "RandomCrop": (_operators.random_crop, "size padding pad_if_needed fill padding_mode"),
    "RandomResizedCrop": (_operators.random_resized_crop, "size scale ratio interpolation"),
    "RandomHorizontalFlip": (_operators.random_horizontal_flip, "p"),
    "RandomVerticalFlip": (_operators.random_vertical_flip, "p"),
    "Pad": (_operators.pad, "padding fill padding_mode"),
    "RandomRotation": (_operators.random_rotation, "degrees interpolation expand center fill"),
    "RandomAffine": (_operators.random_affine, "degrees translate scale shear interpolation fill center"),
    "RandomPerspective": (_operators.random_perspective, "distortion_scale p interpolation fill"),
    "ColorJitter": (_operators.color_jitter, "brightness contrast saturation hue"),
    "Grayscale": (_operators.grayscale, "num_output_channels"),
    "RandomGrayscale": (_operators.random_grayscale, "p"),
    "RandomPosterize": (_operators.posterize, "bits p"),
    "RandomSolarize": (_operators.solarize, "threshold p"),
    "RandomInvert": (_operators.invert, "p"),
    "RandomAutocontrast": (_operators.autocontrast, "p"),
    "RandomEqualize": (_operators.equalize, "p"),
    "RandomAdjustSharpness": (_operators.adjust_sharpness, "sharpness_factor p"),
    "GaussianBlur": (_operators.random_gaussian_blur, "kernel_size sigma"),
    "GaussianNoise": (_operators.gaussian_noise, "mean sigma clip"),
    "RandAugment": (_operators.rand_augment, "num_ops magnitude num_magnitude_bins interpolation fill"),
    "TrivialAugmentWide": (_operators.trivial_augment_wide, "num_magnitude_bins interpolation fill"),
    "AutoAugment": (_operators.auto_augment, "policy interpolation fill"),
    "RandomErasing": (_policies.random_erasing, "p scale ratio value"),
}
# These give on a uint8 tensor what they give on a Pillow image.
_EQUAL_ON_TENSORS = (
    "CenterCrop",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
    "Pad",
    "RandomInvert",
    "GaussianNoise",
    "RandomErasing",
)
# These do within rounding. All others have arithmetic of their own there, or turn an earlier step's rounding
# into many levels, as RandomPosterize does.
_CLOSE_ON_TENSORS = ("Resize", "RandomResizedCrop", "Grayscale", "RandomGrayscale", "GaussianBlur")
_POINTWISE = ("ToDtype", "ConvertImageDtype", "Normalize")
_FLOATS = {torch.float32: "float32", torch.float16: "float16", torch.bfloat16: "bfloat16"}


@dataclass(frozen=True)
class Step:
    """An operator with its arguments. Equal steps make equal graphs."""

    operator: Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)

    def __call__(self, x: Value) -> Any:
        return self.operator(x, **self.arguments)


def _channels_first(x: Value) -> Value:
    return x.permute(2, 0, 1)


def _looked_up(x: Value, levels: list[float], dtype: str) -> Value:
    return apply(
        "normalize", [x], numbers={"mean": 0, "std": 1}, dtype=dtype, channels_last=False, levels=levels
    )


def _standardized(x: Value, mean: list[float], std: list[float]) -> Value:
    shift, scale = (np.array(numbers, np.float32).reshape(-1, 1, 1) for numbers in (mean, std))
    result: Value = (x - shift) / scale
    return result


def _plain(value: Any) -> Any:
    """A copy that later changes to the transform do not reach, and that can be compared."""
    if isinstance(value, (tuple, list)):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else copy.copy(value)


def _flattened(transform: Any) -> Iterator[tuple[str, Any]]:
    """Each step's class name, and the step."""
    kind = stock_class(transform, "torchvision.transforms") or stock_class(transform, "torch.nn")
    name = kind.__name__ if kind else ""
    if name in ("Compose", "Sequential"):
        for step in transform.transforms if name == "Compose" else transform:
            yield from _flattened(step)
    elif not (transform is None or name in ("Identity", "ToPureTensor")):
        yield name, transform


def _check_alike_on_tensors(name: str, step: Any) -> None:
    advice = "Put it before the conversion to a tensor"
    if name not in _EQUAL_ON_TENSORS + _CLOSE_ON_TENSORS:
        raise Obstacle(f"{name} gives other pixels on a tensor than on a Pillow image. {advice}")
    if "Resize" in name and not (step.antialias and filter_name(step.interpolation) == "bilinear"):
        raise Obstacle(
            f"{name} on a tensor differs from Pillow with this filter or without antialias. {advice}"
        )


def _resizing_library(is_tensor: bool, is_v2: bool) -> str:
    """Whose rounding a resize has in torchvision. Where that goes by way of floats, Pillow's is close."""
    if is_tensor and is_v2 and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        return "torch"
    pillow = importlib.import_module("PIL").__version__
    return "pillow12" if int(pillow.split(".")[0]) < 13 else "pillow"


class _Translation:
    """Follows an image through the steps. It is uint8 HWC in the graph until `_convert`."""

    def __init__(self, is_tensor: bool = False, may_be_grey: bool = False) -> None:
        self.steps: list[Step] = []
        self.is_tensor = is_tensor
        self.dtype: str | None = None
        """That of the floats, once the graph has them."""
        self.may_be_grey = may_be_grey
        self.rounds_otherwise = False
        """Whether a step on tensors may give another level than torchvision."""
        self.pointwise: list[Any] = []
        """The steps from uint8 to floats, which the graph does not have yet."""

    def add(self, transform: Any) -> _Translation:
        for name, step in _flattened(transform):
            if name in ("ToTensor", "PILToTensor", "ToImage"):
                self._to_tensor(name, step)
            elif name in _POINTWISE:
                self._add_pointwise(name, step)
            elif name in ("RandomApply", "RandomChoice"):
                self._add_branches(name, step)
            elif name == "RGB" and not self.may_be_grey:
                continue
            elif name in _OPERATORS:
                self._add_operator(name, step)
            else:
                raise Obstacle(
                    f"the transform {name_of(step)} is not one of those that Forebay has. Apply it "
                    "to the batch instead, or write it with Forebay's operators for forebay.Loader"
                )
        return self

    def _has_floats(self) -> bool:
        return bool(self.pointwise or self.dtype)

    def _to_tensor(self, name: str, step: Any) -> None:
        if self.is_tensor and name != "ToImage":
            raise Obstacle(f"{name} gets what is a tensor already. Remove it")
        if name == "ToTensor":
            self.pointwise.append(lambda levels: step(levels.permute(1, 2, 0).numpy()))
        self.is_tensor = True

    def _add_pointwise(self, name: str, step: Any) -> None:
        if not self.is_tensor:
            raise Obstacle(f"{name} gets a Pillow image. Put ToTensor or ToImage before it")
        if isinstance(getattr(step, "dtype", None), dict):
            raise Obstacle("ToDtype has a dict of types. Give it one type")
        if self.dtype == "float32" and name == "Normalize":
            self.steps.append(Step(_standardized, {"mean": _plain(step.mean), "std": _plain(step.std)}))
        elif self.dtype:
            raise Obstacle(f"{name} comes after RandomErasing. Put it before")
        elif self.pointwise or getattr(step, "dtype", None) != torch.uint8:
            self.pointwise.append(step)

    def _convert(self) -> None:
        """Runs the user's own steps on every level, so that the graph has their very roundings."""
        lengths = [
            torch.as_tensor(getattr(step, name, 0)).numel()
            for step in self.pointwise
            for name in ("mean", "std")
        ]
        if self.may_be_grey and max(lengths) > 1:
            raise Obstacle("Normalize spreads one channel over several. Give Grayscale that many channels")
        levels = torch.arange(256, dtype=torch.uint8, device="cpu").repeat(max(lengths), 1, 1)
        try:
            levels = _policies.in_turn(levels, self.pointwise)
        except (TypeError, ValueError, RuntimeError) as error:
            raise Obstacle(f"the steps that make floats fail: {error}") from error
        if levels.dtype not in _FLOATS or not levels.isfinite().all():
            raise Obstacle(f"the transform gives {levels.dtype}. Make it give finite floats of 16 or 32 bits")
        self.dtype, self.pointwise = _FLOATS[levels.dtype], []
        self.steps.append(Step(_looked_up, {"levels": levels.flatten().tolist(), "dtype": self.dtype}))

    def _add_branches(self, name: str, step: Any) -> None:
        branches = [_Translation(self.is_tensor, self.may_be_grey).add(branch) for branch in step.transforms]
        if self._has_floats() or any(
            branch.is_tensor != self.is_tensor or branch._has_floats() for branch in branches
        ):
            raise Obstacle(f"{name} works on floats or makes a tensor. Put it before the conversion")
        self.may_be_grey |= any(branch.may_be_grey for branch in branches)
        self.rounds_otherwise |= any(branch.rounds_otherwise for branch in branches)
        functions = [Step(_policies.in_turn, {"steps": branch.steps}) for branch in branches]
        operator = _policies.random_apply if name == "RandomApply" else _policies.random_choice
        self.steps.append(Step(operator, {"transforms": functions, "p": _plain(step.p)}))

    def _add_operator(self, name: str, step: Any) -> None:
        operator, attributes = _OPERATORS[name]
        arguments = {attribute: _plain(getattr(step, attribute)) for attribute in attributes.split()}
        if name in ("RandomErasing", "GaussianNoise") and not self.is_tensor:
            raise Obstacle(f"{name} gets a Pillow image. Put it after the conversion to a tensor")
        if name == "RandomErasing":
            arguments["value"] = "random" if arguments["value"] is None else arguments["value"]
            if self.pointwise:
                self._convert()
        elif self.dtype or (self.pointwise and not name.endswith("Flip")):
            raise Obstacle(f"{name} works on floats. Put it before ToTensor or ToDtype")
        elif self.is_tensor:
            _check_alike_on_tensors(name, step)
        is_v2 = stock_class(step, "torchvision.transforms.v2") is not None
        if "Resize" in name:
            arguments["like"] = _resizing_library(self.is_tensor, is_v2)
        self.rounds_otherwise |= (
            self.is_tensor and name in _CLOSE_ON_TENSORS and arguments.get("like") != "torch"
        )
        if name == "RandomCrop" and arguments["padding"] and is_v2:
            # It keeps it as left, right, top and bottom.
            arguments["padding"] = [arguments["padding"][side] for side in (0, 2, 1, 3)]
        elif name == "RandomCrop" and arguments["padding"] and arguments["pad_if_needed"]:
            # It pads twice, and so may reflect its own padding.
            padding = {name: arguments[name] for name in ("fill", "padding_mode")}
            self.steps.append(Step(_operators.pad, {**padding, "padding": arguments.pop("padding")}))
        elif name == "Grayscale":
            self.may_be_grey = arguments["num_output_channels"] == 1
        self.steps.append(Step(operator, arguments))

    def finished(self) -> Step:
        if self.pointwise:
            self._convert()
        is_hwc = self.is_tensor and not self.dtype
        return Step(_policies.in_turn, {"steps": self.steps + [Step(_channels_first)] * is_hwc})


def to_tensor(transform: Any) -> Step:
    """The steps of a dataset's transform, which must end in a tensor and have torchvision's roundings."""
    translation = _Translation().add(transform)
    if not translation.is_tensor:
        raise Obstacle("the transform gives Pillow images. End it with ToTensor")
    if translation.rounds_otherwise:
        raise Obstacle("a step on tensors would round otherwise than torchvision's")
    if _keeps_tv_tensors():
        raise Obstacle('tv_tensors.set_return_type("TVTensor") asks for batches of its classes')
    return translation.finished()


def _keeps_tv_tensors() -> bool:
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    if tv_tensors is None:
        return False
    return isinstance(torch.stack([tv_tensors.Image(torch.zeros(1, 1, device="cpu"))]), tv_tensors.Image)


def translate(transform: Any) -> Callable[[Value], Value]:
    """A torchvision transform as a function of a traced image, for use inside a Forebay transform.

    The function takes a decoded image, or a file, which it decodes. It gives a CHW tensor if the
    transform does, else a uint8 HWC image. A step that Forebay lacks raises a GraphError.
    """
    steps = _Translation().add(transform).finished()

    def translated(x: Value) -> Value:
        id_of("a translated transform", x)
        result: Value = steps(decode_image(x) if x.dtype == "bytes" else x)
        return result

    return translated
