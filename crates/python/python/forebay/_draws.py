"""Refuses a transform that draws from a Python generator, since all samples would get the same value.

Comparing the graphs of two traces finds most draws, but not `if random.random() < 0.01`. So the second trace
also runs under a profile hook, which collects the generators that the transform's thread reaches. A generator
counts as drawn from if each further trace changes its state. A generator that the transform creates with a
fixed seed gives the same values in every call, and is allowed.
"""

import dis
import functools
import inspect
import itertools
import os
import pickle
import random
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import BuiltinMethodType, CodeType, FrameType, MethodType, ModuleType
from typing import Any, NoReturn

from ._entropy import EntropyRead
from ._errors import GraphError
from ._tracer import PACKAGE

_CONFIRMING_TRACES = 8
"""How many traces in a row must change a generator's state. Other threads rarely draw during them all."""

_MAX_ITEMS = 64
"""How many items of a list, a tuple or a dict are searched for generators."""

_MAX_DICT = 4096
"""A larger dict is not searched. It is probably data, and too slow to copy whenever a function returns."""

_TORCH_DRAWS = re.compile(
    "rand|normal|uniform|bernoulli|nomial|poisson|exponential|geometric|cauchy|gamma|dirichlet|dropout"
)


def refuse(what: str) -> NoReturn:
    raise GraphError(
        f"the transform {what}. It runs only while it is traced, so all samples would get the same value. "
        "Use fb.random, such as fb.random.uniform(low, high), and fb.cond for choices, or draw inside "
        "fb.python. Draw a constant outside the transform"
    )


@functools.lru_cache(maxsize=1024)
def _dotted_names(code: CodeType) -> list[list[str]]:
    """Each variable that the code reads, with the attributes that follow, as in `self.rng.uniform`."""
    names: list[list[str]] = []
    is_open = False
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if name in ("LOAD_ATTR", "LOAD_METHOD"):
            if is_open:
                names[-1].append(argument)
        elif name != "EXTENDED_ARG":
            is_open = any(load in name for load in ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF"))
            if is_open:
                # From Python 3.13, one instruction may load two variables.
                names += [[each] for each in (argument if isinstance(argument, tuple) else [argument])]
    return names


def _attribute(value: object, name: str) -> object:
    """Looks up an attribute without running properties, so that watching has no side effects."""
    if type(value) is ModuleType:
        return vars(value).get(name)
    found = inspect.getattr_static(value, name, None)
    if inspect.ismemberdescriptor(found) and not isinstance(value, type):
        return getattr(value, name, None)  # A slot.
    return found


def _state(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state().tolist() if hasattr(generator, "manual_seed") else pickle.dumps(generator)


class Watch:
    """Collects the generators that code on this thread reaches."""

    def __init__(self) -> None:
        self._generators: dict[int, tuple[Any, str]] = {}
        """Each generator by its id, with the file and line that reached it."""
        self._entropy_reads: list[EntropyRead] = []
        self._torch: Any = sys.modules.get("torch")
        self._generator_types: tuple[type, ...] = (random.Random,)
        if numpy := sys.modules.get("numpy.random"):
            self._generator_types += (numpy.Generator, numpy.RandomState, numpy.BitGenerator)
        if self._torch:
            self._generator_types += (self._torch.Generator,)

    @contextmanager
    def watching(self) -> Iterator[None]:
        previous: Any = sys.getprofile()
        sys.setprofile(self._observe)
        try:
            yield
        finally:
            if previous is None or callable(previous):
                sys.setprofile(previous)
            else:
                previous.enable()  # cProfile, before Python 3.12.

    def _observe(self, frame: FrameType, event: str, argument: Any) -> None:
        if frame.f_code.co_filename.startswith(PACKAGE):
            return
        if event == "return":
            # Calls to NumPy's compiled methods cause no profile event. So its generators are found through
            # the variables that the returning function has read.
            self._collect(argument, frame)
            variables = frame.f_locals
            if self._entropy_reads:
                self._entropy_reads[-1].follow_return(argument, variables)
            for first, *attributes in _dotted_names(frame.f_code):
                start = variables[first] if first in variables else frame.f_globals.get(first)
                for value in itertools.accumulate(attributes, _attribute, initial=start):
                    self._collect(value, frame)
        elif event == "c_call":
            self._collect(argument, frame)
            owner, name = argument.__self__, argument.__name__
            # `a` is the seed argument of random.Random.seed. None means a seed from the operating system.
            seeds_itself = (
                name == "seed"
                and isinstance(owner, self._generator_types)
                and frame.f_locals.get("a") is None
            )
            if argument is os.urandom or seeds_itself:
                self._entropy_reads.append(EntropyRead(_place(frame)))
            elif self._torch and _TORCH_DRAWS.search(name) and not isinstance(owner, random.Random):
                self._collect([self._torch.default_generator, *self._torch.cuda.default_generators], frame)

    def _collect(self, value: Any, frame: FrameType, depth: int = 2) -> None:
        """Records the generators in `value`, looking through `depth` levels of lists and tuples."""
        kind = type(value)
        if issubclass(kind, self._generator_types):
            # SystemRandom has no state to compare. It is caught when it calls os.urandom.
            if not issubclass(kind, random.SystemRandom) and id(value) not in self._generators:
                self._generators[id(value)] = value, _place(frame)
        elif kind in (MethodType, BuiltinMethodType):
            self._collect(value.__self__, frame, 0)
        elif kind is functools.partial:
            self._collect(value.func, frame, 0)
        elif kind in (list, tuple) and depth:
            for item in value[:_MAX_ITEMS]:
                self._collect(item, frame, depth - 1)
        elif kind is dict and len(value) <= _MAX_DICT:
            # The values are copied in one call, so that no other thread or finalizer can change the dict
            # midway.
            self._collect(list(value.values()), frame, depth)

    def check(self, trace_again: Callable[[], object]) -> None:
        """Raises GraphError if the watched transform draws random values."""
        self._check_entropy_reads(trace_again)
        suspects = list(self._generators.values())
        for _ in range(_CONFIRMING_TRACES):
            if not suspects:
                return
            before = [_state(generator) for generator, _ in suspects]
            trace_again()
            suspects = [
                each for each, state in zip(suspects, before, strict=True) if _state(each[0]) != state
            ]
        for generator, place in suspects:
            kind = type(generator)
            refuse(f"draws from a {kind.__module__.partition('.')[0]} {kind.__name__} (at {place})")

    def _check_entropy_reads(self, trace_again: Callable[[], object]) -> None:
        """Refuses a read unless a fixed seed overwrote its bytes, so that two traces end in equal states."""
        if not self._entropy_reads:
            return
        again = Watch()
        with again.watching():
            trace_again()
        repeated = [_state(read.bit_generator) for read in again._entropy_reads]
        for read in self._entropy_reads:
            if read.bit_generator is None or _state(read.bit_generator) not in repeated:
                refuse(f"draws from the operating system, as an unseeded generator does (at {read.place})")


def _place(frame: FrameType) -> str:
    """The innermost file and line outside the libraries that generators come from."""
    libraries = ("numpy", "random", "secrets", "torch")
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in libraries:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
