"""fb.arrays, fb.from_python, fb.python, and DLPack inputs."""

import functools
import gc
import io
import json
import sqlite3
import threading
import time
import traceback
import weakref

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support import jpeg, needs_unix, opened, pixels, script

import forebay as fb


def batches(dataset, transform=None, **options):
    return fb.Loader(dataset, transform, **{"batch_size": 4, "framework": "numpy", **options})


def column(loader, name):
    return np.concatenate([batch[name] for batch in loader])


def numbered(count):
    return [{"x": np.full(2, at, np.float32)} for at in range(count)]


def test_arrays_of_every_layout(tmp_path, device):
    whole = np.arange(10 * 4 * 6, dtype=np.uint16).reshape(10, 4, 6)
    np.save(tmp_path / "whole.npy", whole)
    arrays = {
        "mapped": np.load(tmp_path / "whole.npy", mmap_mode="r"),
        "fortran": np.asfortranarray(whole),
        "strided": whole[::-1, 1::2, ::-3],
        "repeated": np.broadcast_to(np.float64([1, 2]), (10, 2)),
        "empty": whole[:, :0],
        "tensor": torch.arange(10),
        "listed": [at % 2 == 0 for at in range(10)],
    }
    loader = batches(fb.arrays(**arrays), device=device)
    for name, array in arrays.items():
        assert_array_equal(column(loader, name), np.asarray(array), strict=True)


def test_arrays_of_text_files_and_other_shapes():
    dataset = fb.arrays(
        name=["a", "é"], file=[b"1", b"22"], rows=[np.ones(1), np.ones(2)], swapped=np.arange(2, dtype=">i4")
    )
    [batch] = batches(dataset, lambda sample: {**sample, "rows": fb.ragged(sample["rows"])})
    assert (batch["name"], batch["file"], [len(row) for row in batch["rows"]]) == (
        ["a", "é"],
        [b"1", b"22"],
        [1, 2],
    )
    assert batch["swapped"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fb.arrays(a=[1], b=[1, 2]), "equal numbers of rows"),
        (lambda: fb.arrays(), "equal numbers of rows"),
        (lambda: fb.arrays(index=[1]), "already has a field 'index'"),
        (lambda: fb.arrays(a=np.ones(2, complex)), "it is complex128"),
        (lambda: fb.from_python([1, 2]), "samples must be dicts"),
        (lambda: fb.from_python([{"x": None}]), "it is NoneType"),
        (lambda: fb.from_python([]), "no samples"),
        (lambda: fb.from_python(iter([])), "no samples"),
        (lambda: fb.from_python(3), "map-style dataset or an iterable"),
        (lambda: batches(fb.from_python(iter(numbered(2))), shuffle=True), "read in order"),
        (lambda: len(batches(fb.from_python(iter(numbered(2))))), "no length"),
    ],
)
def test_a_wrong_source_is_explained(make, message):
    with pytest.raises(fb.ArgumentError, match=message):
        make()


