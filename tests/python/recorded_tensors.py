"""What the tests of recording tensors share: making a batch with and without recording, and comparing."""

import dataclasses
import functools
import io
import pickle
import random
from collections.abc import Mapping
from multiprocessing.reduction import ForkingPickler

import numpy as np
import torch
from PIL import Image
from support import encoded, jpeg, pixels

from forebay.torch._placement import place
from forebay.torch._recording.export import export
from forebay.torch._recording.replay import Replayer
from forebay.torch._recording.state import recording


@functools.cache
def file_of(mode, height, width, seed=0):
    if mode in ("RGB", "L"):
        return jpeg(height, width, seed, mode)
    if mode == "RGBA":
        return encoded(Image.fromarray(pixels(height, width, seed, channels=4)), "PNG")
    mask = Image.fromarray(pixels(height, width, seed)[..., 0] // 16)
    mask.putpalette(list(range(256)) * 3)
    return encoded(mask, "PNG")


def photo(seed=0, mode="RGB", size=None):
    """Opened as a dataset would. Without a `size`, photos differ in size."""
    return Image.open(io.BytesIO(file_of(mode, *(size or (40 + seed % 3 * 7, 56 - seed % 4 * 5)), seed)))


@functools.cache
def replayer(device):
    return Replayer(place(device))


def replayed(exported, device="cpu"):
    """By way of pickle, as from a worker."""
    files = [b"".join(exported.files)]
    sent = pickle.loads(ForkingPickler.dumps(dataclasses.replace(exported, files=[], sources=[])))
    return replayer(device).start(sent, files).result() if exported.files else sent.batch


def seeded(make, seed):
    """What `make` gives, and the next number of each generator."""
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
    return make(), (random.random(), np.random.rand(), torch.rand(1).item())


def bits(tensor):
    plain = tensor.detach().as_subclass(torch.Tensor).cpu()
    return plain.flatten().tolist() if plain.dtype is torch.bool else plain.double().numpy().tobytes()


def assert_same(ours, theirs, where="batch"):
    assert type(ours) is type(theirs), where
    if isinstance(theirs, torch.Tensor):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), where
        # A view with gaps may arrive without them.
        assert ours.stride() in (theirs.stride(), theirs.clone().stride()), where
        assert bits(ours) == bits(theirs), where
    elif isinstance(theirs, Mapping):
        assert list(ours) == list(theirs), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs), where
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{at}]")
    elif dataclasses.is_dataclass(theirs):
        assert_same(vars(ours), vars(theirs), where)
    else:
        assert np.array_equal(ours, theirs), where


def check(make, device="cpu", *, eager=0, seed=0):
    """Compares the replay of what `make` gives with the real thing, of which `eager` tensors or images had to
    be made real. Gives the exported batch and its replay."""
    expected, draws = seeded(make, seed)
    with recording() as notes:
        exported, own_draws = seeded(lambda: export(make()), seed)
    assert own_draws == draws
    assert len(notes) == eager, notes
    batch = replayed(exported, device)
    assert_same(batch, expected)
    return exported, batch
