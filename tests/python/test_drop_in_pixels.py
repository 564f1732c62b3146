"""Files and recipes for which the drop-in's pixels could differ from the stock DataLoader's."""

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from support import on_images, pixels
from torch.utils import data
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import forebay as fb
from forebay.torch import DataLoader, translate

pytestmark = pytest.mark.filterwarnings("error::forebay.torch.SlowPathWarning")


def difference(dataset, device="cpu"):
    batches = []
    for loader in DataLoader(dataset, len(dataset), device=device), data.DataLoader(dataset, len(dataset)):
        torch.manual_seed(0)
        [(images, _)] = loader
        batches.append(images.cpu().int())
    return (batches[0] - batches[1]).abs().max()


def test_grey_of_16_bits_gives_pillows_pixels(tmp_path, device):
    (tmp_path / "scans").mkdir()
    for bits in 8, 12, 16:
        levels = np.random.default_rng(bits).integers(0, 2**bits, (9, 11), np.uint16)
        levels[0] %= 256
        image = Image.fromarray(levels)
        for extension in "png", "tiff", "pgm":
            image.save(tmp_path / "scans" / f"{bits}.{extension}")
        image.save(tmp_path / "scans" / f"{bits}-keyed.png", transparency=7)
        image.save(tmp_path / "scans" / f"{bits}-white-is-zero.tiff", tiffinfo={262: 0})
    (tmp_path / "scans" / "ranged.pgm").write_bytes(b"P5 11 9 4095\n" + np.arange(99, dtype=">u2").tobytes())
    assert difference(ImageFolder(tmp_path, v1.PILToTensor()), device) == 0


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(pixels(60, 70)).save(tmp_path / "photos" / "0.png")
    return tmp_path


def unlike(T):
    bilinear, bicubic = T.InterpolationMode.BILINEAR, T.InterpolationMode.BICUBIC
    return [
        [T.ColorJitter(hue=0.1)],
        [T.RandomRotation(30, bilinear)],
        [T.RandomAffine(30)],
        [T.RandomPerspective(p=1)],
        [T.RandAugment()],
        [T.TrivialAugmentWide()],
        [T.AutoAugment()],
        [T.Resize((20, 200), bicubic)],
        [T.Resize(40), T.RandomPosterize(2, 1)],
        [T.RandomApply([T.RandomRotation(30)], 1)],
    ]


@pytest.mark.parametrize("T", [v1, v2])
def test_steps_that_differ_on_tensors_run_as_before(photo, T):
    for steps in unlike(T):
        recipe = T.Compose([T.PILToTensor(), *steps])
        assert difference(ImageFolder(photo, recipe)) == 0
        with pytest.raises(fb.GraphError, match="on a tensor"):
            translate(recipe)
        translate(T.Compose([*steps, T.PILToTensor()]))


@pytest.mark.parametrize("T", [v1, v2])
def test_the_other_steps_on_tensors_are_exact_but_translate_within_rounding(photo, T):
    image = pixels(60, 70)
    for step in [
        T.Resize((20, 200)),
        T.RandomResizedCrop(33, (1, 1), (7 / 6, 7 / 6)),
        T.Pad((1, -2, 3, 4), padding_mode="symmetric"),
        T.RandomCrop((64, 74), 2, fill=7),
        T.Grayscale(3),
        T.RandomGrayscale(1),
        T.RandomInvert(1),
        T.GaussianBlur(5, 1.5),
    ]:
        recipe = T.Compose([T.PILToTensor(), step])
        assert difference(ImageFolder(photo, recipe)) <= isinstance(step, T.GaussianBlur), step
        [translated] = on_images(translate(recipe), [image], "cpu")
        assert np.abs(translated - recipe(Image.fromarray(image)).int().numpy()).max() <= 1, step


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs AVX2")
def test_the_usual_v2_recipe_is_translated_exactly(photo):
    steps = [v2.ToImage(), v2.Resize(41), v2.CenterCrop(32), v2.ToDtype(torch.float32, scale=True)]
    dataset = ImageFolder(photo, v2.Compose(steps))
    loader = DataLoader(dataset, device="cpu")
    [(images, _)] = loader
    assert torch.equal(images[0], dataset[0][0])
    assert loader.stats()["samples"]["translated"] == 1


def test_a_translated_resize_rounds_as_the_installed_pillow(monkeypatch):
    image, recipe = Image.fromarray(pixels(90, 30)), v1.Resize((20, 25))
    monkeypatch.setattr("PIL.__version__", "12.0.0")
    [translated] = on_images(translate(recipe), [np.array(image)], "cpu")
    assert np.array_equal(translated, recipe(v1.Resize((90, 25))(image)))
