"""Noticing that a transform draws from another library's generator while it is traced."""

import pickle
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def _states() -> dict[str, Any]:
    """Of the global generators that have been imported."""
    states: dict[str, Any] = {"random": random.getstate()}
    if module := sys.modules.get("numpy.random"):
        states["numpy.random"] = pickle.dumps(module.get_state(legacy=False))
    if get_state := getattr(sys.modules.get("torch"), "get_rng_state", None):
        states["torch"] = get_state().tolist()
    return states


class Draws:
    """Compares the generators' states before and after."""

    def __init__(self) -> None:
        # NumPy loads it at its first use, which would then have no state to compare with.
        import numpy.random  # noqa: F401

        self._before, self._used = _states(), set[str]()

    def _note(self) -> None:
        now = _states()
        self._used |= {name for name, state in self._before.items() if now.get(name, state) != state}

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For the user's functions on real samples, which draw anew for each."""
        self._note()
        try:
            yield
        finally:
            self._before = _states()

    def warn(self, stacklevel: int) -> None:
        self._note()
        if self._used:
            warnings.warn(
                f"the transform drew from the generator of {' and '.join(sorted(self._used))}. It is "
                "traced only once, so that value is fixed for all samples. Use fb.random, such as "
                "fb.random.uniform(low, high), and fb.cond for choices",
                stacklevel=stacklevel + 1,
            )
