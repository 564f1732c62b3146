"""prefetch, pin_memory and to_device."""

import collections
import dataclasses
import gc
import itertools
import os
import pickle
import threading
import time
import traceback
import types

import numpy as np
import pytest
import torch
from support import needs_unix, script, training
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import forebay as fb

pytestmark = pytest.mark.filterwarnings("ignore:pin_memory found no GPU")

WRAPPERS = [fb.prefetch, fb.pin_memory, lambda source: fb.to_device(source, "auto")]
Pair = collections.namedtuple("Pair", "left right")


class Counting:
    def __init__(self, count=10, fails_at=None):
        self.count, self.fails_at, self.fetched = count, fails_at, 0

    def __len__(self):
        return self.count

    def __iter__(self):
        for item in range(self.count):
            self.fetched += 1
            if item == self.fails_at:
                raise KeyError("on purpose")
            yield item


def until(holds):
    while not holds():
        time.sleep(0.001)


def fetching_threads():
    return [thread for thread in threading.enumerate() if thread.name == "fb-prefetch"]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_items_arrive_in_order_on_every_pass(wrap):
    items = wrap(Counting())
    assert (len(items), list(items), list(items), list(wrap([]))) == (
        10,
        list(range(10)),
        list(range(10)),
        [],
    )
    earlier = iter(items)
    next(earlier)
    assert (list(items), list(earlier)) == (list(range(10)), list(range(1, 10)))


def test_an_iterator_has_no_length_and_just_goes_on():
    items = fb.prefetch(iter(range(10)), 4)
    with pytest.raises(TypeError, match="has no length"):
        len(items)
    assert [next(iter(items)), *items] == list(range(10))


@pytest.mark.parametrize("depth", [0, -1, 1.5, None])
def test_a_depth_below_one_is_refused(depth):
    with pytest.raises(fb.ArgumentError, match="depth must be"):
        fb.prefetch([], depth)


def test_the_queue_is_bounded():
    source = Counting()
    items = iter(fb.prefetch(source, 3))
    for taken in range(5):
        until(lambda taken=taken: source.fetched >= taken + 3)
        time.sleep(0.01)
        assert source.fetched == taken + 3
        next(items)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_an_error_comes_after_its_items_and_ends_the_fetching(wrap):
    source = Counting(fails_at=2)
    items = iter(wrap(source))
    assert (next(items), next(items)) == (0, 1)
    with pytest.raises(KeyError, match="on purpose") as raised:
        next(items)
    assert traceback.extract_tb(raised.tb)[-1].name == "__iter__"
    assert (list(items), source.fetched) == ([], 3)

    class Unopenable:
        def __iter__(self):
            raise OSError("cannot open")

    items = iter(wrap(Unopenable()))
    with pytest.raises(OSError, match="cannot open"):
        next(items)


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("taken", [None, 0, 5, 10], ids=["idle", "full", "half consumed", "drained"])
def test_the_controls_work_in_every_state(wrap, taken):
    def reach():
        source = Counting()
        wrapper = wrap(source)
        if taken is None:
            return source, wrapper, None
        items = iter(wrapper)
        list(itertools.islice(items, taken))
        until(lambda: source.fetched == min(taken + 2, 10))
        return source, wrapper, items

    source, wrapper, items = reach()
    wrapper.pause()
    items, paused_at, done = items or iter(wrapper), source.fetched, taken or 0
    for item in range(done, 10)[:3]:
        assert (next(items), source.fetched) == (item, max(paused_at, item + 1))
    wrapper.resume()
    until(lambda: source.fetched == min(done + 5, 10))
    assert list(items) == list(range(done + 3, 10))

    _, wrapper, items = reach()
    assert list(pickle.loads(pickle.dumps(wrapper))) == list(range(10))
    wrapper.pause()
    wrapper.reset()
    assert (list(items or []), list(wrapper)) == ([], list(range(10)))

    _, wrapper, items = reach()
    wrapper.close()
    assert list(items or []) == []
    with pytest.raises(fb.StateError, match="closed"):
        iter(wrapper)


def test_abandoned_wrappers_end_their_threads():
    for _ in range(50):
        next(iter(fb.prefetch(fb.prefetch(Counting()))))
    gc.collect()
    until(lambda: not fetching_threads())


