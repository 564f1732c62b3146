"""Random operators give the distributions that torchvision's do, and mixing gives its results."""

from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from support import on_images, pixels
from torchvision.transforms import AutoAugmentPolicy, v2

import forebay as fb
from forebay.torch import translate

COUNT = 1500
IMAGE = pixels(20, 28) // 4 + np.arange(28, dtype=np.uint8)[:, None] * np.array([6, 2, 4], np.uint8) + 20


def distance(a, b):
    """Kolmogorov and Smirnov's."""
    points = np.concatenate([a, b])
    return abs(
        np.searchsorted(np.sort(a), points, "right") / len(a)
        - np.searchsorted(np.sort(b), points, "right") / len(b)
    ).max()


# Equal distributions are further apart than this once in a million times.
LIMIT = np.sqrt(np.log(2e6) / COUNT)


def features(image):
    """Numbers that each of the parameters moves."""
    image = np.asarray(image, float)
    (height, width), grey = image.shape[:2], image.mean(2)
    y, x = np.mgrid[:height, :width]
    moments = [(grey * weight).mean() for weight in (x, y, x * y)]
    return [
        height,
        width,
        *image.mean((0, 1)),
        grey.std(),
        *moments,
        (grey == 0).mean(),
        abs(np.diff(grey)).mean(),
    ]


def both(transform, count=COUNT):
    torch.manual_seed(0)
    theirs = [np.asarray(transform(Image.fromarray(IMAGE))) for _ in range(count)]
    return on_images(translate(transform), [IMAGE] * count, "cpu"), theirs


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomCrop((12, 15), padding=(1, 2, 3, 6)),
        v2.RandomCrop((24, 33), pad_if_needed=True),
        v2.RandomVerticalFlip(0.3),
        v2.RandomRotation((-10, 50), expand=True),
        v2.RandomAffine(20, (0.3, 0.1), (0.6, 1.2), (-5, 20, 0, 10)),
        v2.RandomPerspective(0.6, 0.7, interpolation=v2.InterpolationMode.NEAREST),
        v2.ColorJitter(0.4, 0.7, (0.1, 0.5), 0.2),
        v2.RandomGrayscale(0.3),
        v2.RandomApply([v2.RandomInvert(0.5), v2.RandomPosterize(2, 0.5)], 0.7),
        v2.RandomChoice([v2.RandomInvert(1), v2.RandomEqualize(1), v2.RandomSolarize(90, 1)], [1, 2, 5]),
        v2.RandAugment(),
        v2.TrivialAugmentWide(),
        *map(v2.AutoAugment, AutoAugmentPolicy),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_results_are_distributed_as_torchvisions(transform):
    ours, theirs = (np.array([features(image) for image in images]).T for images in both(transform))
    assert max(map(distance, ours, theirs)) < LIMIT


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandAugment(1, 17),
        v2.TrivialAugmentWide(4),
        v2.AutoAugment(),
        v2.AutoAugment(AutoAugmentPolicy.SVHN),
        v2.AutoAugment(AutoAugmentPolicy.CIFAR10),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_policies_give_the_very_images_that_torchvisions_do(transform):
    ours, theirs = (Counter(image.tobytes() for image in images) for images in both(transform, 3000))
    for one, other in (ours, theirs), (theirs, ours):
        assert all(image in other for image, count in one.items() if count >= 20)


def test_the_sigma_of_a_blur():
    ours, theirs = (
        [round(features(image)[-1], 1) for image in images] for images in both(v2.GaussianBlur(7))
    )
    assert distance(ours, theirs) < LIMIT


