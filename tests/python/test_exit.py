"""The end of a process in which Rust threads have called Python."""

import pytest
from support import script


@pytest.mark.parametrize(
    "loader",
    [
        "fb.Loader(fb.from_python(Source(), concurrent=True), lambda s: s['x'], **options)",
        "fb.Loader(fb.arrays(x=[0]), lambda s: fb.python(note, s['x'], concurrent=True), **options)",
    ],
    ids=["reader", "lane"],
)
def test_the_interpreter_outlasts_the_threads_that_called_python(loader):
    code = f"""
        import os, threading, time
        import forebay as fb

        class SlowToFree:
            def __init__(self):
                os.write(1, b"made ")

            def __del__(self):
                time.sleep(0.3)
                os.write(1, b"freed ")

        local = threading.local()

        def note(x):
            if isinstance(threading.current_thread(), threading._DummyThread):
                local.value = SlowToFree()
            return x

        class Source:
            def __len__(self):
                return 1

            def __getitem__(self, index):
                return {{"x": note(index)}}

        options = dict(batch_size=1, device="cpu", framework="numpy")
        loader = {loader}
        list(loader)
    """
    said = script(code).split()
    assert said.count("freed") == said.count("made") > 0
