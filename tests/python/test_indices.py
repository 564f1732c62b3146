"""Masks that are decoded with mode P, against Pillow's own handling of that mode."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support import encoded, jpeg, run
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional as F

import forebay as fb

IDS = np.random.default_rng(0).choice([0, 30, 90, 200], (12, 15)).repeat(3, 0).repeat(3, 1).astype(np.uint8)
MASK = Image.fromarray(IDS).convert("P")
FILE = encoded(MASK, "PNG")
PHOTO = jpeg(*IDS.shape)


def on_mask(transform, device="cpu", count=1):
    return [
        mask[..., 0] for mask in run(lambda x: transform(fb.decode_image(x, "P")), [FILE] * count, device)
    ]


def with_photo(transform, device="cpu", count=1):
    """Gives the results for the photo and those for the mask."""

    def both(sample):
        nest = fb.decode_image(sample["photo"]), fb.decode_image(sample["mask"], "P")
        return list(map(fb.ragged, transform(nest)))

    inputs = {"photo": "bytes", "mask": "bytes"}
    with fb.Pipeline(both, inputs, device=device, framework="numpy") as pipeline:
        return pipeline.run({"photo": [PHOTO] * count, "mask": [FILE] * count})


@pytest.mark.parametrize("interpolation", [Mode.BILINEAR, Mode.BICUBIC])
def test_any_filter_gives_what_pillow_gives(device, interpolation):
    for name, arguments in [
        ("resize", {"size": [50, 23]}),
        ("resized_crop", {"top": -3, "left": 4, "height": 30, "width": 21, "size": [17, 40]}),
        ("rotate", {"angle": 23, "expand": True, "fill": 255}),
        ("affine", {"angle": 9, "translate": [2, -1], "scale": 1.3, "shear": [4, 0]}),
    ]:
        arguments["interpolation"] = interpolation
        [ours] = on_mask(lambda x: getattr(fb, name)(x, **arguments), device)  # noqa: B023
        assert_array_equal(ours, getattr(F, name)(MASK, **arguments), name)


def zeros_like(x):
    return fb.random.integers(0, 1, like=x).astype("uint8")


UNCHANGING = {
    "crop": lambda x: fb.crop(fb.pad(x, 2, padding_mode="edge"), 2, 2, *IDS.shape),
    "cond": lambda x: fb.cond(fb.random.coin_flip(0), zeros_like, lambda x: x, x),
    "blur": lambda x: fb.gaussian_blur(x, 5),
    "colour": lambda x: fb.gaussian_noise(fb.color_jitter(fb.equalize(x), 0.5, 0.5)),
    "arithmetic": lambda x: fb.where(x == 255, 0, x + 1) - 1,
    "views": lambda x: x[::-1, :, 0][::-1].unsqueeze(2),
    "python": lambda x: fb.python(np.copy, x),
    "move": lambda x: x.cpu(),
}


@pytest.mark.parametrize("name", UNCHANGING)
def test_indices_stay_indices(name):
    [ours] = on_mask(lambda x: fb.resize(UNCHANGING[name](x), [50, 23]))
    assert_array_equal(ours, MASK.resize((23, 50)))


def test_a_masked_photo_is_no_mask():
    def masked(nest):
        product = nest[0] * (nest[1] > 0)
        return product, fb.resize(product, [72, 90])

    [product], [resized] = with_photo(masked)
    assert_array_equal(resized, Image.fromarray(product).resize((90, 72), Image.BILINEAR))


def test_random_operators_make_no_new_ids(device):
    def augment(x):
        x = fb.random_perspective(fb.random_resized_crop(x, 40), p=1)
        return fb.rand_augment(fb.random_rotation(x, 40, "bicubic"), 4, interpolation="bilinear")

    assert set(np.unique(on_mask(augment, device, 8))) == set(np.unique(IDS))


def test_beside_an_image_indices_are_a_mask(device):
    def augment(nest):
        nest = fb.color_jitter(fb.random_erasing(nest, 1, value=7), 0.5, 0.5)
        nest = fb.rotate(nest, 20, "bilinear", fill=124 + fb.random.integers(0, 1))
        return fb.pad(nest, 2, fill={"image": 124, "masks": 255})

    [photo], [mask] = with_photo(augment, device)
    assert_array_equal(mask[..., 0], F.pad(F.rotate(MASK, 20), 2, fill=255))
    assert (photo[:3, :3] == 124).all()


def test_a_policy_moves_indices_with_their_image():
    def policy(nest):
        _, mask = nest
        moved = fb.trivial_augment_wide(nest, fill=124, key="policy")[1]
        return moved, fb.trivial_augment_wide(mask, key="policy")

    beside, alone = with_photo(policy, count=30)
    assert_array_equal(beside, alone)
    assert 0 < sum((mask[..., 0] != IDS).any() for mask in beside) < 30
    assert set(np.unique(beside)) == set(np.unique(IDS))


def test_a_stored_pipeline_knows_its_indices():
    pipeline = fb.Pipeline(lambda s: fb.resize(fb.decode_image(s["image"], "P"), [50, 23]), device="cpu")
    opened = fb.Pipeline.deserialize(pipeline.serialize(), device="cpu", framework="numpy")
    assert_array_equal(opened.run({"image": [FILE]})[0, ..., 0], MASK.resize((23, 50)))


@pytest.mark.parametrize("order", [1, -1])
def test_a_mask_must_have_the_size_of_its_photo(device, order):
    for operator in fb.horizontal_flip, lambda nest: fb.resize(nest, (8, 8)):
        with pytest.raises(
            fb.SampleError, match=r"masks have \[36, 45\] pixels, but their image has \[45, 36\]"
        ):
            with_photo(lambda nest, op=operator: op((fb.resize(nest[0], (45, 36)), nest[1])[::order]), device)
