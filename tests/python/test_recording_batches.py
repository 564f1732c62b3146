"""The ways in which libraries make tensors and batches are recorded, and replayed to the bit."""

import collections
import dataclasses
import functools
import io

import numpy as np
import pytest
import timm.data
import torch
import torchvision.io
import torchvision.transforms as v1
from PIL import Image
from recorded_tensors import assert_same, check, file_of, photo, replayed, replayer, seeded
from support import MEAN, STD, encoded, jpeg, pixels
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import default_collate_fn_map
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2
from transformers import CLIPImageProcessor, DetrImageProcessor, ViTImageProcessor

from forebay import ArgumentError
from forebay.torch._placement import place
from forebay.torch._recording import hooks
from forebay.torch._recording.export import export
from forebay.torch._recording.recipe import Recipe, Source
from forebay.torch._recording.replay import Replayer, UnreadableFiles
from forebay.torch._recording.state import recording
from forebay.torch._recording.tensors import collating
from forebay.torch._recording.tensors.conversion import tensor_from

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TRAINING = v1.Compose(
    [v1.RandomResizedCrop(24), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
)
AS_BYTES = v1.Compose([v1.RandomResizedCrop(24), v1.PILToTensor()])
FLOATS = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
RECIPES = {
    "v1": TRAINING,
    "v1 erasing": v1.Compose([TRAINING, v1.RandomErasing(0.7), v1.RandomErasing(0.7, value="random")]),
    "weights": torchvision.models.ResNet18_Weights.DEFAULT.transforms(crop_size=24, resize_size=28),
    "v2 on images": v2.Compose(
        [v2.RandomResizedCrop(24), v2.ToImage(), *FLOATS, v2.RandomErasing(value="random")]
    ),
    "v2 on tensors": v2.Compose(
        [v2.ToImage(), v2.RandomResizedCrop(30), v2.RandomCrop(24, 4), v2.RandomHorizontalFlip(), *FLOATS]
    ),
    "a table for each sample": v2.Compose([AS_BYTES, FLOATS[0], v2.ColorJitter(brightness=0.5), FLOATS[1]]),
    "bytes": AS_BYTES,
    "colors on tensors": v2.Compose(
        [
            v2.ToImage(),
            v2.RandomZoomOut([9, 99, 199], (1, 2)),
            v2.RandomSolarize(99),
            v2.Resize((24, 24)),
            *FLOATS,
        ]
    ),
    "timm": timm.data.create_transform(24, is_training=True, re_prob=0.6, re_mode="pixel", re_count=2),
}


def samples(transform, count=8):
    return [(transform(photo(at)), at) for at in range(count)]


def collated(collate, batch):
    with collating():
        return collate(batch)


@pytest.mark.parametrize("name", RECIPES)
def test_recipes(name, device):
    exported, (images, labels) = check(lambda: default_collate(samples(RECIPES[name])), device)
    assert (len(exported.sources), len(exported.runs)) == (8, 1)
    assert (str(images.device), labels.is_cpu) == (place(device).arrives_on, True)


def test_the_usual_batch_is_the_engines_own_output():
    exported, _ = check(lambda: default_collate(samples(TRAINING)))
    assert not exported.bulk_size and not exported.batch[0].step.needs_copy


@pytest.mark.parametrize("transform", [TRAINING, AS_BYTES])
@pytest.mark.parametrize("collate", [default_collate, timm.data.loader.fast_collate])
def test_eager_samples_join_the_batch(transform, collate, device):
    def make():
        batch = samples(transform)
        for at in 0, 3, 4:
            batch[at][0].sum()
        return collated(collate, batch) if transform is AS_BYTES else default_collate(batch)

    assert len(check(make, device, eager=3)[0].sources) == 5


@pytest.mark.parametrize("mode", ["batch", "elem", "pair", "half"])
@pytest.mark.parametrize("alphas", [(0.8, 0), (0, 4)], ids=["mixup", "cutmix"])
def test_timms_mixup(mode, alphas, device):
    mixup = timm.data.FastCollateMixup(*alphas, prob=0.8, mode=mode, num_classes=8)
    for seed in range(2):
        assert len(check(lambda: collated(mixup, samples(AS_BYTES)), device, seed=seed)[0].sources) > 4


@pytest.mark.parametrize(
    "mix", [v2.MixUp(num_classes=8), v2.CutMix(alpha=4.0, num_classes=8)], ids=["mixup", "cutmix"]
)
@pytest.mark.parametrize("name", ["v1", "v1 erasing"])
def test_torchvisions_mixup(mix, name, device):
    exported, _ = check(lambda: mix(*default_collate(samples(RECIPES[name]))), device)
    assert sum(len(run.files) for run in exported.runs) == 8 * np.int64().nbytes


def test_views_of_one_image_are_decoded_once(device):
    small = v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor(), v1.Normalize(0.5, 0.5)])

    def views_of(image):
        return {"global": [TRAINING(image) for _ in range(2)], "local": [small(image) for _ in range(3)]}

    def as_dinov2():
        batch = samples(views_of)
        return {
            name: torch.stack([views[name][at] for at in range(count) for views, _ in batch]).to(torch.half)
            for name, count in [("global", 2), ("local", 3)]
        }

    def as_dino():
        return default_collate(samples(lambda image: [*map(TRAINING, [image] * 2), *map(small, [image] * 3)]))

    for make in as_dinov2, as_dino:
        (run,) = check(make, device)[0].runs
        assert (len(run.formats), len(run.files)) == (5, 8 * np.int64().nbytes)


