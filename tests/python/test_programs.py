"""Programs give Pillow's pixels, in any order of operations, and whatever else is in the batch."""

import json
import os
import random

import numpy as np
import pytest
import torch
from drawn_programs import OPERATIONS, any_size, point
from PIL import Image, ImageDraw
from support import MEAN, STD, encoded, jpeg, needs_pillow_13, opened, pixels
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as v1
from torchvision.transforms.v2 import functional as v2

import forebay as fb
from forebay._programs import run_program

SEED, EFFORT = os.environ.get("FOREBAY_SEED", "0"), float(os.environ.get("FOREBAY_EFFORT", "1"))


def run(files, programs, device, mode="RGB", then=lambda x: x):
    def transform(sample):
        return fb.ragged(then(run_program(fb.decode_image(sample["file"], mode), sample["program"])))

    inputs = {"file": "bytes", "program": "text"}
    with fb.Pipeline(transform, inputs, device=device, framework="numpy") as pipeline:
        return pipeline.run({"file": files, "program": list(map(json.dumps, programs))})


def any_file(rng, mode):
    """Noise, or a drawing whose flat areas and even slopes make interpolated levels land on whole numbers."""
    height, width = any_size(rng)
    if mode != "RGBA" and rng.random() < 0.3:
        return jpeg(height, width, rng.randrange(1000))
    image = Image.fromarray(pixels(height, width, rng.randrange(1000), channels=4))
    if rng.random() < 0.5:
        ramp = np.add.outer(np.arange(height) * 5, np.arange(width) * 10).astype(np.uint8)
        image = Image.fromarray(np.dstack([ramp, ~ramp, ramp // 20 * 20, ramp | 128]))
        ImageDraw.Draw(image).ellipse((0, 0, width // 2, height // 2), (255, 0, 100, rng.choice([0, 255])))
    return encoded(image, "PNG")


def drawn(rng, mode, count, operations, longest):
    """Files, their programs, and Pillow's results."""
    files, programs, results = [any_file(rng, mode) for _ in range(int(count * EFFORT))], [], []
    for file in files:
        program, image = [], opened(file, mode)
        for operation in rng.choices(operations, k=rng.randint(1, longest)):
            ops, image = operation(rng, image)
            program += ops
        programs.append(program)
        results.append(image)
    return files, programs, results


def assert_all_equal(ours, expected, programs):
    for result, wanted, program in zip(ours, expected, programs, strict=True):
        assert np.array_equal(result, np.atleast_3d(wanted)), f"{program!r:.2000}"


@needs_pillow_13
@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.__name__)
def test_each_operation_equals_pillow(device, operation):
    rng = random.Random(f"{SEED} {operation.__name__}")
    files, programs, expected = [], [], []
    for mode in "L", "RGB", "RGBA":
        # One batch has all three modes: the files are decoded as RGBA, and each program converts first.
        some_files, some_programs, results = drawn(rng, mode, 60, [operation], 1)
        files, expected = files + some_files, expected + results
        programs += [[{"convert": mode}, *program] for program in some_programs]
    assert_all_equal(run(files, programs, device, "RGBA"), expected, programs)


@needs_pillow_13
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_batch_of_differing_programs_equals_pillow(device, mode):
    files, programs, expected = drawn(random.Random(f"{SEED} {mode}"), mode, 200, OPERATIONS, 7)
    assert_all_equal(run(files, programs, device, mode), expected, programs)


@needs_pillow_13
def test_normalize_follows_any_program(device):
    """A lookup at the end is folded into normalize's own table."""
    files, programs, images = drawn(random.Random(SEED), "RGB", 150, OPERATIONS + [point] * 9, 4)
    programs = [[*program, {"convert": "RGB"}] for program in programs]
    expected = [v1.normalize(v1.to_tensor(image.convert("RGB")), MEAN, STD) for image in images]
    assert_all_equal(
        run(files, programs, device, then=lambda x: fb.normalize(x, MEAN, STD)), expected, programs
    )


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="elsewhere torchvision may resize uint8 by way of float32",
)
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_resizing_equals_torchvision_on_tensors(device, mode):
    rng, files, programs, expected = random.Random(f"{SEED} {mode}"), [], [], []
    for _ in range(int(100 * EFFORT)):
        name = rng.choice(["nearest", "nearest-exact", "bilinear", "bilinear", "bicubic", "bicubic"])
        file, size, like = any_file(rng, mode), any_size(rng), "torch"
        resized = v2.resize(v2.pil_to_tensor(opened(file, mode)), size, InterpolationMode(name))
        if name == "nearest-exact":
            name, like = "nearest", "torch_nearest_exact"
        files.append(file)
        programs.append([{"resize": {"size": size, "filter": name, "like": like}}])
        expected.append(resized.permute(1, 2, 0))
    assert_all_equal(run(files, programs, device, mode), expected, programs)


def test_the_order_of_the_passes_can_be_given():
    file, size = jpeg(90, 30), [20, 25]
    programs = [
        [{"resize": {"size": size, "filter": "bicubic", "rows_first": first}}] for first in (False, True)
    ]
    expected = [opened(file).resize(between).resize((25, 20)) for between in [(25, 90), (30, 20)]]
    assert not np.array_equal(*expected)
    assert_all_equal(run([file] * 2, programs, "cpu"), expected, programs)


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ("sharpen", "unknown variant `sharpen`"),
        ({"crop": {"corner": [0, 0], "size": [0, 4]}}, "which is empty"),
        ({"crop": {"corner": [2**40, 0], "size": [4, 4]}}, "too far"),
        ({"resize": {"size": [2**19, 2**19], "filter": "box"}}, "the limits are"),
        ({"resize": {"size": [4, 4], "filter": "box", "region": [0, 0, 99, 4]}}, "not within"),
        ({"resize": {"size": [4, 4], "filter": "box", "reducing_gap": 0.5}}, "at least 1"),
        ({"reduce": [0, 2]}, "the factors"),
        (
            {"warp": {"coefficients": [1, 0, 0, 0, 1, 0], "size": [4, 4], "filter": "box"}},
            "only for resizing",
        ),
        ({"convert": "P"}, "mode P"),
        ({"flatten": [0, 0, 0, 0]}, "no alpha"),
        ({"lookup": "00ff"}, "256 levels"),
        ({"kernel": {"weights": [1, 2], "scale": 1, "offset": 0}}, "9 or 25"),
        ({"gaussian_blur": [-1, 1]}, "radius"),
        ({"convolve_gaussian": {"taps": [99, 3], "sigma": [1, 1]}}, "too small"),
    ],
)
def test_a_bad_operation_is_named(op, cause):
    with pytest.raises(fb.SampleError, match=cause):
        run([jpeg(20, 30)], [[op]], "cpu")
