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
from ._threads import OneThread


@dataclass(frozen=True)
class Rehearsal:
    """A graph to run on real samples."""

    graph: _native.Graph
    anywhere: bool
    """Whether to take samples from all over the source, instead of the first ones."""
    batched: bool
    """Whether to run whole batches, instead of one sample at a time."""


Rehearse: TypeAlias = Callable[[Rehearsal], Iterator[Exception | None]]
"""Runs one step after another, and yields what each raised."""

PACKAGE = os.path.dirname(__file__) + os.sep


@dataclass
class Tracer:
    rehearse: Rehearse | None
    """None when the transform is traced again, only to be compared."""
    thread: OneThread
    """Where its Python functions run."""
    learned: list[list[_native.Spec]] = field(default_factory=list)
    """The types that rehearsals found for each Python function in turn. Later traces take them from here."""
    graph: _native.Graph = field(default_factory=_native.Graph)
    arms: list[tuple[int, bool]] = field(default_factory=list)
    """The open arms of conditionals, outermost first."""
    doubts: list[Exception] = field(default_factory=list)
    """Why the types of some Python function's results had to be assumed."""
    lent: list[object] = field(default_factory=list)

    def lend(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A weak stand-in for Rust to hold. The collector cannot see a cycle that runs through Rust."""
        self.lent.append(function)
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
