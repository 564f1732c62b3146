"""The quicker versions of torchvision's and Pillow's functions, each against the function itself."""

import contextlib
import gc
import io
import random
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image, ImageEnhance
from recorded_images import EFFORT
from support import encoded, opened, pixels
from torchvision import transforms
from torchvision.transforms import InterpolationMode, functional, v2

import forebay.torch
from forebay.torch._recording import draws, hooks, originals, tensors  # noqa: F401 (It has hooks.)
from forebay.torch._recording.pillow import recipe_of
from forebay.torch._recording.state import recording

PICTURE = Image.fromarray(pixels(45, 61))
PHOTO = encoded(PICTURE, "JPEG", comment=b"a comment", dpi=(90, 90))


@pytest.fixture(autouse=True)
def without_hooks():
    hooks.remove()
    yield
    hooks.remove()


def outcome(run, context):
    """What `run` gives or raises, its warnings, and the state in which it leaves torch's generator."""
    torch.manual_seed(5)
    with warnings.catch_warnings(record=True) as caught, context:
        warnings.simplefilter("always")
        try:
            result = run()
        except Exception as error:
            result = repr(error)
    return result, [str(each.message) for each in caught], torch.get_rng_state().tolist()


def check(run):
    hooks.remove()
    expected = outcome(run, contextlib.nullcontext())
    assert outcome(run, recording()) == expected
    return expected[0]


def looks(image):
    return type(image), image.mode, image.size, image.info, image.tobytes(), image.readonly


def test_each_draw_stands_for_the_installed_function():
    found = {place: originals.checksum(originals.find(*place).__code__) for place in draws.VERSIONS}
    assert found == {place: checksum for place, (checksum, _) in draws.VERSIONS.items()}


def test_a_function_with_other_source_is_left_alone(monkeypatch):
    place = "torchvision.transforms.transforms", "RandomApply.forward"
    monkeypatch.setitem(draws.VERSIONS, place, (1, draws.VERSIONS[place][1]))
    monkeypatch.setattr(transforms.RandomGrayscale, "forward", lambda self, img: img)
    with recording():
        assert hasattr(transforms.ColorJitter.forward, "__wrapped__")
        assert not hasattr(transforms.RandomApply.forward, "__wrapped__")
        assert not hasattr(transforms.RandomGrayscale.forward, "__wrapped__")


@pytest.mark.parametrize("scale", [(0.08, 1.0), [0.9, 1], (2, 3), (1, 0.5), np.array([0.2, 0.7])], ids=str)
@pytest.mark.parametrize(
    "ratio", [(3 / 4, 4 / 3), [1, 2], (1.0, 1.0), (2.0, 0.5), (0, 1), tuple(np.array([0.7, 1.3]))], ids=str
)
def test_crop_windows(scale, ratio):
    sides = random.Random(0)
    images = [torch.empty(0, sides.randint(1, 900), sides.randint(1, 900)) for _ in range(60 * EFFORT)]
    check(lambda: [transforms.RandomResizedCrop.get_params(image, scale, ratio) for image in images])
    check(lambda: [v2.RandomResizedCrop(8, scale, ratio).make_params([image]) for image in images])


def choices(p):
    steps = [
        transforms.RandomHorizontalFlip(p),
        transforms.RandomGrayscale(p),
        transforms.RandomApply([transforms.RandomInvert(1)], p),
    ]
    return [[looks(step(opened(PHOTO))) for step in turn] for turn in (steps, steps[1:], steps[2:])]


@pytest.mark.parametrize("p", [0, 0.3, 0.8, 1, 1e300, np.float64(0.5), "often"])
def test_choices(p):
    check(lambda: choices(p))


@pytest.mark.parametrize("offset", [-1e-7, -1e-9, 0, 1e-9, 1e-7])
def test_a_probability_is_rounded_as_torch_rounds_it(offset):
    def run():
        found = []
        for step in transforms.RandomHorizontalFlip(), transforms.RandomGrayscale(), applied:
            step.p = torch.rand(1, generator=torch.manual_seed(0)).item() + offset
            torch.manual_seed(0)
            found.append(step(PICTURE) is PICTURE)
        return found

    applied = transforms.RandomApply([Image.Image.copy])
    assert len(check(run)) == 3


class JitterInOrder(transforms.ColorJitter):
    @staticmethod
    def get_params(*ranges):
        return range(4), *transforms.ColorJitter.get_params(*ranges)[1:]


@pytest.mark.parametrize("kind", [transforms.ColorJitter, JitterInOrder])
@pytest.mark.parametrize("strengths", [(0.4, 0.4, 0.2, 0.1), (0, 0.5, 0, (0, 0.2)), ()])
def test_color_jitter(kind, strengths):
    assert len(check(lambda: [looks(kind(*strengths)(opened(PHOTO))) for _ in range(10)])) == 10


