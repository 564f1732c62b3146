"""Geometry and colour with fixed parameters, against torchvision on Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import needs_pillow_13, on_images, pixels
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional as v1
from torchvision.transforms.v2 import functional as v2

import forebay as fb

SIZES = [(37, 53), (64, 64), (90, 21), (12, 13)]
FILTERS = [Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC]
CORNERS, MOVED = [[0, 0], [52, 0], [52, 36], [0, 36]], [[3, 5], [47, 2], [50, 30], [6, 33]]

EXACT = [
    ("vertical_flip", {}),
    *[
        ("crop", {"top": top, "left": left, "height": 11, "width": 30})
        for top, left in [(2, 3), (-4, -20), (80, 0)]
    ],
    *[
        ("pad", {"padding": padding, "padding_mode": mode})
        for padding in (3, [1, 4], [1, 2, 3, 9], [-2, 3, 4, -1])
        for mode in ("constant", "edge", "reflect", "symmetric")
    ],
    ("pad", {"padding": 2, "fill": 77}),
    *[
        (f"adjust_{name}", {f"{name}_factor": factor})
        for name in ("brightness", "contrast", "saturation", "sharpness")
        for factor in (0, 0.37, 1, 1.9)
    ],
    *[("adjust_hue", {"hue_factor": factor}) for factor in (-0.5, -0.13, 0, 0.02, 0.5)],
    *[("posterize", {"bits": bits}) for bits in (1, 4, 8)],
    *[("solarize", {"threshold": threshold}) for threshold in (0, 127.5, 200)],
    ("invert", {}),
    ("autocontrast", {}),
    ("equalize", {}),
]


def warps(interpolation):
    cases = [
        *[
            ("rotate", {"angle": angle, "expand": expand})
            for angle in (0, 17.3, 90, -135, 180)
            for expand in (False, True)
        ],
        ("rotate", {"angle": 31, "center": [5, 9], "fill": 200}),
        ("affine", {"angle": 20, "translate": [3, -2], "scale": 1.3, "shear": [8, -5]}),
        ("affine", {"angle": 0, "translate": [-4, 1], "scale": 0.7, "shear": 0, "fill": 9, "center": [2, 2]}),
        # These land on the centres of rows, of columns, or of both.
        *[
            ("affine", {"angle": 0, "translate": [3, -2], "scale": 1, "shear": shear, "center": [0, 0]})
            for shear in ([14, 0], [0, -14], [0, 0])
        ],
        ("perspective", {"startpoints": CORNERS, "endpoints": MOVED, "fill": 40}),
    ]
    return [(name, {**arguments, "interpolation": interpolation}) for name, arguments in cases]


def images(channels):
    made = [pixels(*size, seed=at, channels=channels) for at, size in enumerate(SIZES)]
    return [*made, made[0] // 3 + 40, np.full_like(made[0], 131)]


def pillow(array):
    return Image.fromarray(array.squeeze(2) if array.shape[2] == 1 else array)


def differences(name, arguments, device, channels=3, theirs=None):
    given = images(channels)
    ours = on_images(lambda x: getattr(fb, name)(x, **arguments), given, device)
    theirs = theirs or getattr(v1, {"vertical_flip": "vflip"}.get(name, name))
    expected = [np.atleast_3d(theirs(pillow(image), **arguments)) for image in given]
    assert [image.shape for image in ours] == [image.shape for image in expected]
    return np.concatenate([abs(a.astype(int) - b).ravel() for a, b in zip(ours, expected, strict=True)])


@pytest.mark.parametrize("channels", [1, 3])
def test_integer_arithmetic_is_exact(device, channels):
    wrong = [case for case in EXACT if differences(*case, device, channels).any()]
    assert not wrong


def test_sharpness_of_images_that_are_mostly_edge(device):
    given = [pixels(height, width) for height in (1, 2, 3, 4) for width in (1, 2, 3, 4)]
    for image, ours in zip(
        given, on_images(lambda x: fb.adjust_sharpness(x, 1.9), given, device), strict=True
    ):
        np.testing.assert_array_equal(ours, v1.adjust_sharpness(pillow(image), 1.9))


def test_fills_and_greys_of_several_channels(device):
    assert not differences("pad", {"padding": 2, "fill": (1, 20, 255)}, device).any()
    assert not differences("rotate", {"angle": 31, "fill": (1, 20, 255)}, device).any()
    for count in 1, 3:
        assert not differences(
            "grayscale", {"num_output_channels": count}, device, theirs=v1.rgb_to_grayscale
        ).any()


def test_hue_on_a_lattice_of_all_colours(device):
    levels = np.r_[0:256:3, 1, 254].astype(np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(len(levels), -1, 3)
    [ours] = on_images(lambda x: fb.adjust_hue(x, 0.21), [cube], device)
    np.testing.assert_array_equal(ours, v1.adjust_hue(pillow(cube), 0.21))


@needs_pillow_13
@pytest.mark.parametrize("interpolation", [Mode.LANCZOS, Mode.BOX, Mode.HAMMING])
@pytest.mark.parametrize("size", [[20, 31], [100, 77]])
def test_the_filters_that_only_resize(device, interpolation, size):
    assert not differences("resize", {"size": size, "interpolation": interpolation}, device).any()


def test_resizing_like_other_libraries(device):
    def along_the_rows_first(image, size, like):
        return image.resize((size[1], image.height), Image.BILINEAR).resize(size[::-1], Image.BILINEAR)

    def on_a_tensor(image, size, like):
        return v2.resize(v2.pil_to_tensor(image), size).permute(1, 2, 0)

    for like, theirs in ("pillow12", along_the_rows_first), ("torch", on_a_tensor):
        if like == "pillow12" or torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
            assert not differences("resize", {"size": [9, 17], "like": like}, device, theirs=theirs).any()
            assert differences("resize", {"size": [9, 17], "like": "pillow"}, device, theirs=theirs).any()


@pytest.mark.parametrize("interpolation", FILTERS)
def test_warps(device, interpolation):
    for name, arguments in warps(interpolation):
        assert not differences(name, arguments, device).any(), (name, arguments)


@pytest.mark.parametrize("interpolation", FILTERS)
def test_warps_with_drawn_parameters(interpolation):
    draw = np.random.default_rng(0).uniform
    for _ in range(15):
        shared = {"angle": draw(-180, 180), "interpolation": interpolation}
        motion = {
            "translate": draw(-9, 9, 2).tolist(),
            "scale": draw(0.5, 2),
            "shear": draw(-20, 20, 2).tolist(),
        }
        moved = (CORNERS + draw(-6, 6, (4, 2))).round().tolist()
        for name, arguments in [
            ("rotate", {**shared, "expand": True}),
            ("affine", shared | motion),
            ("perspective", {"startpoints": CORNERS, "endpoints": moved, "interpolation": interpolation}),
        ]:
            assert not differences(name, arguments, "cpu").any(), (name, arguments)


@pytest.mark.parametrize("arguments", [{"kernel_size": [3, 3]}, {"kernel_size": [9, 5], "sigma": [2.0, 0.4]}])
def test_gaussian_blur(device, arguments):
    assert differences("gaussian_blur", arguments, device, theirs=v2.gaussian_blur).max() <= 1


def everything(x):
    results = [getattr(fb, name)(x, **arguments) for mode in FILTERS for name, arguments in warps(mode)[2::3]]
    return [
        *results,
        fb.gaussian_blur(x, (5, 7)),
        fb.gaussian_noise(x, 0.1, 0.2),
        fb.color_jitter(x, 0.4, 0.4, 0.4, 0.1),
        fb.rand_augment(x, 4, interpolation="bilinear"),
        fb.trivial_augment_wide(x, interpolation="bicubic", fill=(1, 2, 3)),
        fb.auto_augment(x),
        fb.random_perspective(x, p=0.8),
        fb.random_erasing(x, 0.9, value=(1, 2, 3)),
        fb.random_crop(x, 30, 2, True, padding_mode="reflect"),
    ]


def test_backends_agree_to_the_bit(gpu):
    def results(device):
        inputs = {"x": fb.Spec("uint8", 3, "HWC")}
        with fb.Pipeline(
            lambda s: list(map(fb.ragged, everything(s["x"]))), inputs, device=device, framework="numpy"
        ) as pipeline:
            return pipeline.run({"x": images(3) * 6})

    for at, (ours, expected) in enumerate(zip(results(gpu), results("cpu"), strict=True)):
        for a, b in zip(ours, expected, strict=True):
            np.testing.assert_array_equal(a, b, err_msg=f"output {at}")


def test_parameters_may_differ_between_samples(device):
    given, angles = images(3), np.linspace(-80, 80, 6, dtype=np.float32)
    inputs = {"x": fb.Spec("uint8", 3, "HWC"), "angle": fb.Spec("float32", 0)}
    with fb.Pipeline(
        lambda s: fb.ragged(fb.rotate(s["x"], s["angle"], expand=True)),
        inputs,
        device=device,
        framework="torch",
    ) as pipeline:
        ours = pipeline.run({"x": given, "angle": angles})
    for image, angle, result in zip(given, angles, ours, strict=True):
        assert torch.equal(
            result.cpu(), torch.tensor(np.array(v1.rotate(pillow(image), float(angle), expand=True)))
        )


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda x: fb.adjust_hue(x, 0.7), "hue_factor"),
        (lambda x: fb.pad(x, (1, 2, 3)), "1, 2 or 4"),
        (lambda x: fb.pad(x, 1, padding_mode="wrap"), "padding_mode"),
        (lambda x: fb.gaussian_blur(x, 4), "odd"),
        (lambda x: fb.rotate(x, 3, "lanczos"), "lanczos|interpolation"),
        (lambda x: fb.rand_augment(x, magnitude=31), "magnitude"),
        (lambda x: fb.random_erasing(x, value="random"), "after normalize"),
        (lambda x: fb.random_choice(x, [fb.invert], [1, 2]), "a weight"),
        (lambda x: fb.invert(fb.normalize(x, 0, 1)), "uint8"),
        (lambda x: fb.mixup((fb.normalize(x, 0, 1),)), "its label"),
    ],
)
def test_mistakes_are_named_when_the_graph_is_made(transform, cause):
    with pytest.raises(fb.GraphError, match=cause):
        fb.Pipeline(lambda s: transform(s["x"]), {"x": fb.Spec("uint8", 3, "HWC")}, device="cpu")


@pytest.mark.parametrize(("channels", "fill"), [(1, (255, 0, 0)), (4, (1, 2, 3)), (3, (1, 2))])
def test_a_fill_must_fit_the_channels(channels, fill):
    for transform in lambda x: fb.pad(x, 1, fill), lambda x: fb.random_perspective(x, p=0, fill=fill):
        with pytest.raises(fb.SampleError, match=f"the image has {channels} channel"):
            on_images(transform, images(channels), "cpu")


def test_two_channels_take_two_levels():
    [padded] = on_images(lambda x: fb.pad(x, 1, (1, 2)), images(2)[:1], "cpu")
    assert padded[0, 0].tolist() == [1, 2]


def test_too_many_channels_fail_whatever_is_drawn():
    with pytest.raises(fb.SampleError, match="5 channels"):
        on_images(lambda x: fb.random_perspective(x, p=0), images(5), "cpu")


def test_an_image_that_is_too_small_is_a_bad_sample(device):
    with pytest.raises(fb.SampleError, match="pad_if_needed"):
        on_images(lambda x: fb.random_crop(x, 30), images(3), device)
