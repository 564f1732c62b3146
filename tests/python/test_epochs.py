"""Iterators, and the state that follows them through wrappers and trainers."""

import itertools
import json
import os
import shutil
import threading
import time

import numpy as np
import pytest
from support import columns, script

import forebay as fb

pytestmark = pytest.mark.filterwarnings("ignore:pin_memory found no GPU")

WRAPPERS = {
    "prefetch": lambda source: fb.prefetch(source, 4),
    "to_device": lambda source: fb.to_device(source, "auto"),
    "both": lambda source: fb.to_device(fb.pin_memory(fb.prefetch(source)), "auto"),
}
MAYBE_WRAPPED = {"bare": lambda source: source, **WRAPPERS}


def shuffled(dataset=None, **options):
    options = {"batch_size": 8, "shuffle": True, "framework": "torch", **options}
    return fb.Loader(dataset or fb.arrays(x=np.arange(96)), lambda sample: sample["index"], **options)


def listed(batches):
    return [batch.tolist() for batch in batches]


def epochs(count):
    loader = shuffled()
    return [listed(loader) for _ in range(count)]


class Stream:
    def __iter__(self):
        return ({"x": x} for x in range(96))


@pytest.mark.parametrize("wrap", MAYBE_WRAPPED)
@pytest.mark.parametrize("kind", ["dataset", "iterable"])
def test_iterators_are_independent(device, kind, wrap):
    def make():
        dataset = fb.from_python(Stream()) if kind == "iterable" else fb.arrays(x=np.arange(96))
        transform = lambda sample: sample["x"] + fb.random.integers(0, 1000) * 100  # noqa: E731
        return fb.Loader(dataset, transform, batch_size=8, device=device, framework="torch")

    plain = make()
    expected = [listed(plain) for _ in range(15)]
    loader = MAYBE_WRAPPED[wrap](make())
    pairs = [listed(pair) for pair in zip(loader, loader, strict=True)]
    assert pairs == [list(pair) for pair in zip(*expected[:2], strict=True)]
    seen = [listed([batch, next(iter(loader))]) for batch in loader]
    assert seen == [[batch, other[0]] for batch, other in zip(expected[2], expected[3:], strict=True)]


@pytest.mark.parametrize("wrap", MAYBE_WRAPPED)
def test_the_state_follows_the_iterator_that_delivered_last(wrap):
    loader = MAYBE_WRAPPED[wrap](shuffled())
    first, second = iter(loader), iter(loader)
    for batches, expected in (first, (0, 8)), (second, (1, 8)), (second, (1, 16)), (first, (0, 16)):
        next(batches)
        iter(loader)
        assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == expected


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("stop", [3, 10, 12])
def test_a_wrapped_loader_resumes_after_the_last_batch_that_the_user_got(wrap, stop):
    loader = shuffled()
    wrapper = WRAPPERS[wrap](loader)
    batches = iter(wrapper)
    seen = listed(itertools.islice(batches, stop))
    while loader.stats()["operators"][0]["batches"] < min(stop + 2, 12):
        time.sleep(0.001)  # Until the wrapper is ahead.
    state = loader.state_dict()
    assert state["position"] == 8 * stop % 96 and wrapper.state_dict() == state
    # Loading into the same wrapper drops what it had fetched.
    for resumed in WRAPPERS[wrap](shuffled(seed=5)), wrapper:
        resumed.load_state_dict(state)
        assert (seen + listed(resumed) + listed(resumed))[:24] == sum(epochs(2), [])  # noqa: RUF017
    assert list(batches) == []


def test_the_state_waits_for_the_user_through_the_users_own_code():
    loader, fetched = shuffled(), threading.Semaphore(0)

    def pairs():
        while True:
            batches = iter(loader)
            for pair in zip(batches, batches, strict=True):
                yield pair
                fetched.release()

    with fb.prefetch(pairs(), 3) as wrapper:
        batches = iter(wrapper)
        fetched.acquire()
        for taken in range(1, 15):
            next(batches)
            fetched.acquire()
            state = loader.state_dict()
            assert (state["epoch"], state["position"]) == divmod(16 * taken, 96)


def test_a_new_pass_waits_for_one_that_was_left_early():
    class OneFile:
        def __iter__(self):
            self.at = 0
            while self.at < 12:
                time.sleep(0.002)
                self.at += 1
                yield {"x": self.at}

    wrapper = fb.prefetch(OneFile())
    kept = iter(wrapper)
    next(kept)
    assert [item["x"] for item in wrapper] == list(range(1, 13))
    loader = fb.Loader(fb.from_python(OneFile()), lambda s: s["x"], batch_size=2, framework="numpy")
    next(iter(loader))
    assert np.concatenate(list(loader)).tolist() == list(range(1, 13))


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_wrapper_goes_on_after_an_error_as_its_loader_does(wrap):
    transform = lambda sample: 24 // (sample["x"] - 2)  # noqa: E731
    loader = fb.Loader(fb.arrays(x=np.arange(5)), transform, batch_size=1, framework="torch")
    batches = iter(WRAPPERS[wrap](loader))
    assert listed([next(batches), next(batches)]) == [[-12], [-24]]
    with pytest.raises(fb.SampleError):
        next(batches)
    assert (loader.state_dict()["position"], listed(batches)) == (3, [[24], [12]])


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_wrapped_stream_goes_on_after_a_break(wrap):
    source = fb.from_python({"x": x} for x in range(12))
    wrapper = WRAPPERS[wrap](fb.Loader(source, lambda s: s["x"], batch_size=1, framework="torch"))
    seen = [batch.item() for _ in range(4) for batch in itertools.islice(wrapper, 2)]
    assert seen + [batch.item() for batch in wrapper] == list(range(12))
    with pytest.raises(fb.StateError, match="used up"):
        list(wrapper)


