"""Images that are decoded with mode RGBA, against torchvision on Pillow."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support import encoded, needs_pillow_13, on_images, pixels, run
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional as F

import forebay as fb


def cutout(height, width):
    """Transparent, translucent and opaque parts, all with colour."""
    array = pixels(height, width, channels=4)
    array[:, : width // 3, 3], array[: height // 3, :, 3] = 0, 255
    return Image.fromarray(array)


IMAGES = [cutout(37, 53), cutout(40, 40), cutout(90, 21)]
FILES = [encoded(image, "PNG") for image in IMAGES]


def results(name, arguments, device):
    """Each image's result, with torchvision's."""
    ours = run(lambda x: getattr(fb, name)(fb.decode_image(x, "RGBA"), **arguments), FILES, device)
    return zip(ours, [np.array(getattr(F, name)(image, **arguments)) for image in IMAGES], strict=True)


@needs_pillow_13
@pytest.mark.parametrize("interpolation", [Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC, Mode.LANCZOS, Mode.BOX])
def test_resizing_equals_pillow(device, interpolation):
    # Both axes, only one of them, and neither.
    cases = [("resize", {"size": size}) for size in ([20, 64], [40, 40], [37, 30], [11, 21])]
    cases.append(("resized_crop", {"top": -4, "left": 5, "height": 30, "width": 25, "size": [41, 12]}))
    for name, arguments in cases:
        for ours, theirs in results(name, {**arguments, "interpolation": interpolation}, device):
            assert_array_equal(ours, theirs, str(arguments))


@needs_pillow_13
def test_a_fused_recipe_equals_pillow(device):
    def recipe(x):
        x = fb.horizontal_flip(fb.center_crop(fb.resize(fb.decode_image(x, "RGBA"), 24), (20, 30)))
        return fb.normalize(x, 0, 1)

    for ours, image in zip(run(recipe, FILES, device), IMAGES, strict=True):
        assert_array_equal(ours, F.to_tensor(F.hflip(F.center_crop(F.resize(image, 24), (20, 30)))))


@pytest.mark.parametrize("interpolation", [Mode.BILINEAR, Mode.BICUBIC])
def test_warps_equal_pillow(device, interpolation):
    corners = {
        "startpoints": [[0, 0], [52, 0], [52, 36], [0, 36]],
        "endpoints": [[3, 5], [47, 2], [50, 30], [6, 33]],
    }
    for name, arguments in [
        ("rotate", {"angle": 17.3, "expand": True}),
        ("affine", {"angle": 20, "translate": [3, -2], "scale": 1.3, "shear": [8, -5], "fill": 200}),
        ("perspective", corners),
    ]:
        for ours, theirs in results(name, {**arguments, "interpolation": interpolation}, device):
            assert_array_equal(ours, theirs, name)


def test_right_angles_lose_nothing(device):
    for angle, expand in (0, False), (180, False), (90, True), (-90, False):
        arguments = {"angle": angle, "expand": expand, "interpolation": Mode.BILINEAR}
        for ours, theirs in results("rotate", arguments, device):
            assert_array_equal(ours, theirs, str(arguments))


def test_a_policy_shows_no_hidden_colour(device):
    array = np.zeros((32, 32, 4), np.uint8)
    array[:, :, 1], array[8:24, 8:24] = 255, (200, 0, 0, 255)
    file = encoded(Image.fromarray(array), "PNG")

    def policy(x, filter):
        return fb.trivial_augment_wide(fb.decode_image(x, "RGBA"), interpolation=filter)

    ours = np.array(run(lambda x: policy(x, "bilinear"), [file] * 30, device))
    is_edge = (ours[..., 3] > 0) & (ours[..., 3] < 255)
    assert is_edge.any() and not ours[is_edge][:, 1].any()


def test_colour_operators_equal_pillow_and_keep_alpha(device):
    for name in "brightness", "contrast", "saturation", "sharpness", "hue":
        found = results(f"adjust_{name}", {f"{name}_factor": 0.3}, device)
        for (ours, theirs), image in zip(found, IMAGES, strict=True):
            assert_array_equal(ours[..., :3], theirs[..., :3], name)
            assert_array_equal(ours[..., 3], image.getchannel("A"), name)


@needs_pillow_13
def test_four_channels_of_ones_own_are_not_taken_for_rgba(device):
    [ours] = on_images(lambda x: fb.resize(x, (20, 64)), [np.array(IMAGES[0])], device)
    assert_array_equal(ours, np.dstack([band.resize((64, 20), Image.BILINEAR) for band in IMAGES[0].split()]))
