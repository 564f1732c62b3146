"""What a training loop sees of forebay.torch.DataLoader, beside its pixels."""

import random
import sqlite3
import threading
from typing import Any, get_args

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from conftest import present
from torch.utils import data
from torchvision.datasets import ImageFolder

import forebay as fb
from forebay.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore::forebay.torch.SlowPathWarning", "ignore:.*fork")


def crops(folder, size=16):
    return ImageFolder(folder, v1.Compose([v1.RandomResizedCrop(size), v1.ToTensor()]))


@pytest.fixture(params=["cpu", "cuda", "rocm"])
def target(request, monkeypatch):
    """The drop-in's `device=`, and a check that a tensor has arrived there.

    "rocm" is a GPU that torch has and Forebay cannot use. Its tensors stay on the host, with a mark.
    """
    if request.param == "cuda":
        present("cuda")
    if request.param != "rocm":
        return request.param, lambda tensor: tensor.device.type == request.param
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    to = torch.Tensor.to

    def marking(tensor, *arguments, **options):
        if arguments != ("cuda:0",):
            return to(tensor, *arguments, **options)
        tensor = tensor.clone()
        tensor.arrived = True
        return tensor

    monkeypatch.setattr(torch.Tensor, "to", marking)
    return None, lambda tensor: getattr(tensor, "arrived", False)


class Own(data.Dataset):
    def __init__(self, fails_at=None):
        self.fails_at = fails_at

    def __len__(self):
        return 8

    def __getitem__(self, index):
        if index == self.fails_at:
            raise KeyError("on purpose")
        return torch.tensor([index, torch.rand(()), random.random()])


@pytest.mark.parametrize("workers", [0, 1])
def test_an_untranslated_epoch_has_a_length_and_goes_on_after_an_error(target, workers):
    device, has_arrived = target
    batches = iter(DataLoader(Own(fails_at=3), 2, num_workers=workers, device=device))
    assert len(batches) == 4 and has_arrived(next(batches))
    with pytest.raises(KeyError, match="on purpose"):
        next(batches)
    assert [batch[:, 0].tolist() for batch in batches] == [[4, 5], [6, 7]]


def test_without_workers_the_dataset_runs_on_the_callers_thread(target):
    connection = sqlite3.connect(":memory:")

    class Queried(Own):
        def __getitem__(self, index):
            return connection.execute("select ?", [index]).fetchone()[0], threading.get_ident()

    [(index, thread)] = DataLoader(Queried(), 8, device=target[0])
    assert (index.tolist(), set(thread.tolist())) == (list(range(8)), {threading.get_ident()})

    def seeded(kind, **options):
        torch.manual_seed(0)
        random.seed(0)
        return [(batch.tolist(), torch.rand(()).item()) for batch in kind(Own(), 2, True, **options)]

    assert seeded(DataLoader, device=target[0]) == seeded(data.DataLoader)


def test_only_tensors_move(target):
    device, has_arrived = target
    collate = lambda samples: {"array": np.arange(3), "rest": (samples[0], "text")}  # noqa: E731
    batch = next(iter(DataLoader(Own(), 2, collate_fn=collate, device=device)))
    assert (type(batch["array"]), type(batch["rest"]), batch["rest"][1]) == (np.ndarray, tuple, "text")
    assert has_arrived(batch["rest"][0])


def test_translated_batches_arrive_on_torchs_device(folder, target):
    device, has_arrived = target
    dataset = ImageFolder(folder, v1.Compose([v1.CenterCrop(9), v1.ToTensor()]))
    for ours, theirs in zip(
        DataLoader(dataset, 16, device=device), data.DataLoader(dataset, 16), strict=True
    ):
        assert all(has_arrived(a) and torch.equal(a.cpu(), b) for a, b in zip(ours, theirs, strict=True))


def test_ranks_that_are_seeded_alike_agree_on_equal_samples_only(folder, device, monkeypatch):
    dataset = crops(folder)
    dataset.samples[1] = dataset.samples[0]

    def batch(rank, index):
        monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.distributed, "get_rank", lambda group=None: rank)
        torch.manual_seed(0)
        return next(iter(DataLoader(dataset, batch_sampler=[[index] * 4], device=device)))[0]

    assert torch.equal(batch(0, 0), batch(1, 0)) and not torch.equal(batch(0, 0), batch(1, 1))
    assert len(batch(0, 0).unique(dim=0)) == 4


def test_two_loaders_in_one_loop_keep_pytorchs_orders(folder):
    def labels(kind):
        torch.manual_seed(0)
        first, second = (kind(crops(folder), 21, True) for _ in range(2))
        return next([a[1].tolist(), b[1].tolist()] for a, b in zip(first, second, strict=True))

    ours = labels(DataLoader)
    # The stock loader's crops draw from the generator too, so it gets a recipe that draws nothing.
    torch.manual_seed(0)
    loaders = [data.DataLoader(ImageFolder(folder).targets, 21, True) for _ in range(2)]
    assert ours == [batch.tolist() for batch in next(zip(*loaders, strict=True))]


def test_labels_that_change_their_type_keep_it(folder):
    loader = DataLoader(crops(folder), 2)
    next(iter(loader))
    loader.dataset.samples = [(path, np.int32(label)) for path, label in loader.dataset.samples]
    assert next(iter(loader))[1].dtype == torch.int32


def test_it_is_generic():
    class Typed(DataLoader[tuple[int, int]]):
        pass

    assert get_args(DataLoader[Any] | None) == (DataLoader[Any], type(None))
    assert [batch.tolist() for batch in Typed([1, 2], 2, device="cpu")] == [[1, 2]]


def test_it_prefetches_less_when_memory_runs_short(folder, gpu, monkeypatch):
    def epoch():
        torch.manual_seed(0)
        return [images.sum().item() for images, _ in DataLoader(crops(folder, 512), 2, device=gpu)]

    # The drop-in has no option for a limit, which here stands for a GPU that is nearly full.
    expected, settings, limit = epoch(), fb._runner.Settings.__init__, 5 * (2 * 3 * 512 * 512 * 4) // 2
    monkeypatch.setattr(fb._runner.Settings, "__init__", lambda *given: settings(*given[:-1], limit))
    assert epoch() == expected
