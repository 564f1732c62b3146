"""From recording images to recording tensors and back, and torchvision's functions that record as a whole."""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

import torch
from PIL import Image

from .. import hooks
from ..pillow import image_of, recipe_of
from ..recipe import Core, Recipe, image_with
from ..state import is_recording
from . import tables
from .arithmetic import pointwise
from .calls import Call, Unrecordable, require
from .diversions import diverts
from .expressions import Decoded, TensorOp, run_tensor_ops
from .geometry import decoded
from .layouts import Layout, result_of
from .tables import Table
from .tensor import IS_SUPPORTED, PlainTensor, RecordingTensor, made_real, new_tensor, view_of

_V1 = "torchvision.transforms.functional"
_V1_TENSOR = "torchvision.transforms._functional_tensor"
_V2_MISC = "torchvision.transforms.v2.functional._misc"
_V2_COLOR = "torchvision.transforms.v2.functional._color"
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MOST_TAPS = 256
_NOT_FROM_LOADING = (Unrecordable, TypeError)
"""Pillow raises for a damaged file only once. A second attempt would get the pixels up to the damage."""

has_recorded = False
"""Whether this process has made a recording tensor."""


def _to_unit_range(pixels: Any, dtype: Any) -> Any:
    return pixels.contiguous().to(dtype).div(255)


@functools.lru_cache(maxsize=256)
def _converted(shape: tuple[int, int, int], dtype: Any) -> tuple[Table, Layout | None]:
    channels, _, width = shape
    table, layout = tables.identity(channels), Layout(shape, (1, width * channels, channels), torch.uint8)
    if dtype is torch.uint8:
        return table, layout
    call = Call.with_constants(_to_unit_range, dtype)
    return tables.followed_by(table, call), result_of(call, (layout,), shape)


def tensor_from(recipe: Recipe, dtype: Any = torch.uint8) -> Any:
    """What `pil_to_tensor` gives, or for a dtype of floats, `to_tensor`."""
    global has_recorded
    require(IS_SUPPORTED)
    has_recorded = True
    table, layout = _converted((recipe.channels, recipe.height, recipe.width), dtype)
    return new_tensor([Decoded(recipe, (), table)], layout)


@diverts(f"{_V1}.pil_to_tensor", refusals=_NOT_FROM_LOADING)
def _pil_to_tensor(original: Any, pic: Any) -> Any:
    recipe = recipe_of(pic) if is_recording() else None
    return recipe and tensor_from(recipe)


@diverts(f"{_V1}.to_tensor", refusals=_NOT_FROM_LOADING)
def _to_tensor(original: Any, pic: Any) -> Any:
    recipe = recipe_of(pic) if is_recording() else None
    return recipe and tensor_from(recipe, torch.get_default_dtype())


def _in_pillow(tensor_ops: tuple[TensorOp, ...], core: Core) -> Core:
    pixels = run_tensor_ops(tensor_ops, image_with(core))
    return Image.fromarray(pixels.permute(1, 2, 0).squeeze(2).numpy()).copy().im


@diverts(f"{_V1}.to_pil_image")
def _to_pil_image(original: Any, pic: Any, mode: Any = None) -> Any:
    if not (isinstance(pic, RecordingTensor) and is_recording()):
        return None
    (image,) = view_of(pic).images()
    image = decoded(image).as_levels()
    require(pic.ndim <= 3 and not image.has_indices and mode in (None, _MODES[image.channels]))
    return image_of(image.recipe.then(call=functools.partial(_in_pillow, image.tensor_ops)))


@diverts(f"{_V1_TENSOR}.normalize", f"{_V2_MISC}.normalize_image")
@diverts(f"{_V1_TENSOR}.solarize", f"{_V2_COLOR}.solarize_image", f"{_V1_TENSOR}.adjust_brightness")
def _as_one_table(original: Any, *args: Any, **kwargs: Any) -> Any:
    """These are pointwise. Call by call, `normalize` takes several times as long, and the others are real."""
    if not args or type(args[0]) is not PlainTensor:
        return None
    return pointwise(args[0], Call.of(original, args, kwargs, args[0]))


@diverts(f"{_V1_TENSOR}.gaussian_blur", f"{_V2_MISC}.gaussian_blur_image")
def _gaussian_blur(original: Any, tensor: Any, kernel_size: Any, sigma: Any = None) -> Any:
    """The one call that is not exact. Sums in float32 depend on their order, and may round 1 level apart."""
    if type(tensor) is not PlainTensor:
        return None
    view = view_of(tensor)
    images = [decoded(image).as_levels() for image in view.images()]
    taps_x, taps_y = map(operator.index, kernel_size)
    sigma_x, sigma_y = map(float, sigma)
    for taps, side in (taps_y, images[0].height), (taps_x, images[0].width):
        require(taps % 2 == 1 and 0 < taps < min(2 * side, _MOST_TAPS))
    require(
        all(0 < each < 1e6 for each in (sigma_x, sigma_y)) and not any(each.has_indices for each in images)
    )
    op = {"convolve_gaussian": {"taps": [taps_y, taps_x], "sigma": [sigma_y, sigma_x]}}
    tensor_op = functools.partial(original, kernel_size=[taps_x, taps_y], sigma=[sigma_x, sigma_y])
    layout = result_of(Call.with_constants(original, [3, 3], [1.0, 1.0]), (view.layout,), view.layout.shape)
    return new_tensor([image.then(op, tensor_op) for image in images], layout)


def _taking_tensors(original: Any) -> Any:
    """transformers converts a Pillow image with NumPy, but takes a tensor of the same pixels as well."""

    @functools.wraps(original)
    def process_image(self: Any, image: Any, *args: Any, **options: Any) -> Any:
        # It has ways of its own to make a transparent image RGB, which differ between images and tensors.
        modes = ("RGB", "L") if options.get("do_convert_rgb") else ("RGB",)
        if is_recording() and IS_SUPPORTED and not args and recipe_of(image):
            is_plain = image.mode in modes and "transparency" not in image.info and min(image.size) > 1
            if is_plain and (recipe := recipe_of(image.convert("RGB"))):
                first = sys.modules["transformers.image_utils"].ChannelDimension.FIRST
                image = tensor_from(recipe)
                options |= {"do_convert_rgb": False, "input_data_format": first}
        return original(self, image, *args, **options)

    return process_image


def _making_real(original: Any) -> Any:
    """`to_dlpack` takes a tensor's address without asking the tensor."""

    def to_dlpack(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        real = made_real(tensor, "to_dlpack") if isinstance(tensor, RecordingTensor) else tensor
        return original(real, *args, **kwargs)

    return to_dlpack


@hooks.installer
def _install() -> None:
    backend = getattr(sys.modules.get("transformers.image_processing_backends"), "TorchvisionBackend", None)
    if hasattr(backend, "process_image"):
        hooks.replace(backend, "process_image", _taking_tensors)
    for module in torch, torch.utils.dlpack:
        hooks.replace(module, "to_dlpack", _making_real)