def test_masks_and_boxes_in_lists_of_differing_shapes(device):
    transform = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResize(20, 40),
            v2.Pad(3, fill={tv_tensors.Mask: 255, "others": 0}),
            v2.RandomHorizontalFlip(),
            v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}, True),
        ]
    )

    def sample(at):
        image = photo(at)
        boxes = tv_tensors.BoundingBoxes([[1, 2, 20, 30]], format="XYXY", canvas_size=image.size[::-1])
        return transform(
            image,
            {"mask": tv_tensors.Mask(photo(at, "P"), dtype=torch.int64 if at % 2 else None), "boxes": boxes},
        )

    exported, _ = check(lambda: tuple(zip(*map(sample, range(5)), strict=True)), device)
    assert len(exported.sources) == 10


def test_padding_to_the_largest_image(device):
    def as_detr(images):
        batch = torch.zeros(len(images), 3, 60, 60)
        for image, padded in zip(images, batch, strict=True):
            padded[: image.shape[0], : image.shape[1], : image.shape[2]].copy_(image)
        return batch, torch.zeros(len(images), 1, 60, 60)

    _, (_, unused) = check(
        lambda: collated(as_detr, [v1.functional.to_tensor(photo(at)) for at in range(4)]), device
    )
    assert unused.is_cpu


@pytest.mark.parametrize(
    "processor",
    [
        ViTImageProcessor(size={"height": 24, "width": 24}),
        CLIPImageProcessor(size={"shortest_edge": 28}, crop_size=24),
        DetrImageProcessor(size={"shortest_edge": 28, "longest_edge": 40}),
    ],
    ids=["vit", "clip", "detr"],
)
@pytest.mark.parametrize("disable_grouping", [True, False])
def test_transformers_processors(processor, disable_grouping, device):
    def make():
        images = [photo(at % 5, "RGB" if at else "L") for at in range(8)]
        features = processor(
            images, return_tensors="pt", do_convert_rgb=True, disable_grouping=disable_grouping
        )
        return features, torch.stack(list(features["pixel_values"]))

    assert len(check(make, device)[0].sources) == 8


