"""The image operators against torchvision on Pillow."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image
from support import MEAN, STD, jpeg, needs_pillow_13, on_images, opened, pixels, run
from torchvision import transforms
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

import forebay as fb

IMAGES = [pixels(*size) for size in [(1, 1), (2, 9), (31, 30), (64, 48), (37, 211), (300, 120), (100, 100)]]
FILTERS = [InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC]


def check(name, device, *arguments, images=IMAGES, **options):
    results = on_images(lambda x: getattr(fb, name)(x, *arguments, **options), images, device)
    for image, result in zip(images, results, strict=True):
        expected = getattr(F, name)(
            Image.fromarray(image.squeeze(2) if image.shape[2] == 1 else image), *arguments, **options
        )
        assert_array_equal(result, np.atleast_3d(expected))


@needs_pillow_13
@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("size", [1, 24, [100], (1, 1), (17, 100), (64, 5), (150, 333)], ids=str)
def test_resize(device, size, interpolation):
    check("resize", device, size, interpolation)
    check("resize", device, size, interpolation, images=[pixels(50, 40, channels=1)])


@needs_pillow_13
def test_resize_with_max_size(device):
    check("resize", device, 40, max_size=70)
    check("resize", device, None, max_size=70)


@pytest.mark.parametrize("size", [1, 28, 29, (33, 8), (70, 251)], ids=str)
def test_center_crop(device, size):
    check("center_crop", device, size)
    check("center_crop", device, output_size=size)


def test_horizontal_flip(device):
    check("horizontal_flip", device)


@needs_pillow_13
@pytest.mark.parametrize("interpolation", FILTERS)
def test_resized_crop_with_arguments_from_the_graph(device, interpolation):
    rng = np.random.default_rng(0)
    boxes = np.concatenate([rng.integers(-20, 70, (150, 2)), rng.integers(1, 130, (150, 4))], axis=1)
    files = [jpeg(90, 120, seed, subsampling=seed % 3) for seed in range(150)]
    names = ["top", "left", "height", "width"]

    def transform(sample):
        x = fb.decode_image(sample["image"])
        return fb.ragged(fb.resized_crop(x, *(sample[name] for name in names), sample["size"], interpolation))

    inputs = {"image": "bytes", "size": fb.Spec("int64", 1)} | {name: fb.Spec("int64", 0) for name in names}
    pipeline = fb.Pipeline(transform, inputs, device=device, framework="numpy")
    results = pipeline.run({"image": files, "size": boxes[:, 4:]} | dict(zip(names, boxes.T, strict=False)))
    for file, box, result in zip(files, boxes.tolist(), results, strict=True):
        assert_array_equal(result, F.resized_crop(opened(file), *box[:4], box[4:], interpolation))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_normalize(device, dtype, channels_last):
    images = np.stack([pixels(33, 47, seed) for seed in range(3)])
    assert len(np.unique(images)) == 256
    pipeline = fb.Pipeline(
        lambda sample: fb.normalize(sample["x"], MEAN, STD, dtype, channels_last),
        {"x": fb.Spec("uint8", 3)},
        device=device,
        framework="torch",
    )
    result = pipeline.run({"x": images})
    stock = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    assert result.dtype == dtype
    assert torch.equal(result.cpu(), torch.stack([stock(image) for image in images]).to(dtype))
    assert result.is_contiguous(
        memory_format=torch.channels_last if channels_last else torch.contiguous_format
    )


@needs_pillow_13
@pytest.mark.parametrize("interpolation", FILTERS[1:])
def test_the_validation_recipe_equals_torchvision_on_the_photos(device, corpus, interpolation):
    files = [path.read_bytes() for path in sorted((corpus / "photos").iterdir())]
    steps = [transforms.Resize(256, interpolation), transforms.CenterCrop(224), transforms.ToTensor()]
    stock = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])

    def recipe(x):
        return fb.normalize(fb.center_crop(fb.resize(fb.decode_image(x), 256, interpolation), 224), MEAN, STD)

    results = run(recipe, files, device)
    assert len(results) == 200
    for file, result in zip(files, results, strict=True):
        assert result.tobytes() == stock(opened(file)).numpy().tobytes()


def drawn_crops(height, width, count, **options):
    """Recovers each crop from the corners of an image that holds its own coordinates."""
    y, x = np.mgrid[:height, :width]
    image = np.stack([y, x], axis=2).astype(np.uint8)
    size = max(height, width)
    crops = on_images(
        lambda x: fb.random_resized_crop(x, size, interpolation="nearest", **options), [image] * count, "cpu"
    )
    return np.array([[*crop[0, 0], *(crop[-1, -1].astype(int) - crop[0, 0] + 1)] for crop in crops])


@pytest.mark.parametrize(
    ("height", "width", "options"),
    [(60, 80, {}), (70, 20, {"scale": (0.3, 0.9)}), (40, 40, {"scale": (0.05, 0.4), "ratio": (0.5, 3.0)})],
)
def test_random_crops_are_distributed_as_in_torchvision(height, width, options):
    count = 4000
    ours = drawn_crops(height, width, count, **options)
    torch.manual_seed(0)
    stock, image = v2.RandomResizedCrop(8, **options), torch.empty(3, height, width)
    theirs = np.array([list(stock.make_params([image]).values()) for _ in range(count)])
    for a, b in zip(
        [*ours.T, ours[:, 2] * ours[:, 3]], [*theirs.T, theirs[:, 2] * theirs[:, 3]], strict=True
    ):
        levels = np.union1d(a, b)
        distance = np.abs((a[:, None] <= levels).mean(0) - (b[:, None] <= levels).mean(0)).max()
        # The two-sample Kolmogorov-Smirnov test at a level of 0.001.
        assert distance < 1.95 * np.sqrt(2 / count)


@pytest.mark.parametrize("p", [0.0, 0.2, 0.5, 1.0])
def test_flips_happen_with_their_probability(p):
    image = np.array([[[0], [1]]], np.uint8)
    flips = [
        result[0, 0, 0]
        for result in on_images(lambda x: fb.random_horizontal_flip(x, p), [image] * 4000, "cpu")
    ]
    assert abs(np.mean(flips) - p) <= 4 * np.sqrt(p * (1 - p) / 4000)


def test_draws_follow_the_key_and_not_the_other_nodes():
    def flips(before, **options):
        def transform(x):
            before(x)
            return fb.random_horizontal_flip(x, **options)

        return np.stack(on_images(transform, [np.array([[[0], [1]]], np.uint8)] * 64, "cpu")).tobytes()

    alone = flips(lambda x: x)
    assert flips(lambda x: fb.random_resized_crop(x, 1)) == alone
    assert flips(fb.random_horizontal_flip) != alone
    assert flips(fb.random_horizontal_flip, key="k") == flips(lambda x: x, key="k") != alone
