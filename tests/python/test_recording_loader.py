"""The drop-in with datasets of the user's own, against the stock DataLoader."""

import copy
import dataclasses
import inspect
import io
import pickle
import random
import time

import cv2
import numpy as np
import pytest
import torch
from loader_support import Photos, Stream, assert_same, compare, only_recorded, recipe, run
from PIL import Image
from support import needs_unix
from torch.utils import data
from torchvision import models, transforms, tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

from forebay.torch import DataLoader, SlowPathWarning
from forebay.torch._recording.replay import Replayer

pytestmark = pytest.mark.filterwarnings(
    "error::forebay.torch.SlowPathWarning",
    "ignore:.*fork",
    "ignore:.*pin_memory",
    "ignore:.*processes in total",
)
FORK = {"num_workers": 2, "multiprocessing_context": "fork"}


class Drawing(data.Sampler):
    """Draws each index only when it is asked for it, from the generators that training draws from too."""

    def __iter__(self):
        return (random.randrange(21) + int(torch.randint(21, ())) for _ in range(42))


@needs_unix
@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True},
        {"shuffle": True, "pin_memory": True},
        {"sampler": Drawing()},
        {"sampler": Drawing(), **FORK},
        {"shuffle": True, "persistent_workers": True, "pin_memory": True, "prefetch_factor": 1, **FORK},
    ],
    ids=lambda options: "-".join(options),
)
def test_batches_and_all_random_numbers_are_the_stock_ones(folder, device, options):
    stats = compare(lambda: Photos(folder), 4, device=device, **options)
    assert stats["samples"] == only_recorded(84)


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=needs_unix)])
def test_workers_that_start_afresh(folder, method):
    options = {"batch_size": 8, "shuffle": True, "num_workers": 1, "persistent_workers": True}
    ours = DataLoader(Photos(folder), device="cpu", multiprocessing_context=method, **options)
    assert_same(run(ours), run(data.DataLoader(Photos(folder), **options)))
    assert ours.stats()["samples"] == only_recorded(84)


@needs_unix
@pytest.mark.parametrize(
    ("options", "batch_size", "count"),
    [({}, 5, 42), ({}, None, 42), (FORK, None, 62), ({"persistent_workers": True, **FORK}, 5, 62)],
)
def test_iterable_datasets(folder, options, count, batch_size):
    assert compare(lambda: Stream(Photos(folder)), batch_size, **options)["samples"] == only_recorded(
        2 * count
    )


@needs_unix
def test_batches_out_of_order(folder, device):
    dataset = Photos(folder, transforms.Compose([transforms.CenterCrop(9), transforms.ToTensor()]))
    batches = DataLoader(dataset, 2, in_order=False, device=device, **FORK)
    ours = sorted(((int(batch["index"][0]), batch["image"]) for batch in batches), key=lambda pair: pair[0])
    assert_same(ours, [(int(batch["index"][0]), batch["image"]) for batch in data.DataLoader(dataset, 2)])


def from_file(path):
    with open(path, "rb") as file:
        return recipe()(Image.open(file).convert("RGB"))


def with_mask_and_boxes(path):
    image = Image.open(path).convert("RGB")
    mask = tv_tensors.Mask(torch.arange(image.height * image.width).view(image.height, -1).byte())
    boxes = tv_tensors.BoundingBoxes([[2, 3, 30, 25]], format="XYXY", canvas_size=image.size[::-1])
    steps = [
        v2.RandomResizedCrop(16),
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, True),
    ]
    return v2.Compose(steps)(image, {"mask": mask, "boxes": boxes})


def two_views(path):
    image = Image.open(path).convert("RGB")
    return [recipe(16)(image), recipe(8)(transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)(image))]


LOADS = {
    "file": from_file,
    "bytes": lambda path: recipe()(Image.open(io.BytesIO(path.read_bytes()))),
    "array": lambda path: recipe()(Image.fromarray(cv2.imread(str(path)))),
    "lambda": lambda path: transforms.Lambda(lambda x: x * 2 - 1)(recipe()(Image.open(path))),
    "weights": lambda path: models.ResNet18_Weights.DEFAULT.transforms(crop_size=16, resize_size=20)(
        Image.open(path)
    ),
    "decode_image": lambda path: v2.RandomResizedCrop(16)(decode_image(str(path), "RGB")),
    "annotations": with_mask_and_boxes,
    "views": two_views,
}


class Loaded(Photos):
    def __getitem__(self, index):
        return self.transform(self.paths[index]), index


@needs_unix
@pytest.mark.parametrize("load", LOADS)
def test_ways_to_make_a_sample(folder, load):
    stats = compare(lambda: Loaded(folder, LOADS[load]), 7, epochs=1, num_workers=1)
    assert stats["samples"] == only_recorded(42)


@dataclasses.dataclass
class Detections:
    images: list
    targets: tuple