def test_another_default_dtype_draws_other_numbers():
    torch.set_default_dtype(torch.float64)
    try:
        assert len(check(lambda: choices(0.5))) == 3
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript_compiles_the_originals():
    steps = torch.nn.Sequential(
        transforms.RandomResizedCrop([9, 9]),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply(torch.nn.ModuleList([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)]), 0.9),
        transforms.RandomGrayscale(),
    )
    tensor = functional.pil_to_tensor(PICTURE)
    expected = outcome(lambda: steps(tensor).tolist(), contextlib.nullcontext())
    with recording():
        scripted = torch.jit.script(steps)
    assert outcome(lambda: scripted(tensor).tolist(), recording()) == expected


BICUBIC = InterpolationMode.BICUBIC
CALLS = [
    ("resized_crop", 3, 4, 20, 30, (11, 17), BICUBIC),
    ("resized_crop", -3, 50, 20, 30, [20, 30], InterpolationMode.NEAREST),
    ("resized_crop", 0, 0, 45, 61, (45, 61), BICUBIC),
    ("resized_crop", 0, 0, 404, 4, (9, 9), BICUBIC),
    ("resized_crop", 3, 4, 20, 30, [11], BICUBIC),
    ("resized_crop", 3, 4, 20, 30, (11, 17), 2),
    ("resized_crop", 3, 4, 20, 30, (11, 17), BICUBIC, False),
    ("resized_crop", 3.5, 4, 20, 30, (11, 17), BICUBIC),
    ("resized_crop", 3, 4, 0, 30, (11, 17), BICUBIC),
    ("resized_crop", 3, 4, -2, 30, (11, 17), BICUBIC),
    ("resized_crop", 3, 4, 20, 30, (0, 17), BICUBIC),
    ("resized_crop", 3, 4, 20, 30, (11, 17), "bicubic"),
    ("hflip",),
    *((f"adjust_{what}", 1.3) for what in ("brightness", "contrast", "saturation")),
    ("adjust_contrast", "much"),
]


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P"])
def test_torchvisions_functions(mode):
    for name, *arguments in CALLS:
        check(lambda: looks(getattr(functional, name)(opened(PHOTO).convert(mode), *arguments)))  # noqa: B023


def test_a_resized_crop_keeps_the_limit_on_pixels(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 3000)
    error = check(lambda: functional.resized_crop(opened(PHOTO), 0, 0, 90, 90, (9, 9), BICUBIC))
    assert "DecompressionBombError" in error


@pytest.mark.parametrize(
    ("owner", "name"), [(Image.Image, "resize"), (functional, "crop"), (ImageEnhance.Contrast, "enhance")]
)
def test_a_function_that_the_program_has_replaced_is_called(owner, name, monkeypatch):
    def run():
        cropped = functional.resized_crop(opened(PHOTO), 3, 4, 20, 30, (11, 17), BICUBIC)
        return looks(functional.adjust_contrast(cropped, 1.3))

    usual, original = check(run), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: original(*args, **kwargs).rotate(180))
    assert check(run) != usual


@pytest.mark.parametrize("entry", [7, True, np.uint8(9), 300, -4, 2.5, 300.5, 2**40, None])
def test_lookup_tables(entry):
    for rest in [], [1000]:
        table = [*rest, entry, *range(255, -1, -1), *range(256), *range(256)][:768]
        check(lambda: looks(opened(PHOTO).point(table)))  # noqa: B023


@pytest.mark.parametrize("convert", [functional.to_tensor, functional.pil_to_tensor, functional.hflip])
def test_a_damaged_file_raises_in_the_function_that_loads_it(convert):
    # The scan asks for Huffman tables that the file lacks.
    damaged = PHOTO.replace(b"\xff\xda\x00\x0c\x03\x01\x00", b"\xff\xda\x00\x0c\x03\x01\x33")
    assert "OSError" in check(lambda: convert(Image.open(io.BytesIO(damaged))).size)


def test_a_file_is_read_whole_from_any_position(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(PHOTO)
    with recording(), (tmp_path / "photo.jpg").open("rb") as file:
        image = Image.open(file)
        file.seek(9)
        assert recipe_of(image).source.file == PHOTO
    assert_array_equal(image, opened(PHOTO))


class WhatIsCollected:
    """Tells whether the collector sees an object from before the worker, and one from an earlier epoch."""

    def __init__(self):
        self.inherited, self.own = [], None

    def __len__(self):
        return 1

    def __getitem__(self, index):
        self.own = self.own or [index]
        seen = set(map(id, gc.get_objects()))
        return id(self.inherited) in seen, id(self.own) in seen


@pytest.mark.filterwarnings("ignore::forebay.torch.SlowPathWarning", "ignore:.*fork")
def test_a_worker_collects_only_its_own_objects():
    dataset = WhatIsCollected()
    loader = forebay.torch.DataLoader(
        dataset, None, num_workers=1, persistent_workers=True, multiprocessing_context="fork", device="cpu"
    )
    assert [*loader, *loader] == [[False, True]] * 2
    assert dataset[0] == (True, True)
