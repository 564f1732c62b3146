"""A transform's draws from Python's generators, which all samples would share, are refused."""

import cProfile
import functools
import itertools
import random
import secrets
import sys
import threading
import types

import jax
import numpy as np
import pytest
import torch

import forebay as fb


def load(transform):
    return fb.Loader(fb.arrays(x=range(8)), transform, batch_size=8, device="cpu", framework="numpy")


class Augment:
    __slots__ = ["rng"]

    def __init__(self, rng):
        self.rng = rng

    def __call__(self):
        return self.rng.random()


class Lazy:
    @functools.cached_property
    def rng(self):
        return np.random.default_rng(0)


def reseeded(generator):
    generator.seed()
    return generator


NESTED = types.SimpleNamespace(generators={"crop": [np.random.default_rng(1)]})
LAZY, TORCHS = Lazy(), torch.Generator()

DRAWS = {
    "random": lambda: random.random(),
    "numpy.random": lambda: np.random.rand(),
    "torch.rand": lambda: torch.rand(()).item(),
    "a tensor's method": lambda: torch.empty(()).uniform_().item(),
    "torch.Generator": lambda: torch.rand((), generator=TORCHS).item(),
    "self.rng, a Generator": Augment(np.random.default_rng(0)),
    "self.rng, a RandomState": Augment(np.random.RandomState(0)),
    "self.rng, a Random": Augment(random.Random(0)),
    "a bound method": np.random.default_rng(0).random,
    "a partial": functools.partial(np.random.default_rng(0).uniform, 0, 1),
    "in containers": lambda: NESTED.generators["crop"][0].random(),
    "a property": lambda: LAZY.rng.random(),
    "default_rng()": lambda: np.random.default_rng().random(),
    "RandomState()": lambda: np.random.RandomState().rand(),
    "RandomState(None)": lambda: np.random.RandomState(None).rand(),
    "a seed that is replaced": lambda: reseeded(np.random.RandomState(0)).rand(),
    "a seed from the system": lambda: np.random.RandomState(secrets.randbits(1)).rand(),
    "unseeded, then seeded": lambda: np.random.RandomState().rand() + np.random.RandomState(0).rand(),
    "seeded, then unseeded": lambda: np.random.RandomState(0).rand() + np.random.RandomState().rand(),
    "Random()": lambda: random.Random().random(),
    "secrets": lambda: secrets.randbelow(100) / 100,
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_is_refused_even_if_it_never_changes_the_graph(name):
    draw = DRAWS[name]

    def transform(sample):
        x = fb.python(np.negative, sample["x"])
        return -x if draw() < -1 else x

    with pytest.raises(fb.GraphError, match=r"draws from .*test_tracing.py:\d+.*fb\.random"):
        load(transform)


def test_any_other_source_of_values_is_refused():
    keys, counter, once = iter(jax.random.split(jax.random.key(0), 20)), itertools.count(), iter([1])
    for draw in lambda: float(jax.random.uniform(next(keys))), lambda: next(counter), lambda: next(once):
        with pytest.raises(fb.GraphError, match=r"called again.*fb\.random"):
            fb.Pipeline(lambda s, draw=draw: s["x"] + draw(), {"x": fb.Spec(float, 0)})


SEEDED = {
    "default_rng": lambda: np.random.default_rng(5).integers(99),
    "Random": lambda: random.Random(5).randrange(99),
    "RandomState": lambda: np.random.RandomState(0).randint(99),
    "RandomState in a variable": lambda: (rng := np.random.RandomState(seed=[1, 2])).rand() + rng.rand(),
    "several": lambda: sum(np.random.RandomState(seed).randint(99) for seed in range(3)),
    "torch.Generator": lambda: torch.randint(99, (), generator=torch.Generator().manual_seed(5)).item(),
}


@pytest.mark.parametrize("name", SEEDED)
def test_a_generator_that_the_transform_seeds_gives_a_constant(name):
    def constant():
        return int(SEEDED[name]() * 1000)

    [batch] = load(lambda sample: sample["x"] + constant())
    np.testing.assert_array_equal(batch, np.arange(8) + constant())


def test_python_functions_may_draw_and_get_one_dry_run():
    rng, calls = np.random.default_rng(0), []

    def noisy(_, rng):
        calls.append(None)
        return rng.random() + random.random() + np.random.rand() + torch.rand(()).item()

    loader = load(lambda s: fb.python(functools.partial(noisy, rng=rng), s["x"]))
    assert len(calls) == 1
    [batch] = loader
    assert (len(set(batch)), len(calls)) == (8, 9)


def test_another_thread_may_draw_meanwhile():
    def transform(sample):
        other = threading.Thread(target=lambda: [draw() for draw in DRAWS.values()])
        other.start()
        other.join()
        return sample["x"] + np.float32(1) + torch.ones(()).item() + fb.random.uniform(0, 0)

    [batch] = load(transform)
    assert batch.tolist() == list(range(2, 10))


def test_a_profiler_goes_on():
    def afterwards():
        pass

    with cProfile.Profile() as profile:
        load(lambda sample: sample["x"])
        afterwards()
    assert afterwards.__code__ in [entry.code for entry in profile.getstats()]
    assert sys.getprofile() is None