@needs_unix
def test_a_wait_can_be_interrupted_and_a_stuck_source_does_not_block_the_exit():
    code = """
        import os, signal, threading
        import forebay as fb
        stuck = (threading.Event().wait() for _ in range(1))
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            next(iter(fb.prefetch(stuck)))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert script(code) == "interrupted"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_over_a_dataloader(device, place):
    data = TensorDataset(torch.arange(20.0).reshape(10, 2), torch.arange(10))
    loader = fb.to_device(fb.pin_memory(fb.prefetch(DataLoader(data, 4, num_workers=1))), device)
    for _ in range(2):
        x, y = (torch.cat(parts) for parts in zip(*loader, strict=True))
        assert (len(loader), x.device.type) == (3, place)
        assert torch.equal(x.cpu(), data.tensors[0]) and torch.equal(y.cpu(), data.tensors[1])


@dataclasses.dataclass(frozen=True)
class Record:
    tensor: object
    name: str


def nested(leaf):
    ordered = collections.OrderedDict(b=leaf, a="text")
    return {
        "list": [leaf, b"raw", None],
        "tuple": (leaf, 3),
        "pair": Pair(leaf, ordered),
        "record": Record(leaf, "name"),
    }, types.MappingProxyType({"k": leaf})


def leaves_of_nested(item):
    fields, proxy = item
    assert (type(item), type(proxy), type(fields["pair"].right)) == (
        tuple,
        types.MappingProxyType,
        collections.OrderedDict,
    )
    assert [type(part) for part in fields.values()] == [list, tuple, Pair, Record]
    assert (fields["list"][1:], fields["tuple"][1], fields["pair"].right["a"], fields["record"].name) == (
        [b"raw", None],
        3,
        "text",
        "name",
    )
    return [
        fields["list"][0],
        fields["tuple"][0],
        fields["pair"].left,
        fields["pair"].right["b"],
        fields["record"].tensor,
        proxy["k"],
    ]


def test_pin_memory_keeps_the_nest(cuda):
    original = nested(torch.arange(4))
    [pinned] = fb.pin_memory([original])
    assert all(leaf.is_pinned() and leaf.tolist() == [0, 1, 2, 3] for leaf in leaves_of_nested(pinned))
    assert not any(leaf.is_pinned() for leaf in leaves_of_nested(original))
    [array] = fb.pin_memory([np.arange(4.0)])
    assert torch.from_numpy(array).is_pinned() and array.tolist() == [0, 1, 2, 3]


def test_pin_memory_honours_objects_and_functions(cuda):
    class Own(dict):
        def pin_memory(self):
            return "pinned by itself"

    assert list(fb.pin_memory([[Own(x=torch.ones(1))]])) == [["pinned by itself"]]
    assert list(fb.pin_memory([1], fn=lambda item: -item)) == [-1]
    assert list(fb.pin_memory([1], "cuda:0", lambda item, device: (item, device))) == [(1, "cuda:0")]


def test_without_a_gpu_pin_memory_passes_through_and_warns_once():
    code = """
        import os, warnings
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        import forebay as fb, numpy as np
        item = {"x": np.ones(1)}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            same = all(got is item for _ in range(2) for got in fb.pin_memory([item] * 3))
        print(same, *(each.message for each in caught))
    """
    assert script(code) == "True pin_memory found no GPU, and passes data through"


class Wrapping(IterableDataset):
    def __init__(self):
        self.items = fb.pin_memory(range(3))

    def __iter__(self):
        return iter(self.items)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="uses forked workers")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_pin_memory_refuses_a_dataloader_worker():
    with pytest.raises(fb.StateError, match="only works in the consuming process"):
        list(DataLoader(Wrapping(), num_workers=1, multiprocessing_context="fork"))


def test_to_device_keeps_the_nest_and_the_strides(device, place):
    image = torch.arange(120.0).reshape(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    [moved] = fb.to_device([nested(image)], device)
    for leaf in leaves_of_nested(moved):
        assert (leaf.device.type, leaf.stride()) == (place, image.stride()) and torch.equal(leaf.cpu(), image)
    [(array, odd)] = fb.to_device(
        [(np.arange(3), [image[:, 1:, ::2] > 9, torch.ones(0), torch.tensor(2j)])], device, framework="torch"
    )
    assert (array.device.type, array.tolist(), {each.device.type for each in odd}) == (
        place,
        [0, 1, 2],
        {place},
    )
    assert torch.equal(odd[0].cpu(), image[:, 1:, ::2] > 9) and odd[2].item() == 2j


def test_to_device_takes_expanded_tensors_and_names_what_it_cannot_move(device, place):
    [moved] = fb.to_device([torch.arange(3).expand(2, 3)], device)
    assert (moved.device.type, moved.tolist()) == (place, [[0, 1, 2]] * 2)
    with pytest.raises(fb.ArgumentError, match="array of complex128"):
        list(fb.to_device([np.ones(1, complex)], device, framework="torch"))


@pytest.mark.parametrize("wrap", WRAPPERS[1:], ids=["pin_memory", "to_device"])
def test_moving_spares_a_graph_capture(cuda, wrap):
    def growing():
        for at in range(8):
            time.sleep(0.01)
            yield torch.ones(100_000 << at)

    static, stream = torch.zeros(1, device="cuda"), torch.cuda.Stream()
    for _ in wrap(growing()):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            graph.capture_begin()
            static += 1
            time.sleep(0.03)
            graph.capture_end()
        graph.replay()
    assert static.item() == 8


def test_uploaded_tensors_are_safe_on_a_side_stream(cuda):
    side, sums = torch.cuda.Stream(), []
    for tensor in fb.to_device((torch.full((50_000,), float(at)) for at in range(25)), cuda):
        with torch.cuda.stream(side):
            torch.cuda._sleep(30_000_000)
            sums.append(tensor.mean())
        del tensor
    side.synchronize()
    assert [round(each.item()) for each in sums] == list(range(25))


def test_a_prefetched_loader_reuses_its_memory_and_spares_a_graph_capture(folder, cuda):
    loader = fb.Loader(
        fb.image_folder(folder), lambda s: training(s, 256), batch_size=2, device=cuda, framework="torch"
    )
    endless = iter(
        fb.prefetch(fb.prefetch((batch["image"] for _ in itertools.count() for batch in loader), 2), 2)
    )
    static, stream = torch.zeros(1, device="cuda"), torch.cuda.Stream()
    for _ in range(60):
        tensor, graph = next(endless), torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            graph.capture_begin()
            static += 1
            del tensor
            time.sleep(0.003)
            graph.capture_end()
        graph.replay()
    assert static.item() == 60
    assert loader.stats()["memory"]["device"]["reserved"] < 30 * (2 * 3 * 256 * 256 * 4)