def test_noise(device):
    grey = np.full((50, 50, 3), 120, np.uint8)
    first, second = on_images(lambda x: fb.gaussian_noise(x, 0.1, 0.3), [grey] * 2, device)
    torch.manual_seed(0)
    theirs = v2.GaussianNoise(0.1, 0.3)(torch.from_numpy(grey).permute(2, 0, 1)).numpy()
    assert distance(first.ravel(), theirs.ravel()) < np.sqrt(np.log(2e6) / grey.size)
    for a, b in (first, second), (first[1:], first[:-1]), (first[..., 0], first[..., 1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.1


@pytest.mark.parametrize("value", [0, (0.1, 0.2, 0.3), "random"])
def test_erasing(device, value):
    def described(image):
        changed = np.asarray(image) != 1
        rows, columns = changed.any((0, 2)), changed.any((0, 1))
        return [
            rows.sum(),
            columns.sum(),
            rows.argmax(),
            columns.argmax(),
            np.asarray(image)[2][changed[2]][:1].sum(),
        ]

    torch.manual_seed(0)
    white, erasing = np.full_like(IMAGE, 255), v2.RandomErasing(0.8, value=value)
    ours = on_images(
        lambda x: fb.random_erasing(fb.normalize(x, 0, 1), 0.8, value=value), [white] * COUNT, device
    )
    theirs = [erasing(torch.ones(3, 20, 28)) for _ in range(COUNT)]
    assert (
        max(map(distance, *(np.array(list(map(described, images))).T for images in (ours, theirs)))) < LIMIT
    )


def mixed(mix, device, count, batch_size, **options):
    images = np.stack([pixels(20, 28, seed) for seed in range(count)])

    def transform(sample):
        plain = fb.normalize(sample["image"], 0, 1)
        return plain, *mix((plain, sample["index"] % batch_size), 0.6, batch_size)

    with fb.Loader(
        fb.arrays(image=images), transform, batch_size=batch_size, device=device, framework="numpy", **options
    ) as loader:
        return list(loader)


def test_mixup_blends_images_and_labels_with_one_share(device):
    for plain, images, labels in mixed(fb.mixup, device, 12, 4):
        share = labels[0, 0]
        np.testing.assert_allclose(
            labels, share * np.eye(4) + (1 - share) * np.roll(np.eye(4), 1, 0), atol=1e-6
        )
        np.testing.assert_allclose(images, share * plain + (1 - share) * np.roll(plain, 1, 0), atol=1e-6)


def test_cutmix_gives_labels_the_share_of_the_area(device):
    for plain, images, labels in mixed(fb.cutmix, device, 24, 4):
        changed = (images != plain).any((0, 1))
        patch = np.outer(changed.any(1), changed.any(0))
        np.testing.assert_array_equal(images, np.where(patch, np.roll(plain, 1, 0), plain))
        np.testing.assert_allclose(
            labels, (1 - patch.mean()) * np.eye(4) + patch.mean() * np.roll(np.eye(4), 1, 0), atol=1e-6
        )


@pytest.mark.parametrize(("mix", "stock"), [(fb.mixup, v2.MixUp), (fb.cutmix, v2.CutMix)])
def test_the_share_that_is_mixed(mix, stock):
    torch.manual_seed(0)
    stock = stock(alpha=0.6, num_classes=2)
    theirs = [stock(torch.zeros(2, 3, 20, 28), torch.arange(2))[1][0, 0].item() for _ in range(COUNT)]
    ours = [labels[0, 0] for *_, labels in mixed(mix, "cpu", 2 * COUNT, 2)]
    assert distance(np.round(ours, 5), np.round(theirs, 5)) < LIMIT


@pytest.mark.filterwarnings("ignore:this batch has padding")
@pytest.mark.parametrize("mix", [fb.mixup, fb.cutmix])
def test_padding_is_never_mixed_in(device, mix):
    *_, (_, _, labels) = mixed(mix, device, 6, 4, last_batch="pad")
    np.testing.assert_allclose(labels[:2, :2].sum(1), 1, atol=1e-6)
    *_, (plain, images, _) = mixed(mix, device, 5, 4, last_batch="pad")
    np.testing.assert_allclose(images[0], plain[0], atol=1e-6)


def test_several_views_come_from_one_decode(device, folder):
    def transform(sample):
        image = fb.decode_image(sample["image"])
        return [fb.random_resized_crop(image, size) for size in (24, 24, 12)]

    with fb.Loader(
        fb.image_folder(folder), transform, batch_size=42, device=device, framework="numpy"
    ) as loader:
        [(first, second, small)] = loader
        assert sum(loader.stats()["decoded"].values()) == 42
    assert small.shape == (42, 12, 12, 3) and (first != second).any((1, 2, 3)).all()
