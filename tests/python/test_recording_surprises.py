"""Programs that could tell recording from the stock DataLoader, and the notes that explain eager samples."""

import collections
import gc
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from loader_support import Photos, Stream, assert_same, compare, only_recorded, png_that_fails_late, recipe
from PIL import Image, ImageFile
from support import encoded, jpeg, needs_unix, pixels
from torch.utils import data
from torchvision import transforms, tv_tensors
from torchvision.io import decode_image

from forebay.torch import DataLoader
from forebay.torch._recording.type_checks import search

pytestmark = pytest.mark.filterwarnings("ignore::forebay.torch.SlowPathWarning", "ignore:.*fork")


@pytest.fixture
def define():
    """Makes a function that ends with the test, as it would make the loaders of all others eager."""
    namespace = {"torch": torch, "Alias": torch.Tensor, "tv_tensors": tv_tensors, "Image": Image}

    def function_of(condition):
        source = f"def step(x):\n    return x * 2 - 1 if {condition} else x"
        exec(compile(source, "mine.py", "exec"), namespace)
        return namespace["step"]

    yield function_of
    namespace.clear()
    gc.collect()


@needs_unix
@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataset_that_compares_types_by_identity_gets_real_tensors(folder, define, workers):
    steps = transforms.Compose([recipe(), define("type(x) is torch.Tensor")])
    stats = compare(lambda: Photos(folder, steps), 21, epochs=1, num_workers=workers)
    assert "mine.py:2" in stats["bottleneck"] and "isinstance" in stats["bottleneck"]


def test_a_dataset_may_go_by_the_name_of_a_type(folder, define):
    steps = transforms.Compose([recipe(), define("type(x).__name__ == 'Tensor' and type(x) == Alias")])
    assert compare(lambda: Photos(folder, steps), 21, epochs=1)["samples"] == only_recorded(42)


def test_the_ways_to_compare_types(define):
    for condition in (
        "type(x) is not Alias",
        "torch.Tensor is type(x[0])",
        "x.__class__ is tv_tensors.Mask",
        "all(type(each) is torch.Tensor for each in x)",
    ):
        define(condition)
        assert search().line == 2, condition
    define("isinstance(x, torch.Tensor) and x is not None and type(x) is not Image.Image")
    assert search() is None


def test_a_comparison_is_found_after_the_collector_is_frozen(define, monkeypatch):
    monkeypatch.setitem(globals(), "step", define("type(x) is Alias"))
    gc.freeze()
    try:
        assert search().line == 2
    finally:
        gc.unfreeze()


class Slots:
    __slots__ = ("images",)

    def __init__(self, images):
        self.images = images

    def __iter__(self):
        return iter(self.images)


def as_objects(images):
    array = np.empty(len(images), object)
    for at, image in enumerate(images):
        array[at] = image
    return array


HOLDERS = {
    "zip": lambda images: zip(images, strict=True),
    "generator": lambda images: (image for image in images),
    "deque": collections.deque,
    "slots": Slots,
    "array": as_objects,
    "parameter": lambda images: [torch.nn.Parameter(image, False) for image in images],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_only_ordinary_tensors_reach_the_loop(folder, holder):
    dataset = data.Subset(
        Photos(folder, transforms.Compose([transforms.CenterCrop(9), transforms.ToTensor()])), range(4)
    )
    options = {"collate_fn": lambda samples: HOLDERS[holder]([sample["image"] for sample in samples])}
    ours = DataLoader(dataset, 4, device="cpu", **options)
    assert_same(list(next(iter(ours))), list(next(iter(data.DataLoader(dataset, 4, **options)))))
    assert ("Parameter" if holder == "parameter" else "container") in ours.stats()["bottleneck"]


class Decoding(Photos):
    def load(self, index):
        return transforms.ToPILImage()(decode_image(str(self.paths[index]), "RGB"))


@pytest.mark.parametrize("kind", [Photos, Decoding])
def test_damaged_progressive_files_and_other_formats_are_recorded(folder, device, kind):
    whole, picture = jpeg(45, 61, progressive=True), Image.fromarray(pixels(45, 61))
    files = [whole[:end] + b"\xff\xd9" for end in (whole.index(b"\xff\xda") + 40, len(whole) - 60)]
    files += [jpeg(45, 61, mode="CMYK"), encoded(picture, "WEBP"), encoded(picture.quantize(), "PNG")]
    for path, file in zip(Photos(folder).paths, files, strict=False):
        path.write_bytes(file)
    stats = compare(lambda: data.Subset(kind(folder), range(6)), 3, device=device, epochs=1)
    assert stats["samples"] == only_recorded(6)


class Counting(Photos):
    calls = 0

    def __getitem__(self, index):
        self.calls += 1
        try:
            return super().__getitem__(index), self.calls
        except OSError:
            return self[index + 1]


def test_an_iterable_dataset_skips_a_png_with_bad_data(folder):
    Photos(folder).paths[5].write_bytes(png_that_fails_late())
    Photos(folder).paths[6].write_bytes(encoded(Image.fromarray(pixels(45, 61)), "PNG"))
    assert compare(lambda: Stream(Counting(folder)), 21, epochs=1)["samples"] == only_recorded(42)


def test_the_statistics_name_decoding_in_the_dataset(folder):
    for path in Photos(folder).paths:
        path.write_bytes(encoded(Image.fromarray(pixels(20, 20)), "WEBP"))
    loader = DataLoader(Photos(folder), 21, device="cpu")
    list(loader)
    loader._recorder.statistics.seconds.update(fetching=9, replaying=1, training=1)
    assert "decoding of files" in loader.stats()["bottleneck"]


def test_truncated_files_load_where_pillow_is_told_to(folder, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    files = [jpeg(45, 61), jpeg(45, 61, progressive=True), encoded(Image.fromarray(pixels(45, 61)), "PNG")]
    cut = [file[:-missing] for file in files for missing in (1, 2, 200)]
    for path, file in zip(Photos(folder).paths, [*cut, png_that_fails_late()], strict=False):
        path.write_bytes(file)
    assert compare(lambda: Photos(folder), 21, epochs=1)["samples"] == only_recorded(42)


def test_the_note_for_preloaded_images(folder):
    class Preloaded(Photos):
        def __init__(self):
            super().__init__(folder, transforms.Compose([transforms.ColorJitter(hue=0.1), recipe()]))
            self.images = [Image.open(path).convert("RGB") for path in self.paths]

        def load(self, index):
            return self.images[index]

    bottleneck = compare(Preloaded, 21, epochs=1)["bottleneck"]
    assert "pixels already" in bottleneck and inspect.getfile(Photos) in bottleneck


def test_the_note_for_images_from_other_threads(folder):
    class Threaded(Photos):
        def __getitem__(self, index):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(super().__getitem__, index).result()

    assert "thread" in compare(lambda: Threaded(folder), 21, epochs=1)["bottleneck"]