@pytest.mark.parametrize("mode", ["UNCHANGED", "RGB", "GRAY", torchvision.io.ImageReadMode.RGB_ALPHA])
@pytest.mark.parametrize("orients", [False, True])
def test_decode_image(mode, orients, tmp_path):
    image, exif = Image.fromarray(pixels(21, 30)), Image.Exif()
    exif[0x0112] = 6
    files = {
        "color": jpeg(21, 30),
        "gray": jpeg(21, 30, mode="L"),
        "alpha": file_of("RGBA", 21, 30),
        "palette": file_of("P", 21, 30),
        "progressive": jpeg(21, 30, progressive=True),
        "turned": jpeg(21, 30, exif=exif),
        "PNG": encoded(image, "PNG"),
        "gray PNG": encoded(image.convert("L"), "PNG"),
        "CMYK": jpeg(21, 30, mode="CMYK"),
        "one bit": encoded(image.convert("1"), "PNG"),
        "two bits": encoded(image.quantize(4), "PNG"),
        "transparent": encoded(image, "PNG", transparency=(0, 0, 0)),
        "text": b"no image",
    }
    for name, file in files.items():
        (path := tmp_path / name).write_bytes(file)
        read = functools.partial(decode_image, str(path), mode, orients)
        if name == "text" or (file.startswith(b"\xff") and not isinstance(mode, str)):
            with recording(), pytest.raises(RuntimeError):
                read()
        # Values of other files cannot be compared, as torchvision leaves some of them uninitialized.
        elif name not in ("one bit", "two bits", "transparent") and (
            name != "palette" or mode == "UNCHANGED"
        ):
            is_turned = orients and name == "turned"
            assert bool(check(read, eager=is_turned)[0].sources) != is_turned, name


def test_decoded_tensors_go_back_to_pillow():
    def transform(at):
        data = torch.frombuffer(bytearray(file_of("RGB", 40, 50, at)), dtype=torch.uint8)
        return TRAINING(v1.ToPILImage()(torchvision.io.decode_jpeg(data).flip(-2)))

    assert len(check(lambda: default_collate([transform(at) for at in range(3)]))[0].sources) == 3


@pytest.mark.parametrize("blur", [v1.GaussianBlur((5, 9)), v2.GaussianBlur(23)], ids=["v1", "v2"])
@pytest.mark.parametrize("before", [[], [v1.PILToTensor()]], ids=["image", "tensor"])
def test_gaussian_blur_is_within_one_level(blur, before, device):
    def images():
        return photo(), photo(1, "L"), photo(2, size=(224, 224))

    def make():
        return [v2.Compose([*before, blur, v2.PILToTensor()])(image) for image in images()]

    expected, _ = seeded(make, 0)
    with recording() as notes:
        exported, _ = seeded(lambda: export(make()), 0)
        assert not notes
        real, _ = seeded(make, 0)
    assert_same([torch.from_dlpack(tensor) for tensor in real], expected)
    for ours, theirs in zip(replayed(exported, device), expected, strict=True):
        assert (ours.cpu().int() - theirs).abs().max() <= 1 and ours.stride() == theirs.stride()


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Example:
    image: object
    name: str


def test_containers_keep_their_types_and_are_not_changed():
    kept = []

    def make():
        image = TRAINING(photo())
        kept.append({"image": image})
        return [kept[-1], Pair(image, 1), Example(image, "a"), collections.OrderedDict(a=(image,))]

    _, batch = check(make)
    assert batch[0]["image"] is batch[1].first
    assert_same(kept[1]["image"].numpy(), kept[0]["image"].numpy())


class Nested:
    def __init__(self, images, more):
        self.images, self.more = images, more

    def pin_memory(self):
        return Nested(self.images.contiguous().pin_memory(), self.more)


def test_an_objects_own_tensors_are_replayed_and_those_deeper_in_it_are_real():
    def make():
        return Nested(TRAINING(photo()), [TRAINING(photo(1))])

    expected, _ = seeded(make, 0)
    with recording():
        exported, _ = seeded(lambda: export(make()), 0)
    assert len(exported.sources) == 1
    assert_same(vars(replayed(exported.pin_memory())), vars(expected))


@pytest.mark.parametrize("filter", ["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"])
def test_large_tensors_are_resized_as_torch_does_in_either_memory_format(filter):
    try:
        v2.Resize(2, v2.InterpolationMode(filter))(torch.zeros(3, 4, 4, dtype=torch.uint8))
    except NotImplementedError:
        pytest.skip(f"this torch has no {filter} filter")

    def make():
        images = [v2.functional.to_image(photo(0, mode, (375, 500))) for mode in ("RGB", "L", "RGBA")]
        images += [images[0].contiguous(), images[0][:, 20:333, 7:411]]
        sizes = [224, 224], [375, 97], [750, 1000], [401, 500]
        return [v2.Resize(size, v2.InterpolationMode(filter))(image) for image in images for size in sizes]

    check(make)


