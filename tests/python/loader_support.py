"""Datasets as users write them, and comparing two loaders' runs. Spawned workers import this module."""

import dataclasses
import random
import struct
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image
from support import jpeg, png_chunk
from torch.utils import data
from torchvision import transforms

from forebay.torch import DataLoader
from forebay.torch._recording.pillow import soundness


def recipe(size=16):
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(size),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


class Photos(data.Dataset):
    """Each sample draws from all three generators that PyTorch seeds."""

    def __init__(self, folder, transform=None):
        self.paths, self.transform = sorted(folder.glob("*/*")), transform or recipe()

    def __len__(self):
        return len(self.paths)

    def load(self, index):
        return Image.open(self.paths[index]).convert("RGB")

    def __getitem__(self, index):
        image = self.transform(self.load(index))
        return {"image": image, "index": index, "drawn": (random.random(), np.random.rand()), "name": "x"}


class Stream(data.IterableDataset):
    """Workers have shares of differing lengths."""

    def __init__(self, photos):
        self.photos = photos

    def __iter__(self):
        info = data.get_worker_info()
        indices = range(info.id * 3, len(self.photos), 1 + info.id) if info else range(len(self.photos))
        return map(self.photos.__getitem__, indices)


def jpeg_that_fails_late(monkeypatch):
    """No real file is known that passes for sound and that Pillow refuses, so a truncated one is let pass."""
    file, jpeg_size = jpeg(40, 41)[:-200], soundness.jpeg_size
    monkeypatch.setattr(soundness, "jpeg_size", lambda given: (41, 40) if given == file else jpeg_size(given))
    return file


def png_that_fails_late():
    """Its header and checksums are right, so only decoding shows the damage."""
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", 900, 9, 8, 2, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + png_chunk(b"IDAT", b"\x78\x9c" + b"\xff" * 50)
        + png_chunk(b"IEND", b"")
    )


def seed_all(seed=0):
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def run(loader, epochs=2, errors=()):
    """The batches or errors, each beside numbers that a training step would draw after it."""
    seed_all()
    steps = []
    for _ in range(epochs):
        batches = iter(loader)
        while True:
            try:
                batch = next(batches)
            except StopIteration:
                break
            except errors as error:
                batch = type(error)
            steps.append((batch, torch.rand(()).item(), random.random(), np.random.rand()))
    # An error's traceback leaves persistent workers to the garbage collector, which waits long for each.
    if getattr(loader, "persistent_workers", False):
        loader._iterator._shutdown_workers()
        loader._iterator = None
    return steps


def assert_same(ours, theirs):
    """Equal in structure, types and every bit, wherever the tensors are."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours.cpu(), theirs.cpu(), rtol=0, atol=0)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    elif isinstance(theirs, Image.Image):
        assert (ours.mode, ours.size, ours.tobytes()) == (theirs.mode, theirs.size, theirs.tobytes())
    elif isinstance(theirs, Mapping):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif dataclasses.is_dataclass(theirs) and not isinstance(theirs, type):
        assert_same(vars(ours), vars(theirs))
    else:
        assert ours == theirs


def compare(make_dataset, *arguments, device="cpu", epochs=2, errors=(), **options):
    """Runs the drop-in and the stock loader, each on a new dataset, and gives the drop-in's statistics."""
    ours = DataLoader(make_dataset(), *arguments, device=device, **options)
    steps = run(ours, epochs, errors)
    assert steps
    assert_same(steps, run(data.DataLoader(make_dataset(), *arguments, **options), epochs, errors))
    return ours.stats()


def only_recorded(count):
    return {"translated": 0, "recorded": count, "eager": 0}
