"""The state of the transform that is being traced."""

import os
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, TypeAlias

from . import _checks, _native
from ._errors import GraphError
from ._threads import DedicatedThread


@dataclass(frozen=True)
class DryRun:
    """A partial graph to run on real samples, to find the types that an `fb.python` function returns."""

    graph: _native.Graph
    shuffle: bool
    """Whether to take samples from all over the source, instead of the first ones."""
    batched: bool
    """Whether to run whole batches, instead of one sample at a time."""


DryRunner: TypeAlias = Callable[[DryRun], Iterator[Exception | None]]
"""Runs one sample or batch after another. For each, it yields the exception that was raised, or None."""

PACKAGE = os.path.dirname(__file__) + os.sep


@dataclass
class Tracer:
    run_dry: DryRunner | None
    """None when the transform is traced again only to compare the graphs."""
    thread: DedicatedThread
    """The default thread of the transform's `fb.python` functions."""
    learned_specs: list[tuple[list[_native.Spec], list[Any] | None]] = field(default_factory=list)
    """The result types of each `fb.python` call, in order, from dry runs. Later traces reuse them."""
    graph: _native.Graph = field(default_factory=_native.Graph)
    arms: list[tuple[int, bool]] = field(default_factory=list)
    """The open arms of conditionals, outermost first."""
    dry_run_errors: list[Exception] = field(default_factory=list)
    """The errors that kept dry runs from finding a function's result types, which were then assumed."""
    callbacks: list[object] = field(default_factory=list)
    """Strong references to the functions that Rust holds weakly."""

    def weak_callback(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A weak proxy of `function`, for Rust. Python cannot collect a cycle that runs through Rust."""
        self.callbacks.append(function)
        return weakref.proxy(function)

    @contextmanager
    def inside(self, arm: tuple[int, bool]) -> Iterator[None]:
        self.graph.enter(arm)
        self.arms.append(arm)
        try:
            yield
        finally:
            self.arms.pop()
            self.graph.enter(self.arms[-1] if self.arms else None)


tracing: ContextVar[Tracer | None] = ContextVar("tracing", default=None)


def current(operator: str) -> Tracer:
    tracer = tracing.get()
    if tracer is None:
        raise GraphError(f"{operator} can only be used inside a transform given to fb.Loader or fb.Pipeline")
    return tracer


def user_location() -> str:
    """The file and line of the innermost caller outside this package."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    return _checks.printable(f"{frame.f_code.co_filename}:{frame.f_lineno}") if frame else ""
