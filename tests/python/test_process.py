"""Threads, signals, forks and exits."""

import sys

import pytest
from support import script

import forebay as fb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and fork")

LOADER = """
        import os, signal, sys, threading, time
        import forebay as fb
        def make(device=sys.argv[2]):
            transform = lambda sample: fb.resize(fb.decode_image(sample["image"]), (8, 8))
            return fb.Loader(fb.image_folder(sys.argv[1]), transform, batch_size=4, device=device)
"""


def test_import_starts_no_thread_and_loads_no_driver_or_framework():
    code = """
        import os, sys, numpy
        threads = os.listdir("/proc/self/task")
        import forebay
        assert os.listdir("/proc/self/task") == threads
        print("libcuda" in open("/proc/self/maps").read(), {"torch", "jax"} & set(sys.modules))
    """
    assert script(code) == "False set()"


def test_an_interrupt_that_comes_with_a_batch_loses_nothing(folder):
    code = """
        is_waiting = threading.Event()
        def interrupt(index):
            if index == 2:
                is_waiting.wait()
                time.sleep(0.01)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return index
        transform = lambda sample: fb.python(interrupt, sample["index"])
        options = {"device": "cpu", "prefetch": 1, "framework": "numpy"}
        loader = fb.Loader(fb.image_folder(sys.argv[1]), transform, batch_size=2, **options)
        batches = iter(loader)
        next(batches)
        try:
            is_waiting.set()
            next(batches)
        except KeyboardInterrupt:
            print(loader.state_dict()["position"], next(batches)[0], loader.state_dict()["position"])
    """
    assert script(LOADER + code, folder, "cpu") == "2 2 4"


def test_waiting_releases_the_gil_and_can_be_interrupted(folder):
    code = """
        released = threading.Event()
        class Stuck:
            def __len__(self):
                return 8
            def __getitem__(self, index):
                return {"x": index < 7 or released.wait()}
        loader = fb.Loader(fb.from_python(Stuck()), batch_size=8, device="cpu")
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            next(iter(loader))
        except KeyboardInterrupt:
            print("interrupted")
        released.set()
    """
    assert script(LOADER + code, folder, "cpu") == "interrupted"


def test_a_script_may_end_with_a_loader_half_consumed(folder, device):
    assert (
        script(
            LOADER + "        batches = iter(make()); batch = next(batches); print(len(batch))",
            folder,
            device,
        )
        == "4"
    )


def test_an_inherited_loader_raises(folder, device):
    code = """
        loader = make()
        batches = iter(loader)
        batch = next(batches)
        if os.fork() == 0:
            for use in (lambda: next(batches), lambda: next(iter(loader)), loader.stats):
                try:
                    use()
                except fb.StateError as error:
                    print("fork" in str(error), end=" ")
            del batch, batches, loader
            print(len(list(make("cpu"))), end=" ", flush=True)
            os._exit(0)
        os.wait()
        print(len(list(batches)))
    """
    assert script(LOADER + code, folder, device) == "True True True 11 10"


def test_forked_children_can_make_loaders_while_the_parent_has_one(folder):
    code = """
        parent = make()
        list(parent)
        for _ in range(60):
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(sum(len(list(make())) != 11 for _ in range(4)))
            print(os.wait()[1], end="")
    """
    assert script(LOADER + code, folder, "cpu") == "0" * 60


def test_a_script_may_end_in_the_middle_of_python_operators(device):
    code = """
        import sys, time
        import forebay as fb
        def slow(x):
            time.sleep(0.01)
            return x
        for source in [{"x": x} for x in range(500)], ({"x": x} for x in range(500)):
            transform = lambda sample: fb.python(slow, sample["x"])
            loader = fb.Loader(fb.from_python(source), transform, batch_size=4, device=sys.argv[1])
            globals()[type(source).__name__] = batches = iter(fb.prefetch(loader))
            print(len(next(batches)), end="")
    """
    assert script(code, device) == "44"


def test_closed_and_abandoned_loaders_leave_nothing(folder, device):
    code = """
        def use():
            loader = make()
            next(iter(loader))
            return loader
        def counts():
            return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for _ in range(10):
            use().close()
        time.sleep(0.5)
        before, memory = counts(), resident()
        for _ in range(50):
            use().close()
            use()
        while counts()[0] > before[0]:
            time.sleep(0.05)  # Pool threads end just after their loader.
        print(counts()[1] <= before[1], resident() < memory + 2**26)
    """
    assert script(LOADER + code, folder, device) == "True True"


def test_running_out_of_software_gpu_memory_is_an_error():
    software = [found.id for found in fb.devices() if ", software," in found.description]
    if not software:
        pytest.skip("only a software adapter's memory can be limited")
    code = """
        import resource, sys
        import forebay as fb, numpy as np
        inputs = {"x": fb.Spec("uint8", 3), "side": fb.Spec("int64", 0)}
        pipeline = fb.Pipeline(lambda s: fb.center_crop(s["x"], s["side"])[0, 0], inputs, device=sys.argv[1])
        def run(side):
            return pipeline.run({"x": np.ones((4, 2, 2, 3), np.uint8), "side": [side] * 4})
        for _ in range(8):
            run(2)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, resource.RLIM_INFINITY))
        try:
            run(6000)
        except fb.OutOfMemoryError as error:
            print(str(error)[:20], np.asarray(run(2)).sum())
    """
    assert script(code, software[0]) == "out of device memory 12"