def test_an_iterables_first_pass_sees_what_changed_after_the_loader_was_made(monkeypatch):
    class Source:
        start = 0

        def __iter__(self):
            return iter([{"x": self.start + int(os.environ.get("RANK", 0))}])

    class Facade:
        stream = iter(range(3))

        def __iter__(self):
            return ({"x": x} for x in self.stream)

    class Epochs:
        def __init__(self):
            self.epoch = [0]

        def set_epoch(self, epoch):
            self.epoch[0] = epoch

        def __iter__(self):
            return iter([{"x": self.epoch[0]}])

    for source, change, expected in [
        (Source(), lambda source: setattr(source, "start", 3), [3]),
        (Epochs(), lambda source: source.set_epoch(4), [4]),
        (Facade(), lambda source: None, [0, 1, 2]),
        (Source(), lambda source: monkeypatch.setenv("RANK", "1"), [1]),
    ]:
        dataset = fb.from_python(source)
        change(source)
        assert columns(dataset)["x"] == expected


def test_lightning_sets_the_epoch_of_loaders_that_it_makes_anew():
    code = """
        import json, lightning, numpy as np, torch
        import forebay as fb

        class Module(lightning.LightningModule):
            def __init__(self, wrap):
                super().__init__()
                self.weight, self.wrap, self.seen = torch.nn.Parameter(torch.ones(1)), wrap, []
            def train_dataloader(self):
                options = {"batch_size": 8, "shuffle": True, "framework": "torch"}
                return self.wrap(fb.Loader(fb.arrays(x=np.arange(96)), lambda s: s["x"], **options))
            def training_step(self, batch):
                self.seen.append(batch.tolist())
                return self.weight.sum()
            def val_dataloader(self):
                return [self.train_dataloader(), fb.prefetch(torch.utils.data.DataLoader([1]))]
            def validation_step(self, batch, batch_idx, dataloader_idx):
                pass
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        modules = [Module(wrap) for wrap in (lambda loader: loader, fb.prefetch)]
        for module in modules:
            lightning.Trainer(
                max_epochs=3, reload_dataloaders_every_n_epochs=1, accelerator="cpu", logger=False,
                enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
            ).fit(module)
        print(json.dumps([module.seen for module in modules]))
    """
    assert json.loads(script(code)) == [[batch for epoch in epochs(3) for batch in epoch]] * 2


def stopped(dataset, **options):
    loader = shuffled(dataset, **options)
    next(iter(loader))
    return json.loads(json.dumps(loader.state_dict()))


def test_a_state_is_refused_on_other_samples_unless_the_user_insists(folder):
    names = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*.jpg"))
    for name, order in ("list.txt", names), ("reordered.txt", names[1:] + names[:1]):
        (folder / name).write_text("\n".join(order))
    photos = fb.image_folder(folder)
    for before, after in [
        (fb.file_list(folder / "list.txt"), fb.file_list(folder / "reordered.txt")),
        (photos, fb.arrays(x=np.arange(42))),
        (photos.subset(range(20)), photos.subset(range(20, 40))),
        (fb.arrays(x=np.arange(42)), fb.arrays(x=np.arange(42)[::-1])),
    ]:
        state, loader = stopped(before), shuffled(after)
        with pytest.raises(fb.ArgumentError, match=r"fingerprint.*strict=False"):
            loader.load_state_dict(state)
        assert loader.state_dict()["position"] == 0
        loader.load_state_dict(state, strict=False)
        assert sum(map(len, loader)) == len(after) - 8


def test_a_dataset_that_only_moved_resumes(folder, tmp_path):
    state = stopped(fb.image_folder(folder))
    expected = listed(shuffled(fb.image_folder(folder)))[1:]
    loader = shuffled(fb.image_folder(shutil.move(folder, tmp_path / "elsewhere")))
    loader.load_state_dict(state)
    assert listed(loader) == expected


def test_other_weights_are_refused_within_an_epoch():
    weights = np.arange(1.0, 97)
    state = stopped(None, weights=weights)
    shuffled(weights=weights * 3).load_state_dict(state)
    shuffled(weights=weights[::-1]).load_state_dict(state | {"position": 0})
    halves = [fb.arrays(x=np.arange(48))] * 2
    for loader, given in [
        (shuffled(weights=weights[::-1]), state),
        (shuffled(fb.mix(halves, [1, 2])), stopped(fb.mix(halves, [2, 1]))),
    ]:
        with pytest.raises(fb.ArgumentError, match="weights"):
            loader.load_state_dict(given)


def test_padding_has_a_limit():
    for dataset in fb.arrays(x=[1, 2]), fb.from_python(Stream()):
        with pytest.raises(fb.ArgumentError, match="at most 4194304 samples"):
            fb.Loader(dataset, batch_size=2**31, last_batch="pad")
    assert columns(fb.arrays(x=[1, 2]), batch_size=2**31) == {"x": [1, 2]}
