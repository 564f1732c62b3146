"""Datasets that do awkward things, errors, and what a loader leaves behind when it ends badly."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
from loader_support import (
    Photos,
    Stream,
    assert_same,
    compare,
    jpeg_that_fails_late,
    only_recorded,
    png_that_fails_late,
    run,
)
from PIL import Image, ImageDraw
from support import jpeg, needs_unix
from torch.utils import data
from torchvision.transforms import ToTensor

from forebay.torch import DataLoader

pytestmark = [
    needs_unix,
    pytest.mark.filterwarnings(
        "ignore::forebay.torch.SlowPathWarning", "ignore:.*fork", "ignore:.*processes in total"
    ),
]
FORK = {"num_workers": 2, "multiprocessing_context": "fork"}
with_and_without_workers = pytest.mark.parametrize(
    "options", [{}, {"persistent_workers": True, **FORK}], ids=["alone", "workers"]
)


class Caching(Photos):
    def load(self, index):
        cache = vars(self).setdefault("cache", {})
        if index not in cache:
            cache[index] = super().load(index).resize((30, 30))
        return cache[index]


class CachingTensors(Photos):
    def __getitem__(self, index):
        cache = vars(self).setdefault("cache", {})
        if index not in cache:
            cache[index] = super().__getitem__(index)["image"]
        return cache[index].mul_(0.5)


class Scribbling(Caching):
    def load(self, index):
        image = super().load(index)
        image.putpixel((15, 15), image.getpixel((16, 15)))
        ImageDraw.Draw(image).line((0, index, 30, 20), "red")
        image.paste(image.crop((1, 1, 20, 20)))
        return image


class Deleting(Photos):
    def load(self, index):
        path = self.paths[index].parents[1] / f"{os.getpid()}.jpg"
        super().load(index).rotate(10).save(path)
        image = Image.open(path)
        path.unlink()
        return image


@with_and_without_workers
@pytest.mark.parametrize("kind", [Caching, CachingTensors, Scribbling, Deleting])
def test_awkward_datasets(folder, kind, options):
    compare(lambda: data.Subset(kind(folder), range(12)), 4, epochs=3, **options)


def test_images_in_a_batch_are_real(folder):
    compare(lambda: Photos(folder, lambda image: image.rotate(9)), 21, collate_fn=list, epochs=1, **FORK)


class Skipping(Photos):
    def load(self, index):
        try:
            return super().load(index)
        except OSError:
            return self.load(int(torch.randint(len(self), ())))


@pytest.fixture
def late():
    return png_that_fails_late()


@with_and_without_workers
@pytest.mark.parametrize("kind", [Skipping, Photos])
def test_bad_files_are_skipped_or_raise_as_before(folder, kind, options, late):
    # The first three are in one worker, which has gone on before the training process sees the first.
    early = {13: b"", 30: jpeg(40, 40)[:-200]}
    for index, file in {**dict.fromkeys([1, 2, 9, 41], late), **early}.items():
        Photos(folder).paths[index].write_bytes(file)
    assert compare(lambda: kind(folder), 4, errors=OSError, **options)["samples"]["recorded"] > 0


@pytest.mark.parametrize("transform", [np.array, lambda image: image], ids=["read", "sent"])
def test_a_file_that_fails_late_is_skipped_where_its_pixels_are_needed(folder, transform, late):
    Photos(folder).paths[2].write_bytes(late)
    compare(lambda: Skipping(folder, transform), 4, epochs=1, collate_fn=list, timeout=60, **FORK)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_late_error_has_the_datasets_traceback(folder, device, workers, late):
    dataset = Photos(folder)
    dataset.paths[0].write_bytes(late)
    batches = iter(DataLoader(dataset, 21, device=device, num_workers=workers))
    with pytest.raises(OSError) as caught:
        next(batches)
    assert len(list(batches)) == 1
    assert "Image.open(self.paths[index])" in "".join(traceback.format_exception(caught.value))


def test_a_late_error_costs_an_iterable_dataset_one_batch(folder, monkeypatch):
    Photos(folder).paths[0].write_bytes(jpeg_that_fails_late(monkeypatch))
    batches = iter(DataLoader(Stream(Photos(folder)), 21))
    with pytest.raises(OSError, match=f"{Photos(folder).paths[0]}.*forebay check"):
        next(batches)
    assert [batch["index"][0].item() for batch in batches] == [21]


class Failing(Photos):
    def load(self, index):
        return {}["on purpose"] if index % 17 == 5 else super().load(index)


@with_and_without_workers
def test_other_errors_come_in_their_turn(folder, options):
    compare(lambda: Failing(folder), 4, errors=KeyError, **options)


def test_a_loader_inside_a_dataset_runs_as_before(folder):
    class Outer(Photos):
        def __getitem__(self, index):
            return next(iter(DataLoader(Photos(folder), 2, device="cpu")))["image"]

    inner = data.Subset(Outer(folder), range(2))
    compare(lambda: inner, 2, epochs=1)
    compare(lambda: inner, 2, epochs=1, **FORK)


def shared_files():
    """The sizes of those that this process has open."""
    sizes = {}
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "forebay-batches" in os.readlink(link):
                sizes[link.stat().st_ino] = link.stat().st_size
    return sizes


@pytest.fixture
def leaves_nothing():
    if sys.platform != "linux":
        pytest.skip("looks into /proc")
    gc.collect()
    before = shared_files().keys(), set(multiprocessing.active_children())
    yield
    gc.collect()
    assert shared_files().keys() <= before[0] and set(multiprocessing.active_children()) <= before[1]


def test_an_abandoned_iterator_ends_at_once(folder, device, late, leaves_nothing):
    before = set(multiprocessing.active_children())
    Photos(folder).paths[0].write_bytes(late)
    loader = DataLoader(Skipping(folder), 2, device=device, **FORK)
    gc.disable()
    try:
        for _ in zip(range(3), loader, strict=False):
            assert shared_files()
        assert set(multiprocessing.active_children()) <= before
    finally:
        gc.enable()


def test_persistent_workers_start_over_and_reuse_their_memory(folder, leaves_nothing):
    # Workers get differently far into an abandoned epoch, so nothing here is random.
    dataset = Photos(folder, ToTensor())
    options = {"collate_fn": images_of, "persistent_workers": True, **FORK}
    before = shared_files()
    loader = DataLoader(dataset, 2, device="cpu", **options)
    for _ in range(20):
        next(iter(loader))
    assert_same(list(loader), list(data.DataLoader(dataset, 2, collate_fn=images_of)))
    assert 0 < max(size for file, size in shared_files().items() if file not in before) <= 6 * 2**24


def images_of(samples):
    return [sample["image"] for sample in samples]


def test_slots_grow_with_the_files(folder, leaves_nothing):
    large = Photos(folder).paths[9]
    large.write_bytes(large.read_bytes() + bytes(2**24))
    assert compare(lambda: Photos(folder), 4, epochs=1, num_workers=1)["samples"] == only_recorded(42)


class Signalling(Photos):
    def load(self, index):
        if index == 20:
            self.go_on.wait()
            os.kill(self.target(), self.signal)
        return super().load(index)


@pytest.mark.parametrize(
    ("target", "number", "error"),
    [(os.getpid, signal.SIGKILL, RuntimeError), (os.getppid, signal.SIGINT, KeyboardInterrupt)],
    ids=["a killed worker", "Ctrl-C"],
)
def test_a_signal_ends_the_loop_and_leaves_nothing(folder, device, target, number, error, leaves_nothing):
    dataset = Signalling(folder)
    dataset.go_on, dataset.target, dataset.signal = multiprocessing.Event(), target, number
    loader = DataLoader(dataset, 2, device=device, **FORK)
    # A shell starts background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error):
            for _ in loader:
                dataset.go_on.set()
    finally:
        signal.signal(signal.SIGINT, handler)
    dataset.signal = 0
    assert len(list(loader)) == 21


def test_recorded_batches_need_no_room_in_dev_shm(folder, leaves_nothing, monkeypatch):
    expected = run(data.DataLoader(Photos(folder), 8, **FORK), 1)

    def refuse(*arguments, **options):
        raise RuntimeError("No space left on device")

    # These are all of PyTorch's ways into /dev/shm.
    for name in "_new_shared", "_share_fd_cpu_", "_share_filename_cpu_":
        monkeypatch.setattr(torch.UntypedStorage, name, refuse)
    assert_same(run(DataLoader(Photos(folder), 8, timeout=60, **FORK), 1), expected)
