"""Noticing that a transform draws from another library's generator while it is traced."""

import functools
import inspect
import pickle
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


def _generators(transform: Any) -> dict[str, Callable[[], Any]]:
    """A way to the state of each global generator, and of each that the transform names."""
    # NumPy loads it at its first use, which would then have no state to compare with.
    import numpy.random

    found: dict[str, Callable[[], Any]] = {
        "random": random.getstate,
        "numpy.random": lambda: pickle.dumps(numpy.random.get_state(legacy=False)),
    }
    named = {}
    if inspect.isfunction(transform):
        with suppress(ValueError):  # A variable that is not set yet.
            variables = inspect.getclosurevars(transform)
            named = {**variables.globals, **variables.nonlocals}
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        named["torch"] = generator
    for name, value in named.items():
        if type(value) in (random.Random, numpy.random.Generator, numpy.random.RandomState):
            found[name] = functools.partial(pickle.dumps, value)
        elif generator and type(value) is type(generator):
            found[name] = functools.partial(lambda value: value.get_state().tolist(), value)
    return found


class Draws:
    """Compares the generators' states before and after."""

    def __init__(self, transform: Any) -> None:
        self._generators, self._used = _generators(transform), set[str]()
        self._before = self._states()

    def _states(self) -> dict[str, Any]:
        return {name: state() for name, state in self._generators.items()}

    def _note(self) -> None:
        self._used |= {name for name, state in self._states().items() if state != self._before[name]}

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For the user's functions on real samples, which draw anew for each."""
        self._note()
        try:
            yield
        finally:
            self._before = self._states()

    def warn(self, stacklevel: int) -> None:
        self._note()
        if self._used:
            warnings.warn(
                f"the generator {' and '.join(sorted(self._used))} was drawn from while the transform was "
                "traced. Unless another thread did that, the value is fixed for all samples. Use "
                "fb.random, such as fb.random.uniform(low, high), and fb.cond for choices",
                stacklevel=stacklevel + 1,
            )
