"""timm's and torchvision's transforms on recording Pillow images."""

import io
import random

import numpy as np
import pytest
import torch
from PIL import Image
from recorded_images import EFFORT, check_replay
from support import encoded, jpeg, pixels
from timm.data import auto_augment
from torchvision import transforms
from torchvision.transforms import InterpolationMode, v2

from forebay.torch._recording.pillow import recipe_of
from forebay.torch._recording.state import recording

FILES = {
    "RGB": jpeg(45, 61),
    "L": jpeg(52, 37, mode="L"),
    "RGBA": encoded(Image.fromarray(pixels(33, 48, channels=4)), "PNG"),
    "P": encoded(Image.fromarray(pixels(40, 44)).quantize(21), "PNG"),
}

NEAREST, BILINEAR, BICUBIC = InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC

# Each class, its arguments, and the modes in which it is recorded.
TORCHVISION = [
    ("Resize", {"size": 24}, "RGB L RGBA P"),
    ("Resize", {"size": (9, 70), "interpolation": InterpolationMode.LANCZOS}, "RGB L RGBA P"),
    ("CenterCrop", {"size": (30, 50)}, "RGB L RGBA P"),
    ("RandomCrop", {"size": 47, "padding": 2, "pad_if_needed": True, "fill": 77}, "RGB L RGBA P"),
    ("RandomCrop", {"size": 32, "padding": 4, "padding_mode": "reflect"}, "RGB L RGBA"),
    ("Pad", {"padding": (1, 70, 3, 0), "padding_mode": "edge"}, "RGB L RGBA"),
    ("Pad", {"padding": (5, 9), "padding_mode": "symmetric"}, "RGB L RGBA"),
    ("RandomResizedCrop", {"size": 20, "interpolation": BICUBIC}, "RGB L RGBA P"),
    ("RandomHorizontalFlip", {}, "RGB L RGBA P"),
    ("RandomVerticalFlip", {}, "RGB L RGBA P"),
    ("TenCrop", {"size": 16}, "RGB L RGBA P"),
    ("RandomRotation", {"degrees": 180, "expand": True, "fill": 200}, "RGB L RGBA P"),
    ("RandomAffine", {"degrees": 30, "translate": (0.2, 0.2), "shear": 9}, "RGB L RGBA P"),
    ("RandomAffine", {"degrees": 9, "scale": (0.5, 2), "interpolation": BILINEAR, "fill": 9}, "RGB L RGBA P"),
    ("RandomPerspective", {"p": 1, "interpolation": BICUBIC}, "RGB L RGBA P"),
    ("ColorJitter", {"brightness": 0.8, "contrast": 0.8, "saturation": 0.8}, "RGB L RGBA"),
    ("ColorJitter", {"hue": 0.5}, "RGB L"),
    ("Grayscale", {}, "RGB L RGBA"),
    ("Grayscale", {"num_output_channels": 3}, "RGB L RGBA"),
    ("RandomGrayscale", {"p": 0.7}, "RGB L"),
    ("RandomInvert", {"p": 1}, "RGB L"),
    ("RandomPosterize", {"bits": 3, "p": 1}, "RGB L"),
    ("RandomSolarize", {"threshold": 99, "p": 1}, "RGB L"),
    ("RandomAutocontrast", {"p": 1}, "RGB L"),
    ("RandomEqualize", {"p": 1}, "RGB L"),
    ("RandomAdjustSharpness", {"sharpness_factor": 2.5, "p": 1}, "RGB L RGBA"),
    ("RandAugment", {"num_ops": 4, "interpolation": BILINEAR}, "RGB L"),
    ("TrivialAugmentWide", {}, "RGB L"),
    ("AutoAugment", {}, "RGB L"),
]


def views(transform, file, seed):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
    result = transform(Image.open(io.BytesIO(file)))
    return list(result) if isinstance(result, tuple) else [result]


def check_recorded(transform, modes, seeds):
    pairs = []
    for mode in modes.split():
        for seed in range(seeds * EFFORT):
            plain = views(transform, FILES[mode], seed)
            with recording() as notes:
                images = views(transform, FILES[mode], seed)
                pairs += zip(map(recipe_of, images), plain, strict=True)
            assert notes == [], (mode, seed)
            assert images == plain, (mode, seed)
    check_replay(pairs, "cpu")


@pytest.mark.parametrize("api", [transforms, v2], ids=["v1", "v2"])
@pytest.mark.parametrize(("name", "arguments", "modes"), TORCHVISION, ids=[case[0] for case in TORCHVISION])
def test_torchvision(api, name, arguments, modes):
    check_recorded(getattr(api, name)(**arguments), modes, 12 if "Augment" in name else 3)


@pytest.mark.parametrize("name", auto_augment.NAME_TO_OP)
def test_each_of_timms_operations(name):
    hparams = {"translate_const": 20, "img_mean": (124, 116, 104), "magnitude_std": float("inf")}
    check_recorded(auto_augment.AugmentOp(name, prob=1, magnitude=10, hparams=hparams), "RGB", 5)


@pytest.mark.parametrize("policy", ["rand-m9-mstd0.5-inc1", "rand-m9-n4-p1", "original-mstd0.5", "v0", "3a"])
def test_timms_policies(policy):
    make = auto_augment.rand_augment_transform if "rand" in policy else auto_augment.auto_augment_transform
    check_recorded(make(policy, {"translate_const": 20, "img_mean": (124, 116, 104)}), "RGB", 20)
