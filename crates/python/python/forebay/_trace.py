"""Runs a transform on traced values, to record its graph."""

import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _checks, _draws, _native, _nest
from ._errors import ArgumentError, FieldError, GraphError
from ._threads import thread_of
from ._tracer import DryRunner, Tracer, tracing
from ._value import Value, id_of


class Sample(Mapping[str, Value]):
    """What a transform is called with: a traced value for each field."""

    def __init__(self, fields: Mapping[str, Value]) -> None:
        self._fields = fields

    def __getitem__(self, name: str) -> Value:
        if name not in self._fields:
            raise FieldError(_checks.unknown_name("field", name, self._fields))
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"Sample({self._fields!r})"


class TupleSample(Sample):
    """A sample that was a tuple. It unpacks and is indexed as one, and has its fields by name too."""

    def __init__(self, fields: Mapping[str, Value], items: Sequence[str]) -> None:
        super().__init__(fields)
        self._items = items

    def __getitem__(self, name: str | int) -> Value:
        is_place = isinstance(name, int) and -len(self._items) <= name < len(self._items)
        return super().__getitem__(self._items[int(name)] if is_place else str(name))

    def __iter__(self) -> Iterator[Any]:
        return (self._fields[name] for name in self._items)

    def __len__(self) -> int:
        return len(self._items)

    def keys(self) -> KeysView[str]:
        return self._fields.keys()

    def items(self) -> ItemsView[str, Value]:
        return self._fields.items()

    def values(self) -> ValuesView[Value]:
        return self._fields.values()


Transform: TypeAlias = Callable[[Sample], Any]
Fields: TypeAlias = Sequence[tuple[str, _native.Spec]]


@dataclass(frozen=True)
class Output:
    """The description of one output of a graph."""

    name: str
    dtype: str
    ragged: bool


class Traced:
    """The result of tracing: a graph, and the nest that its outputs are delivered in."""

    def __init__(self, graph: _native.Graph, nest: Any, callbacks: object = None) -> None:
        self.graph = graph
        self._callbacks = callbacks
        self.outputs = [Output(name, spec.dtype, ragged) for name, spec, ragged in graph.outputs()]
        self.nest = nest
        """What the transform returned, with each value replaced by its index in `outputs`."""


def _output_name(returned: Any, path: str) -> str:
    """Names the output at `path`. `['image']` becomes `image`, the name that Rust and C programs use."""
    for key in returned if isinstance(returned, Mapping) else ():
        if isinstance(key, str) and key and path.startswith(start := f"[{key!r}]"):
            return _checks.printable(key + path.removeprefix(start))
    return _checks.printable(path or "result")


@contextmanager
def _refusing_torchvision() -> Iterator[None]:
    """Refuses torchvision's transforms. Its v2 ones would silently return a traced value unchanged."""

    def check(module: Any, arguments: Any) -> None:
        is_torchvisions = type(module).__module__.startswith("torchvision.transforms")
        if is_torchvisions and any(isinstance(leaf, Value) for _, leaf in _nest.leaves(arguments)):
            raise GraphError(
                f"torchvision's {type(module).__name__} cannot run on a traced value. Use "
                'forebay.torch.translate(transform)(sample["image"]), or Forebay\'s own operators'
            )

    if "torchvision.transforms" not in sys.modules:
        yield
        return
    with sys.modules["torch"].nn.modules.module.register_module_forward_pre_hook(check):
        yield


def _record(transform: Transform, fields: Fields, tracer: Tracer, tuple_fields: Sequence[str] = ()) -> Any:
    """Records the transform into the tracer's graph, and returns what the transform returned."""
    graph = tracer.graph
    token = tracing.set(tracer)
    try:
        values = {name: Value(graph, graph.field(name, spec)) for name, spec in fields}
        sample = TupleSample(values, tuple_fields) if tuple_fields else Sample(values)
        with _refusing_torchvision():
            returned = transform(sample)
        returned = tuple(returned) if isinstance(returned, TupleSample) else returned
        for path, value in _nest.leaves(returned):
            if not isinstance(value, Value):
                raise GraphError(
                    f"the transform must return a nest of traced values, but result{path} is {value!r}"
                )
            graph.output(_output_name(returned, path), id_of("the transform", value), value._ragged)
    except GraphError as error:
        # If the type of an `fb.python` result had to be assumed, the reason for that is the likelier cause.
        if tracer.dry_run_errors:
            raise tracer.dry_run_errors[0] from error
        raise
    finally:
        tracing.reset(token)
    return returned


def _check_repeatable(
    transform: Transform, fields: Fields, first: Tracer, tuple_fields: Sequence[str]
) -> None:
    """Raises unless every call of the transform would record the same graph."""

    def trace_again() -> _native.Graph:
        tracer = Tracer(None, first.thread, list(first.learned_specs))
        try:
            _record(transform, fields, tracer, tuple_fields)
        except Exception as error:
            _draws.refuse(f"raised {error!r} when it was called again, as if it drew from a generator")
        return tracer.graph

    watch = _draws.Watch()
    with watch.watching():
        second = trace_again()
    watch.check(trace_again)
    if where := first.graph.first_difference(second):
        _draws.refuse(f"differs in {where} when it is called again, as if it drew from a generator")


def trace(
    transform: Transform, fields: Fields, run_dry: DryRunner, tuple_fields: Sequence[str] = ()
) -> Traced:
    if not callable(transform):
        raise ArgumentError(f"transform must be a function of one sample, not {transform!r}")
    tracer = Tracer(run_dry, thread_of(transform))
    returned = _record(transform, fields, tracer, tuple_fields)
    _check_repeatable(transform, fields, tracer, tuple_fields)
    return _traced(tracer, returned)


def trace_generated(transform: Transform, fields: Fields) -> Traced:
    """Traces a transform of Forebay's own, which neither draws from a generator nor uses `fb.python`."""
    tracer = Tracer(None, thread_of(transform))
    return _traced(tracer, _record(transform, fields, tracer))


def _traced(tracer: Tracer, returned: Any) -> Traced:
    indices = iter(range(len(tracer.graph.outputs())))
    return Traced(tracer.graph, _nest.map_leaves(lambda _: next(indices), returned), tracer.callbacks)
