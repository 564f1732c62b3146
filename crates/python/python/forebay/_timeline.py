"""Recording a timeline."""

import contextlib
import os
from collections.abc import Iterator

from . import _native


@contextlib.contextmanager
def timeline(path: str | os.PathLike[str]) -> Iterator[None]:
    """Records what all loaders and pipelines do inside the `with`, as a file that Perfetto opens."""
    recording = _native.Timeline()
    with contextlib.ExitStack() as stack:
        stack.callback(recording.finish)
        file = stack.enter_context(open(path, "wb"))
        stack.callback(lambda: file.write(recording.finish()))
        yield
