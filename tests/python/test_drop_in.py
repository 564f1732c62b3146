"""forebay.torch, against the stock DataLoader."""

import copy
import pickle
import warnings

import pytest
import torch
import torchvision.transforms as v1
from PIL import Image, ImageFile
from support import MEAN, STD, needs_pillow_13, needs_unix, on_images, pixels
from torch.utils import data
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import forebay as fb
from forebay.torch import DataLoader, SlowPathWarning, translate

pytestmark = [
    needs_pillow_13,
    pytest.mark.filterwarnings("error::forebay.torch.SlowPathWarning", "ignore:The transform `ToTensor"),
]


def validation(T=v1, size=24):
    return T.Compose([T.Resize(size + 6), T.CenterCrop(size), T.ToTensor(), T.Normalize(MEAN, STD)])


def training():
    return v1.Compose([v1.RandomResizedCrop(16), v1.RandAugment(), v1.ToTensor(), v1.RandomErasing()])


def assert_equal(ours, theirs, place="cpu"):
    ours, theirs = list(ours), list(theirs)
    assert len(ours) == len(theirs) > 0
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is type(b) and [type(x) for x in a] == [type(x) for x in b]
        assert {x.device.type for x in a} == {place} and all(x.is_contiguous() for x in a)
        torch.testing.assert_close([x.cpu() for x in a], b, rtol=0, atol=0)


def epoch(kind, dataset, seed=0, **options):
    torch.manual_seed(seed)
    return list(kind(dataset, **{"batch_size": 8, **options}))


def compare(dataset, device="cpu", place="cpu", is_translated=True, **options):
    torch.manual_seed(0)
    loader = DataLoader(dataset, device=device, **{"batch_size": 8, **options})
    ours = list(loader)
    assert bool(loader.stats()["samples"]["translated"]) == is_translated
    assert_equal(
        ours,
        epoch(data.DataLoader, dataset, **options),
        place,
    )


def certain(T):
    """Every class that can be made to leave nothing to chance."""
    return [
        T.Resize(30, T.InterpolationMode.BICUBIC, max_size=50),
        T.Pad((1, 2, 3, 4), (9, 8, 7)),
        T.RandomHorizontalFlip(1),
        T.RandomVerticalFlip(1),
        T.Resize((20, 22), T.InterpolationMode.NEAREST),
        T.RandomCrop((26, 26), (1, 2, 3, 4), padding_mode="reflect"),
        T.RandomRotation((20, 20), fill=5),
        T.RandomAffine((5, 5), None, (1.25, 1.25), (4, 4)),
        T.RandomPerspective(p=0),
        T.ColorJitter((0.75, 0.75)),
        T.RandomApply([T.RandomSolarize(100, 1), T.RandomAdjustSharpness(2, 1)], 1),
        T.RandomChoice([T.RandomInvert(1), T.RandomGrayscale(1)], [1, 0]),
        T.RandomAutocontrast(1),
        T.RandomEqualize(1),
        T.RandomPosterize(6, 1),
    ]