def test_a_concurrent_source_is_read_on_several_threads(device):
    meeting = threading.Barrier(2, timeout=60)

    class Source(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            if index in (4, 7):
                meeting.wait()
            return {
                "image": jpeg(9, 9, index),
                "label": index,
                "weight": torch.tensor([0.5]),
                "name": str(index),
            }

    dataset = fb.from_python(Source(), concurrent=True)
    assert dataset.fields == {
        "image": "bytes",
        "label": fb.Spec("int64", 0),
        "weight": fb.Spec("float32", 1),
        "name": "text",
    }
    [batch] = batches(
        dataset, lambda s: {**s, "image": fb.decode_image(s["image"])}, batch_size=8, device=device
    )
    assert (batch["label"].tolist(), batch["name"]) == (list(range(8)), list("01234567"))
    assert_array_equal(batch["image"][5], opened(jpeg(9, 9, 5)))


class Refilling:
    """Gives every sample in one buffer."""

    def __init__(self):
        self.buffer = np.zeros(100_000)

    def __len__(self):
        return 40

    def __getitem__(self, index):
        self.buffer[:] = index
        return {"x": self.buffer}


@pytest.mark.parametrize("wrap", [lambda source: source, lambda source: (source[at] for at in range(40))])
def test_a_source_may_reuse_its_buffer(device, wrap):
    source = Refilling()
    held = [batch["x"] for batch in batches(fb.from_python(wrap(source)), device=device)]
    assert_array_equal(np.concatenate(held), np.broadcast_to(np.arange(40)[:, None], (40, 100_000)))
    assert not any(np.shares_memory(batch, source.buffer) for batch in held)


class OneHandle:
    """Seeks and reads in one file, and lets other threads in between."""

    def __init__(self):
        self.file = io.BytesIO(bytes(range(40)))

    def __len__(self):
        return 40

    def read(self, index):
        self.file.seek(index)
        time.sleep(0.001)
        return self.file.read(1)[0]

    def __getitem__(self, index):
        return {"x": self.read(index)}


def test_a_source_may_keep_one_file_handle():
    source = OneHandle()
    halves = [torch.utils.data.Subset(source, range(start, 40, 2)) for start in (0, 1)]
    parts = [fb.from_python(each) for each in [source, source, *halves]]
    order = np.random.default_rng(0).permutation(120)
    expected = np.r_[0:40, 0:40, 0:40:2, 1:40:2][order]
    assert_array_equal(column(batches(fb.concat(parts).subset(order), batch_size=20), "x"), expected)


def test_a_column_may_keep_one_file_handle():
    class Column(OneHandle):
        __getitem__ = OneHandle.read

    assert column(batches(fb.arrays(x=Column()), batch_size=20), "x").tolist() == list(range(40))


def test_functions_may_share_one_file_handle():
    handle = OneHandle()

    def transform(sample):
        x = fb.python(lambda x: handle.read(int(x)), sample["x"])
        return {"x": fb.python(lambda x: handle.read(39 - int(x)), x)}

    assert (
        column(batches(fb.arrays(x=range(40)), transform, prefetch=4), "x").tolist() == list(range(40))[::-1]
    )


class Database:
    """Connects at its first use. sqlite refuses calls from any other thread."""

    @functools.cached_property
    def connection(self):
        return sqlite3.connect(":memory:")

    def double(self, x):
        return self.connection.execute("select 2 * ?", [int(x)]).fetchone()[0]

    def __len__(self):
        return self.double(10)

    def __getitem__(self, index):
        return {"x": self.double(index)}


def test_sources_and_functions_may_open_sqlite():
    dataset, other = fb.from_python(Database()), Database()
    loaders = [batches(dataset, lambda s: {"x": fb.python(other.double, s["x"])}) for _ in range(2)]
    assert [column(loader, "x").tolist() for loader in loaders] == [list(range(0, 80, 4))] * 2


@needs_unix
def test_a_source_can_be_read_after_a_fork_and_its_thread_ends_with_it():
    code = """
        import collections, os, threading
        import forebay as fb

        dataset = fb.from_python(collections.UserList({"x": at} for at in range(3)))
        [thread] = set(threading.enumerate()) - {threading.current_thread()}
        if os.fork() == 0:
            [batch] = fb.Loader(dataset, batch_size=3, device="cpu", framework="numpy")
            print(batch["x"], flush=True)
            os._exit(0)
        os.wait()
        del dataset
        thread.join()
    """
    assert script(code) == "[0 1 2]"


@pytest.mark.parametrize(
    "make", ["fb.from_python([{'name': name} for name in names])", "fb.arrays(name=names, x=range(500))"]
)
def test_a_state_fits_the_same_list_in_any_process_and_no_other_list(make):
    code = f"""
        import json
        import forebay as fb
        names = [str(at) for at in range(500)]
        print(json.dumps(fb.Loader({make}, batch_size=4, device="cpu").state_dict()))
    """
    state, names = json.loads(script(code)), [str(at) for at in range(500)]
    batches(eval(make, {"fb": fb, "names": names})).load_state_dict(state)
    with pytest.raises(fb.Error, match="fingerprint differs"):
        batches(eval(make, {"fb": fb, "names": names[::-1]})).load_state_dict(state)


def test_a_state_fits_a_source_that_augments_at_random():
    class Augmenting(list):
        def __getitem__(self, index):
            return {"x": np.random.rand(), "index_again": index}

    first, second = (batches(fb.from_python(Augmenting(range(8)))) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    assert column(second, "index_again").tolist() == [4, 5, 6, 7]


def test_a_concurrent_function_takes_several_batches_at_once():
    meeting = threading.Barrier(2, timeout=60)

    def transform(sample):
        return fb.python(lambda _: meeting.wait(), sample["x"], outputs=fb.Spec("int64", 0), concurrent=True)

    assert sorted(np.concatenate(list(batches(fb.arrays(x=[0, 1]), transform, batch_size=1)))) == [0, 1]


def test_thread_local_state_lasts_from_sample_to_sample():
    local, opened = threading.local(), []

    def connect(x):
        if not hasattr(local, "connection"):
            local.connection = opened.append(threading.get_ident())
        return x

    class Source(list):
        def __getitem__(self, index):
            return {"x": connect(index)}

    with batches(
        fb.from_python(Source(range(200)), concurrent=True),
        lambda s: fb.python(connect, s["x"], outputs=fb.Spec("int64", 0), concurrent=True),
    ) as loader:
        assert len(list(loader)) == 50
    assert len(opened) == len(set(opened))


def test_a_loader_in_a_reference_cycle_is_collected():
    class Module(list):
        def __init__(self):
            super().__init__(numbered(8))
            self.loader = batches(fb.from_python(self), lambda s: fb.python(self.double, s["x"]))

        def double(self, x):
            return 2 * x

    module = Module()
    assert len(list(module.loader)) == 2
    watched = weakref.ref(module)
    del module
    gc.collect()
    assert watched() is None


def test_a_batched_function_shows_its_types_on_a_whole_batch():
    transform = lambda s: fb.python(lambda x: (x - x[1]) / 2, s["x"], batched=True)  # noqa: E731
    pipeline = fb.Pipeline(transform, {"x": fb.Spec("int64", 0)}, framework="numpy")
    results = [pipeline.run({"x": [0, 1, 2, 3]})]
    for dataset in fb.arrays(x=range(4)), fb.from_python({"x": x} for x in range(4)):
        results += batches(dataset, transform)
    assert_array_equal(results, [[-0.5, 0, 0.5, 1]] * 3)


@pytest.mark.parametrize("options", [{"channels_last": True}, {"dtype": "bfloat16"}], ids=str)
def test_our_own_outputs_are_inputs(device, options):
    images, inputs = [pixels(5, 1, seed) for seed in range(3)], {"x": fb.Spec("uint8", 3)}
    first = fb.Pipeline(lambda s: fb.normalize(s["x"], 0.5, 0.2, **options), inputs, device=device)
    made = first.run({"x": images})
    second = fb.Pipeline(lambda s: s["x"], {"x": fb.Spec(made.dtype, 3)}, device=device, framework="torch")
    for given in made, list(made), torch.from_dlpack(made):
        assert torch.equal(second.run({"x": given}), torch.from_dlpack(made))


def test_a_source_is_not_read_before_its_epoch():
    samples = [{"x": 0} for _ in range(6)]
    loader = batches(fb.from_python(samples))
    for epoch in range(3):
        assert column(loader, "x").tolist() == [epoch] * 6
        samples[:] = [{"x": epoch + 1}] * 6


def test_an_iterable_is_read_in_order_each_epoch(device):
    class Source(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(numbered(10))

    def transform(sample):
        return {**sample, "noise": fb.random.uniform(), "twice": fb.python(lambda x: 2 * x, sample["x"])}

    loader, alike = (
        batches(fb.from_python(source), transform, device=device) for source in (Source(), numbered(10))
    )
    for _ in range(2):
        ours, theirs = list(loader), list(alike)
        assert [len(batch["x"]) for batch in ours] == [4, 4, 2]
        np.testing.assert_equal(ours, theirs)
    next(iter(loader))
    assert column(loader, "index").tolist() == list(range(10))
    assert len(list(batches(fb.from_python(Source()), last_batch="drop"))) == 2


def test_an_iterator_goes_on_after_a_break_and_says_when_it_is_used_up():
    loader = batches(fb.from_python(iter(numbered(20))))
    next(iter(loader))
    assert column(loader, "x")[:, 0].tolist() == list(range(4, 20))
    with pytest.raises(fb.StateError, match="used up"):
        list(loader)


class Failure(Exception):
    pass


def fail_on_nine(x):
    if np.max(x) == 9:
        raise Failure("nine")
    return x


class Failing(list):
    def __getitem__(self, index):
        return {"x": fail_on_nine(index)}


@pytest.mark.parametrize(
    ("make", "later"),
    [
        (lambda: batches(fb.from_python(Failing(range(14)))), 1),
        (lambda: batches(fb.from_python({"x": fail_on_nine(at)} for at in range(14))), 0),
        (lambda: batches(fb.arrays(x=range(14)), lambda s: fb.python(fail_on_nine, s["x"])), 1),
        (
            lambda: batches(
                fb.arrays(x=range(14)),
                lambda s: fb.python(lambda x: fail_on_nine(x - 2), s["x"], batched=True),
            ),
            1,
        ),
    ],
)
def test_an_exception_arrives_with_its_type_and_traceback(make, later):
    epoch = iter(make())
    next(epoch), next(epoch)
    with pytest.raises(Failure, match="nine") as raised:
        next(epoch)
    assert traceback.extract_tb(raised.tb)[-1].name == "fail_on_nine"
    assert len(list(epoch)) == later


def test_a_failure_on_the_first_sample_comes_in_its_place():
    epoch = iter(
        batches(fb.arrays(x=range(9, 17)), lambda s: fb.python(lambda x: [fail_on_nine(x)], s["x"])[0])
    )
    with pytest.raises(Failure):
        next(epoch)
    assert next(epoch).tolist() == [13, 14, 15, 16]
    with pytest.raises(RuntimeError, match="StopIteration was raised in python"):
        list(batches(fb.arrays(x=[1]), lambda s: fb.python(lambda x: next(iter(())), s["x"])))


def test_types_are_enforced_after_the_first_sample():
    with pytest.raises(
        fb.SampleError, match=r"sample 3: the field 'x' must be float32 1-d .* float64"
    ) as raised:
        list(batches(fb.from_python([*numbered(3), {"x": np.ones(2)}])))
    assert raised.value.index == 3
    with pytest.raises(
        fb.SampleError, match=r"test_user_code.py:\d+\) failed on sample 2: result 0 must be int64 scalar"
    ):
        list(batches(fb.arrays(x=range(4)), lambda s: fb.python(lambda x: x if x < 2 else [x], s["x"])))
    with pytest.raises(fb.GraphError, match="has 3 samples for a batch of 4"):
        list(batches(fb.arrays(x=range(4)), lambda s: fb.python(lambda x: x[:3], s["x"], batched=True)))


def test_python_between_image_operators(folder, device):
    buffer = np.zeros((6, 6, 3), np.uint8)

    def invert(image, path):
        image[:] = 255 - image  # Its arguments are its own, and it reuses its result's buffer.
        buffer[:] = image
        return buffer, path[-6:]

    def transform(sample):
        x = fb.center_crop(fb.decode_image(sample["image"]), 6)
        inverted, name = fb.python(invert, x, sample["path"], outputs=2)
        return x, fb.horizontal_flip(inverted), name, fb.python(lambda xs: xs.sum((1, 2)), x, batched=True)

    x, flipped, names, sums = next(
        iter(batches(fb.image_folder(folder), transform, device=device, prefetch=1, batch_size=42))
    )
    assert_array_equal(flipped, 255 - x[:, :, ::-1])
    assert_array_equal(sums, x.sum((1, 2)))
    assert names[:2] == ["00.jpg", "01.jpg"]


def test_a_function_in_a_branch_sees_only_that_branchs_samples():
    seen, never = set(), []

    def transform(sample):
        x = fb.cond(
            sample["x"] % 5 == 3,
            lambda x: fb.python(lambda x: seen.add(int(x)) or x / 2, x),
            lambda x: 0,
            sample["x"],
        )
        return fb.cond(sample["x"] < 0, lambda x: fb.python(never.append, x), lambda x: x, x)

    assert np.concatenate(list(batches(fb.arrays(x=range(10)), transform))).tolist() == [
        0,
        0,
        0,
        1.5,
        0,
        0,
        0,
        0,
        4,
        0,
    ]
    assert (seen, never) == ({3, 8}, [])


def test_given_types_need_no_extra_call():
    calls = []
    transform = lambda s: fb.python(lambda x: calls.append(x) or 1, s["x"], outputs=fb.Spec("float32", 0))  # noqa: E731
    [batch] = batches(fb.arrays(x=range(3)), transform)
    assert (len(calls), batch.dtype) == (3, np.float32)


@pytest.mark.parametrize("batched", [False, True])
def test_python_on_the_gpu(device, place, batched):
    places = set()

    def brighten(x):
        x = torch.from_dlpack(x)
        places.add(x.device.type)
        if x.is_cuda:
            torch.cuda._sleep(5_000_000)
        return (x.float() + 1).transpose(-1, -2)

    images = np.stack([pixels(5, 7, seed) for seed in range(3)])
    pipeline = fb.Pipeline(
        lambda s: fb.python(brighten, s["x"], device="gpu", batched=batched) * 2,
        {"x": fb.Spec("uint8", 3)},
        device=device,
        framework="numpy",
    )
    for _ in range(2):
        assert_array_equal(
            pipeline.run({"x": images}), (images.swapaxes(-1, -2) + np.float32(1)) * 2, strict=True
        )
    assert places == {place}


def test_inputs_from_any_library_are_copied(device, place):
    pipeline = fb.Pipeline(
        lambda s: (s["x"], s["x"] + 1), {"x": fb.Spec("float32", 2)}, device=device, framework="torch"
    )
    expected = torch.arange(24.0).reshape(2, 3, 4)
    there = expected.to(place, copy=True)
    made = fb.Pipeline(lambda s: s["x"], {"x": fb.Spec("float32", 2)}, device=device).run({"x": there})
    strided = there.transpose(0, 2).contiguous().transpose(0, 2)
    for given in (
        expected.numpy(),
        there,
        list(there),
        strided,
        jax.numpy.asarray(expected.numpy()),
        made,
        list(made),
    ):
        same, more = pipeline.run({"x": given})
        assert torch.equal(same.cpu(), expected) and torch.equal(more.cpu(), expected + 1)
        assert same.data_ptr() not in (there.data_ptr(), made.data_ptr())
    assert "upload" not in pipeline.explain()
    with pytest.raises(fb.ArgumentError, match=r"must be float32 2-d, but it is float64"):
        pipeline.run({"x": there.double()})


def test_a_gpu_input_is_read_after_its_producer(cuda):
    pipeline = fb.Pipeline(lambda s: s["x"] * 2, {"x": fb.Spec("float32", 1)}, device=cuda, framework="numpy")
    on_cpu = fb.Pipeline(lambda s: s["x"] * 2, {"x": fb.Spec("float32", 1)}, device="cpu", framework="numpy")
    with torch.cuda.stream(torch.cuda.Stream()):
        for value, runner in enumerate([pipeline, pipeline, on_cpu], 1):
            x = torch.zeros(2, 1000, device="cuda")
            torch.cuda._sleep(100_000_000)
            assert (runner.run({"x": x.fill_(value)}) == 2 * value).all()


def test_sources_and_functions_that_share_a_handle_take_turns():
    handle = io.BytesIO(bytes(range(64)))

    def read(at):
        handle.seek(at)
        time.sleep(0.0005)
        return handle.read(1)[0]

    class View:
        def __len__(self):
            return 32

        def __getitem__(self, index):
            return {"x": read(index)}

    dataset = fb.concat([fb.from_python(View()), fb.from_python(View())])
    for batch in batches(dataset, lambda s: {**s, "y": fb.python(read, s["index"])}, shuffle=True):
        assert_array_equal([batch["x"], batch["y"]], [batch["index"] % 32, batch["index"]])


def test_user_code_may_wait_for_other_user_code():
    double = lambda s: fb.python(lambda x: 2 * x, s["x"])  # noqa: E731
    pipeline = fb.Pipeline(double, {"x": fb.Spec("int64", 0)}, framework="numpy")

    def nested(x):
        [inner] = fb.prefetch(batches(fb.from_python(Failing(range(2))), lambda s: fb.python(int, s["x"])))
        return pipeline.run({"x": [x]})[0] + inner[1]

    assert next(iter(batches(fb.arrays(x=range(3)), lambda s: fb.python(nested, s["x"])))).tolist() == [
        1,
        3,
        5,
    ]


def test_a_bad_first_sample_is_replaced_as_any_other():
    class Source(list):
        def __getitem__(self, index):
            return {"x": 12 // index}

    loader = batches(fb.from_python(Source(range(4))), on_error="replace")
    assert column(loader, "valid").tolist() == [False, True, True, True]
    with pytest.raises(ZeroDivisionError):
        fb.from_python(Source([0]))
