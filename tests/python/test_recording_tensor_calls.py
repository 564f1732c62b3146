"""Drawn sequences of tensor calls, known and unknown, give with recording what they give in plain torch."""

import copy
import operator
import os
import pickle
import random

import numpy as np
import pytest
import torch
import torchvision.transforms.functional as v1
import torchvision.transforms.v2.functional as v2
from recorded_tensors import assert_same, photo, replayed, seeded
from torch.nn import functional
from torchvision import tv_tensors
from torchvision.transforms import v2 as transforms

from forebay.torch._recording.export import export
from forebay.torch._recording.state import recording

EFFORT = int(os.environ.get("FOREBAY_EFFORT", 1))
DTYPES = [torch.float32] * 3 + [torch.float16, torch.bfloat16, torch.float64, torch.uint8, torch.int64]
FILTERS = ["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"]


def number(draw):
    return draw.choice(
        [0, 1, 2, 3, 255, True, 0.0, -0.0, 0.25, 0.3, 1 / 255, -1.5, np.float32(0.7), np.int64(5)]
    )


def constant(draw):
    shape = draw.choice([None, None, (), (1,), (3, 1, 1), (1, 1, 1), (1, 3, 1, 1), (4, 1, 1), (3,)])
    return number(draw) if shape is None else torch.rand(shape).add(0.5).to(draw.choice(DTYPES))