def as_detections(samples):
    large = torch.arange(300_000.0).view(-1, 3).T
    small = large[:, :4].bfloat16()
    return Detections([image for image, _ in samples], (large, small[1:], np.arange(3), torch.empty(0, 4)))


@needs_unix
@pytest.mark.parametrize("pins", [False, True])
def test_differing_shapes_and_other_tensors_keep_their_structure(folder, device, place, pins):
    dataset = Loaded(folder, lambda path: transforms.ToTensor()(Image.open(path)))
    options = {"collate_fn": as_detections, "pin_memory": pins, **FORK}
    assert compare(lambda: dataset, 14, device=device, epochs=1, **options)["samples"] == only_recorded(42)
    batch = next(iter(DataLoader(dataset, 2, device=device, **options)))
    assert {tensor.device.type for tensor in [*batch.images, *batch.targets[:2]]} == {place}


class Knowing(Photos):
    def __getitem__(self, index):
        return super().__getitem__(index), data.get_worker_info().dataset is self, self.worker


def name_the_worker(worker):
    data.get_worker_info().dataset.worker = worker


@needs_unix
def test_the_users_objects_stay_their_own(folder):
    dataset, collate = Knowing(folder), lambda samples: data.default_collate(samples)
    loader = DataLoader(dataset, 21, collate_fn=collate, worker_init_fn=name_the_worker, timeout=60, **FORK)
    assert [(is_own.all().item(), workers[0].item()) for _, is_own, workers in loader] == [
        (True, 0),
        (True, 1),
    ]
    assert (loader.dataset, loader.collate_fn, loader.worker_init_fn) == (dataset, collate, name_the_worker)
    assert loader.timeout == 60


def test_copies_record_and_count_for_themselves(folder):
    loader = DataLoader(Photos(folder), 21, device="cpu")
    steps = run(loader, 1)
    for twin in copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)):
        assert_same(run(twin, 1), steps)
        assert twin.stats()["samples"] == loader.stats()["samples"] == only_recorded(42)


@needs_unix
def test_a_few_batches_are_replayed_ahead(folder, monkeypatch):
    started, start = [], Replayer.start
    monkeypatch.setattr(Replayer, "start", lambda *given: started.append(None) or start(*given))
    batches = iter(DataLoader(Photos(folder), 2, num_workers=1, prefetch_factor=8, device="cpu"))
    while len(batches._inbox.upcoming) < 8:
        time.sleep(0.01)
        batches._inbox.poll()
    next(batches)
    assert len(started) == 4
    assert len(list(batches)) == 20 and len(started) == 21


@pytest.mark.parametrize("workers", [0, 1])
def test_one_warning_and_the_statistics_name_the_line_that_needs_pixels(folder, workers):
    def load(path):
        return torch.from_numpy(np.array(Image.open(path).resize((9, 9))) // 2)

    place = f"{__file__}:{inspect.getsourcelines(load)[1] + 1}"
    with pytest.warns(SlowPathWarning) as caught:
        stats = compare(lambda: Loaded(folder, load), 8, num_workers=workers)
    [warning] = [each for each in caught if each.category is SlowPathWarning]
    assert place in str(warning.message) and warning.filename == inspect.getfile(run)
    assert place in stats["bottleneck"] and stats["samples"] == {"translated": 0, "recorded": 0, "eager": 84}


def test_the_statistics_name_a_mask_that_is_made_beside_a_recorded_image(folder):
    def load(path):
        return recipe()(Image.open(path)), np.array(Image.open(path).resize((9, 9)))

    stats = compare(lambda: Loaded(folder, load), 8, epochs=1)
    assert stats["samples"] == only_recorded(42) and sum(stats["engine"]["decoded"].values()) == 42
    assert f"{__file__}:{inspect.getsourcelines(load)[1] + 1}" in stats["bottleneck"]


def test_a_subclass_may_set_its_device_early(folder):
    class Early(DataLoader):
        def __init__(self):
            self.device = "cpu"
            super().__init__(Photos(folder), 42, device=self.device)

    assert [batch["image"].is_cpu for batch in Early()] == [True]


def test_a_dataset_without_pillow_runs_as_before(folder, device):
    dataset = Loaded(folder, lambda path: cv2.resize(cv2.imread(str(path)), (9, 9)))
    with pytest.warns(SlowPathWarning, match="no image from Pillow"):
        assert compare(lambda: dataset, 8, device=device)["samples"]["eager"] == 84


def test_recording_rests_while_it_gains_nothing_and_then_resumes(folder):
    others = [{"image": torch.zeros(1)}] * 320
    dataset = data.ConcatDataset([others, *[Photos(folder)] * 4])
    with pytest.warns(SlowPathWarning):
        samples = compare(lambda: dataset, 8, epochs=1)["samples"]
    # The photos start with the 41st fetch, and the 48th records again.
    assert samples == {"translated": 0, "recorded": 168 - 7 * 8, "eager": 320 + 7 * 8}