def test_replay_with_deterministic_algorithms_and_in_inference_mode(device):
    mix = v2.CutMix(alpha=4.0, num_classes=8)
    torch.use_deterministic_algorithms(True)
    try:
        with torch.inference_mode():
            check(lambda: mix(*default_collate(samples(RECIPES["v1 erasing"]))), device)
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_cached_tensor_can_be_changed_in_every_epoch():
    def make():
        cached, erase = TRAINING(photo()), v1.RandomErasing(1, (0.01, 0.02), value="random", inplace=True)
        return [erase(cached.mul_(0.99)).clone() for _ in range(100)]

    check(make, eager=1)


def test_a_cache_of_small_tensors_does_not_keep_their_files():
    def make():
        return v2.Compose([v2.ToImage(), v2.Resize((4, 4))])(photo())

    with recording():
        cached = make()
    for _ in range(2):
        with recording():
            pass
    assert not export(cached).files
    assert_same(cached, make())


def test_the_users_own_collation_of_tensors_is_kept(monkeypatch):
    monkeypatch.setitem(default_collate_fn_map, torch.Tensor, lambda batch, collate_fn_map: list(batch))
    check(lambda: default_collate(samples(TRAINING)))


def test_a_recording_tensor_works_in_autograd_and_in_calls_that_bypass_python():
    def make():
        weight, image = torch.ones(1, requires_grad=True), TRAINING(photo())
        (weight * TRAINING(photo())).sum().backward()
        with torch._C.DisableTorchFunction():
            row = image[:, 0].mul_(2)
        return weight.grad, row, image.add(1)

    check(make, eager=2)


def test_hooks_can_be_removed():
    with recording():
        pass
    hooks.remove()
    assert v1.functional.to_tensor.__code__.co_name == "to_tensor"
    check(lambda: default_collate(samples(TRAINING)))


def test_varying_tables_and_structures_take_one_engine_and_few_plans():
    for count in range(1, 40):
        check(lambda count=count: [TRAINING(photo(at)) * (count + at) for at in range(1 + count % 7)])
    assert replayer("cpu").engine.plan.cache_info().currsize <= 32


def test_files_that_are_cut_short_are_an_error():
    with recording():
        exported = export(TRAINING(photo()))
    with pytest.raises(ArgumentError, match="each sample needs a slice"):
        replayer("cpu").start(exported, [b"".join(exported.files)[:-1]])


def unchecked(file):
    """A recording tensor of a file that `Image.open` would not record."""
    return tensor_from(Recipe(Source(file, "RGB"), (), (), 20, 30, 3))


def test_pillow_decodes_what_forebay_refuses(device):
    files = [jpeg(20, 30), encoded(Image.fromarray(pixels(20, 30)), "PCX"), jpeg(20, 30, 1)]
    expected = torch.stack([v1.functional.pil_to_tensor(Image.open(io.BytesIO(file))) for file in files]) / 2
    assert_same(replayed(export(torch.stack(list(map(unchecked, files))) / 2), device), expected)


def test_files_that_pillow_refuses_too_are_named():
    exported = export([unchecked(file) for file in (jpeg(20, 30), b"no image", jpeg(20, 30)[:700])])
    with pytest.raises(UnreadableFiles) as caught:
        replayed(exported)
    assert list(caught.value.errors) == [1, 2]
    assert all(isinstance(error, OSError) for error in caught.value.errors.values())


@pytest.mark.parametrize("name", ["v1", "v1 erasing", "a table for each sample"])
def test_batches_are_safe_to_use_and_drop_on_any_stream(name, cuda):
    own, stream = Replayer(place(cuda)), torch.cuda.Stream()
    expected, copies = [], []
    for seed in range(12):
        expected.append(seeded(lambda: default_collate(samples(RECIPES[name])), seed)[0][0])
        with recording():
            exported, _ = seeded(lambda: export(default_collate(samples(RECIPES[name]))), seed)
        images, _ = own.start(exported, exported.files).result()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            copies.append(images.clone())
        del images
    stream.synchronize()
    assert_same(copies, expected)