RECIPES = {
    "v1": validation(),
    "v2": validation(v2),
    "all of v1": v1.Compose([*certain(v1), v1.ToTensor(), v1.RandomHorizontalFlip(1)]),
    "all of v2": v2.Compose(
        [*certain(v2), v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    ),
    "uint8": v2.Compose(
        [v2.CenterCrop(50), v2.PILToTensor(), v2.ToDtype(torch.uint8, scale=True), v2.ToPureTensor()]
    ),
    "unscaled": v2.Compose([v2.RGB(), v2.CenterCrop(9), v2.ToImage(), v2.ToDtype(torch.float32)]),
    "half": v1.Compose(
        [v1.CenterCrop(9), v1.PILToTensor(), v1.ConvertImageDtype(torch.float16), v1.Normalize(MEAN, STD)]
    ),
    "grey": v1.Compose([v1.CenterCrop(9), v1.Grayscale(), v1.ToTensor(), v1.Normalize(0.5, 0.25)]),
    "late": v1.Compose(
        [v1.CenterCrop(9), v1.ToTensor(), v1.RandomErasing(0), torch.nn.Sequential(v1.Normalize(MEAN, STD))]
    ),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_batches_equal_the_stock_ones_to_the_bit(folder, device, place, recipe):
    compare(ImageFolder(folder, RECIPES[recipe]), device, place, shuffle=True)


def test_real_photos(corpus, tmp_path, device, place):
    (tmp_path / "photos").symlink_to(corpus / "photos")
    compare(ImageFolder(tmp_path, validation(size=224)), device, place, batch_size=64)


def test_steps_on_tensors_are_translated_only_if_they_are_exact(folder):
    def dataset(step):
        return ImageFolder(folder, v2.Compose([v2.ToImage(), v2.RandomApply([step], 1), v2.CenterCrop(24)]))

    if torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
        compare(dataset(v2.Resize(30)))
    with pytest.warns(SlowPathWarning):
        compare(dataset(v2.Grayscale(3)), is_translated=False)


def test_other_formats_and_orientations_mean_what_they_did(folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    for extension in "jpg", "png", "tiff", "webp", "bmp":
        Image.fromarray(pixels(40, 60)).save(folder / "class0" / f"turned.{extension}", exif=exif)
    compare(ImageFolder(folder, validation()))


@pytest.mark.parametrize(
    "options",
    [
        {"drop_last": True, "shuffle": True},
        {"sampler": [5, -1, 5, 0]},
        {"batch_size": 1, "batch_sampler": [[3], [1, 2, 41], torch.tensor([7, 8])]},
        {"sampler": data.WeightedRandomSampler([1.0] * 42, 20)},
    ],
)
def test_samplers(folder, options):
    compare(ImageFolder(folder, validation()), **options)


def test_a_distributed_sampler_alone_shards(folder, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    dataset = ImageFolder(folder, validation())
    compare(dataset)
    sampler = data.DistributedSampler(dataset, 4, 1)
    ours = DataLoader(
        dataset, 4, None, sampler, num_workers=2, pin_memory=True, persistent_workers=True, device="cpu"
    )
    assert (ours.dataset, ours.sampler, ours.batch_size, len(ours), len(iter(ours))) == (
        dataset,
        sampler,
        4,
        3,
        3,
    )
    for number in range(2):
        sampler.set_epoch(number)
        assert_equal(ours, data.DataLoader(dataset, 4, sampler=sampler))


def test_subsets_of_concatenations_with_different_transforms(folder):
    flipped = ImageFolder(folder, v1.Compose([v1.RandomHorizontalFlip(1), validation()]))
    flipped.samples[0] = flipped.samples[0][0], -7
    whole = data.ConcatDataset([ImageFolder(folder, validation()), data.Subset(flipped, [9, 0, 30]), flipped])
    compare(data.Subset(whole, torch.arange(87).flip(0)), shuffle=True)


def test_the_seed_and_the_generator_decide(folder):
    def images(seed, generator=None):
        generator = generator and torch.Generator().manual_seed(generator)
        return torch.cat(
            [x for x, _ in epoch(DataLoader, ImageFolder(folder, training()), seed, generator=generator)]
        )

    assert torch.equal(images(1), images(1)) and not torch.equal(images(1), images(2))
    assert torch.equal(images(1, 5), images(2, 5)) and not torch.equal(images(1, 5), images(1, 6))
    loader = DataLoader(ImageFolder(folder, training()), 42)
    assert not torch.equal(next(iter(loader))[0], next(iter(loader))[0])


def test_changes_between_epochs_count(folder):
    dataset = ImageFolder(folder, validation())
    ours, theirs = DataLoader(dataset, 8, device="cpu"), data.DataLoader(dataset, 8)
    for change in (
        lambda: None,
        lambda: setattr(dataset.transform.transforms[1], "size", (9, 9)),
        dataset.samples.reverse,
    ):
        change()
        assert_equal(ours, theirs)
    for twin in copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert_equal(twin, theirs)


def test_errors_come_at_their_batch(folder):
    dataset = ImageFolder(folder, validation())
    (folder / "class0" / "01.jpg").write_bytes(b"")
    batches = iter(DataLoader(dataset, sampler=[0, 1, 42, 41]))
    assert next(batches)[1].tolist() == [0]
    with pytest.raises(fb.SampleError, match=r"01\.jpg"):
        next(batches)
    with pytest.raises(IndexError, match="42"):
        next(batches)
    assert [labels.tolist() for _, labels in batches] == [[2]]


class Shifted(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index - 1)


class Doubling(v1.ToTensor):
    def __call__(self, image):
        return 2 * super().__call__(image)


class Preset(v1.CenterCrop):
    def __init__(self):
        super().__init__(7)


class Renamed(ImageFolder):
    def find_classes(self, directory):
        return ["class2", "class0"], {"class2": 0, "class0": 1}


def test_subclasses_that_only_configure_are_fast(folder):
    compare(Renamed(folder, v1.Compose([Preset(), v1.ToTensor()])))


def after_crop(*steps):
    return v1.Compose([v1.CenterCrop(9), *steps])


OBSTACLES = {
    "Lambda": lambda root: ImageFolder(root, after_crop(v1.ToTensor(), v1.Lambda(torch.neg))),
    "Doubling": lambda root: ImageFolder(root, after_crop(Doubling())),
    "Resize works on floats": lambda root: ImageFolder(root, after_crop(v1.ToTensor(), v1.Resize(5))),
    "antialias": lambda root: ImageFolder(root, after_crop(v2.ToImage(), v2.Resize(5, antialias=False))),
    "this filter": lambda root: ImageFolder(root, after_crop(v2.ToImage(), v2.Resize(5, 0))),
    "spreads": lambda root: ImageFolder(
        root, after_crop(v2.Grayscale(), v2.ToTensor(), v2.Normalize(MEAN, STD))
    ),
    "float64": lambda root: ImageFolder(root, after_crop(v2.ToImage(), v2.ToDtype(torch.float64))),
    "fill": lambda root: ImageFolder(root, after_crop(v2.Pad(1, {"others": 3}), v2.ToImage())),
    "Shifted": lambda root: Shifted(root, validation()),
    "target_transform": lambda root: ImageFolder(root, validation(), float),
    "own loader": lambda root: ImageFolder(
        root, validation(), loader=lambda path: Image.open(path).rotate(9)
    ),
    "TensorDataset": lambda root: data.TensorDataset(torch.arange(20), torch.ones(20)),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_anything_else_is_not_translated(folder, device, place, obstacle):
    dataset = OBSTACLES[obstacle](folder)
    loader = DataLoader(dataset, 8, device=device)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SlowPathWarning)
        assert_equal(loader, data.DataLoader(dataset, 8), place)
    samples = loader.stats()["samples"]
    assert (samples["translated"], sum(samples.values())) == (0, len(dataset))


def test_the_return_type_of_tv_tensors_is_honored(folder):
    dataset = ImageFolder(folder, v2.Compose([v2.ToImage(), v2.CenterCrop(9)]))
    with tv_tensors.set_return_type("TVTensor"), warnings.catch_warnings():
        warnings.simplefilter("ignore", SlowPathWarning)
        ours, stock = (next(iter(each))[0] for each in (DataLoader(dataset, 8), data.DataLoader(dataset, 8)))
    assert type(ours) is type(stock) is tv_tensors.Image
    assert torch.equal(ours.cpu(), stock)


def test_a_collate_fn_and_truncated_files_are_honored(folder, device, place, monkeypatch):
    dataset = ImageFolder(folder, validation())
    compare(dataset, device, place, is_translated=False, collate_fn=lambda batch: [batch[0][0]])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    truncated = folder / "class0" / "01.jpg"
    truncated.write_bytes(truncated.read_bytes()[:-300])
    compare(dataset, device, place, is_translated=False)


def test_exact_records_what_would_be_translated(folder, device, place):
    dataset = ImageFolder(folder, v1.Compose([v1.RandomResizedCrop(16), v1.RandAugment(), v1.ToTensor()]))
    translated, exact = (DataLoader(dataset, 8, device=device, exact=exact) for exact in (False, True))
    torch.manual_seed(0)
    assert_equal(list(exact), epoch(data.DataLoader, dataset), place)
    list(translated)
    assert translated.stats()["samples"] == {"translated": 42, "recorded": 0, "eager": 0}
    assert exact.stats()["samples"] == {"translated": 0, "recorded": 42, "eager": 0}


def test_translate(device):
    image = pixels(40, 50)
    [ours] = on_images(translate(validation()), [image], device)
    assert torch.equal(torch.tensor(ours), validation()(Image.fromarray(image)))
    with pytest.raises(fb.GraphError, match="ElasticTransform"):
        translate(v2.ElasticTransform())


@pytest.mark.parametrize("batch_size", [1, 4])
def test_what_only_pillow_reads_is_read_by_pillow(folder, device, place, batch_size):
    for name in "00.jpg", "02.jpg":
        Image.fromarray(pixels(40, 50)).save(folder / "class0" / name, "PCX")
    with pytest.warns(SlowPathWarning, match=r"00\.jpg") as caught:
        compare(
            ImageFolder(folder, validation()), device, place, batch_size=batch_size, sampler=[0, 20, 2, 0, 5]
        )
    assert len([each for each in caught if each.category is SlowPathWarning]) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
@needs_unix
def test_persistent_workers_keep_their_order(folder):
    def epochs(kind, **options):
        torch.manual_seed(0)
        loader = kind(
            ImageFolder(folder, validation()), 21, True, num_workers=1, persistent_workers=True, **options
        )
        return [batch for _ in range(3) for batch in loader]

    assert_equal(epochs(DataLoader, device="cpu"), epochs(data.DataLoader, multiprocessing_context="fork"))


def test_v1_pads_a_small_image_twice():
    image, crop = pixels(3, 4), v1.RandomCrop((6, 7), 1, True, padding_mode="reflect")
    theirs = {crop(Image.fromarray(image)).tobytes() for _ in range(200)}
    assert {result.tobytes() for result in on_images(translate(crop), [image] * 200, "cpu")} == theirs


def test_an_unknown_device_is_refused():
    with pytest.raises(fb.ArgumentError, match="device"):
        DataLoader([1], device="gpu")