def span(draw, size):
    start = draw.randrange(size // 2 + 1)
    return draw.choice(
        [slice(None), slice(start, start + size // 2), slice(start, start + 2), slice(-start, None)]
    )


def window(draw, x):
    return ..., span(draw, x.shape[-2]), span(draw, x.shape[-1])


def size(draw):
    return [draw.randint(2, 30), draw.randint(2, 30)]


def erase(draw, x, _):
    where = window(draw, x)
    shape = x[where].shape
    x[where] = draw.choice([number(draw), torch.rand(shape) * 9, torch.rand(*shape[:-2], 1, 1) * 9])


def cut_mix(draw, x, y):
    where = window(draw, x)
    x[where] = y[where]


def mix_up(draw, x, y):
    weight = draw.random()
    mixed = x.float() * weight + y.float() * (1 - weight)
    return draw.choice([lambda: mixed, mixed.half, lambda: torch.round(mixed, out=mixed).byte()])()


def statistics(draw):
    count = draw.choice([1, 3, 3, 4])
    return [0.4, 0.5, 0.6, 0.7][:count], [0.2, 0.3, 0.25, 1][:count], draw.random() < 0.5


BINARY = ["add", "sub", "mul", "truediv", "iadd", "isub", "imul", "itruediv", "gt", "eq"]
KNOWN = [
    lambda draw, x, _: getattr(operator, draw.choice(BINARY))(x, constant(draw)),
    lambda draw, x, _: getattr(operator, draw.choice(BINARY))(constant(draw), x),
    lambda draw, x, _: getattr(x, draw.choice(["add_", "mul_", "div_", "sub_", "mul", "clamp_min"]))(
        number(draw)
    ),
    lambda draw, x, _: getattr(x, draw.choice(["neg", "abs_", "round", "round_", "floor", "bitwise_not"]))(),
    lambda draw, x, _: getattr(x, draw.choice(["clone", "contiguous", "detach", "float", "long", "cpu"]))(),
    lambda draw, x, _: x.clamp(min=1, max=draw.choice([100, 200.5])),
    lambda draw, x, _: x.to(draw.choice(DTYPES), copy=draw.random() < 0.3),
    lambda draw, x, _: x.contiguous(memory_format=torch.channels_last),
    lambda draw, x, _: draw.choice([v1, v2]).normalize(x, *statistics(draw)),
    lambda draw, x, _: v1.convert_image_dtype(x, draw.choice(DTYPES)),
    lambda draw, x, _: v2.to_dtype(x, draw.choice(DTYPES), scale=True),
    lambda draw, x, _: x[window(draw, x)],
    lambda draw, x, _: x[draw.choice([0, -1, None, slice(3), slice(1, None), slice(None, None, 2)])],
    lambda draw, x, _: draw.choice([x.unsqueeze, x.squeeze])(draw.choice([0, 0, 1])),
    lambda draw, x, _: x.reshape(-1, *x.shape[-3:]),
    lambda draw, x, _: draw.choice(list(x)),
    lambda draw, x, _: x.flip(draw.choice([-1, -2, [-1, -2], 0])),
    lambda draw, x, _: x.repeat(*[1] * (x.ndim - 3), 3, 1, 1),
    lambda draw, x, _: draw.choice([v1, v2]).pad(
        x, [draw.randrange(4) for _ in range(4)], draw.choice([0, 7])
    ),
    lambda draw, x, _: v2.pad(x, [draw.randrange(4), 1], padding_mode=draw.choice(["edge", "reflect"])),
    lambda draw, x, _: draw.choice([v1, v2]).center_crop(x, size(draw)),
    lambda draw, x, _: v2.resize(x, size(draw), v2.InterpolationMode(draw.choice(FILTERS))),
    lambda draw, x, _: functional.interpolate(x, size(draw), mode="bilinear", antialias=draw.random() < 0.8),
    lambda draw, x, _: draw.choice([tv_tensors.Image, tv_tensors.Mask])(x),
    lambda draw, x, _: draw.choice(
        [transforms.RandomInvert(1), transforms.ColorJitter(0.5), transforms.RGB()]
    )(x),
    lambda draw, x, _: draw.choice([v1, v2]).solarize(x, draw.choice([0.5, 128])),
    lambda draw, x, _: draw.choice([v1, v2]).adjust_brightness(x, 2 * draw.random()),
    lambda draw, x, _: x.as_subclass(torch.Tensor),
    lambda draw, x, _: torch.as_tensor(x, dtype=draw.choice(DTYPES)),
    lambda draw, x, _: v1.pil_to_tensor(v1.to_pil_image(x.byte()).rotate(90)),
    lambda draw, x, _: x.roll(draw.randint(-2, 2), 0),
    lambda draw, x, y: draw.choice([torch.stack, torch.cat])([x, y, x][: draw.randint(1, 3)]),
    lambda draw, x, _: torch.stack([x, torch.rand(x.shape).to(x.dtype), x.flip(-1)]),
    lambda draw, x, y: draw.choice([torch.stack, torch.cat])(
        [x, y, x][: draw.randint(1, 3)], draw.choice([1, -3])
    ),
    lambda draw, x, _: x[draw.choice([[2, 1, 0], [1, 2, 0], [0, 0, 0], [0], ([-1, 0], ...)])],
    lambda draw, x, _: x.expand(*x.shape[:-3], 3, -1, -1),
    lambda draw, x, y: x.copy_(y),
    lambda draw, x, y: draw.choice([operator.add, operator.iadd])(x, y),
    lambda draw, x, _: x.new_full((2, *x.shape[-3:]), 3),
    lambda draw, x, _: x.fill_(number(draw)),
    *[erase, cut_mix, mix_up] * 2,
]
UNKNOWN = [
    lambda draw, x, _: x.double().sum(),
    lambda draw, x, _: x.numpy().fill(1),
    lambda draw, x, _: torch.from_numpy(np.array(x)),
    lambda draw, x, _: torch.from_dlpack(torch.utils.dlpack.to_dlpack(x)).zero_(),
    lambda draw, x, _: pickle.loads(pickle.dumps(x)),
    lambda draw, x, _: draw.choice([copy.copy, copy.deepcopy])(x),
    lambda draw, x, _: torch.tensor(x, dtype=torch.float64),
    lambda draw, x, _: torch.Tensor.as_subclass(x, torch.Tensor),
    lambda draw, x, _: x.transpose(-1, -2),
    lambda draw, x, _: x.unsqueeze_(0),
    lambda draw, x, _: x.data,
    lambda draw, x, _: x.view(torch.uint8),
    lambda draw, x, _: x[..., torch.tensor([1, 0])],
    lambda draw, x, _: x.masked_fill_(x > 100, 2),
    lambda draw, x, _: x + torch.rand_like(x, dtype=torch.float32),
    lambda draw, x, _: torch.zeros(x.shape).copy_(x),
    lambda draw, x, _: torch.ones(4, 4).as_subclass(type(x)).mul(2),
    lambda draw, x, y: torch.maximum(x, y),
    lambda draw, x, y: torch.mul(x, 2, out=y),
    lambda draw, x, _: torch.tensor(list(repr(x).encode())),
]


def described(x):
    kinds = [isinstance(x, kind) for kind in (tv_tensors.Image, tv_tensors.Mask, torch.FloatTensor)]
    return type(x), kinds, x.shape, x.stride(), x.dtype, x.is_contiguous(), x.numel(), x.device


def program(seed, calls):
    """Gives all tensors that the calls made, and all that could be seen of them on the way."""
    draw = random.Random(seed)
    mode = draw.choice(["RGB"] * 4 + ["L", "RGBA", "P"])
    convert = draw.choice([v1.to_tensor, v1.pil_to_tensor, v2.to_image])
    tensors, seen = [convert(photo(at, mode, (18, 23))) for at in range(2)], []
    for _ in range(draw.randint(1, 8)):
        x = draw.choice([*tensors, *tensors[-1:] * len(tensors)])
        y = draw.choice([other for other in tensors if other.shape == x.shape])
        at = draw.randrange(len(calls))
        try:
            result = calls[at](draw, x, y)
        except Exception as error:
            seen.append((at, type(error)))
            continue
        if result is not None:
            seen.append((at, described(result), [result is other for other in tensors]))
            tensors += [result] * (result.ndim >= 2)
    return tensors, [*seen, *map(described, tensors)]


def compare(seed, calls, finish):
    """Tells whether everything was recorded."""
    (expected, expected_seen), draws = seeded(lambda: program(seed, calls), seed)
    with recording() as notes:
        (tensors, seen), own_draws = seeded(lambda: program(seed, calls), seed)
        is_recorded = not notes
        assert (seen, own_draws) == (expected_seen, draws), f"seed {seed}"
        tensors = finish(tensors)
    assert_same(tensors, expected, f"seed {seed}")
    return is_recorded


def read(tensors):
    for tensor in tensors:
        tensor.data_ptr()
    return [pickle.loads(pickle.dumps(tensor)) if tensor._use_count() > 1 else tensor for tensor in tensors]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
def test_tensors_that_become_real_equal_plain_ones():
    for seed in range(700 * EFFORT):
        compare(seed, KNOWN + UNKNOWN, read)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_replayed_tensors_equal_plain_ones(device):
    seeds = range((30 if device == "wgpu" else 400) * EFFORT)
    recorded = [compare(seed, KNOWN, lambda tensors: replayed(export(tensors), device)) for seed in seeds]
    assert sum(recorded) > len(recorded) / 4
