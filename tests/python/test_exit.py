"""The end of a process in which Rust threads have called Python, or Python's threads are in Rust."""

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


def test_a_daemon_thread_may_be_in_forebay_and_serves_the_exit_handlers():
    code = """
        import atexit, os, threading, time

        # This runs after Forebay's own handler.
        @atexit.register
        def see_progress():
            for _ in range(2):
                stepped.clear()
                assert stepped.wait(60)
            os.write(1, b"served")

        import forebay as fb

        class SlowToFree:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        def work():
            while True:
                fb.concat([rows, rows])
                stepped.set()

        time.lingering, rows, stepped = SlowToFree(), fb.arrays(x=[0]), threading.Event()
        threading.Thread(target=work, daemon=True).start()
    """
    assert script(code) == "served"
