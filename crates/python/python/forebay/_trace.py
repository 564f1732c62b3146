"""Running a transform once, to record its graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _checks, _native, _nest
from ._errors import ArgumentError, FieldError, GraphError
from ._value import Value, id_of, tracing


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


Transform: TypeAlias = Callable[[Sample], Any]


@dataclass(frozen=True)
class Output:
    """One value that batches hold."""

    name: str
    dtype: str
    ragged: bool


@dataclass(frozen=True)
class Traced:
    graph: _native.Graph
    outputs: list[Output]
    nest: Any
    """What the transform returned, with each value replaced by its index in `outputs`."""


def trace(transform: Transform, fields: Sequence[tuple[str, _native.Spec]]) -> Traced:
    if not callable(transform):
        raise ArgumentError(f"transform must be a function of one sample, not {transform!r}")
    graph = _native.Graph()
    outputs = []
    token = tracing.set(graph)
    try:
        returned = transform(Sample({name: Value(graph, graph.field(name, spec)) for name, spec in fields}))
        for path, value in _nest.leaves(returned):
            name = _checks.printable(f"batch{path}")
            if not isinstance(value, Value):
                raise GraphError(
                    f"the transform must return a nest of traced values, but {name} is {value!r}"
                )
            graph.output(name, id_of("the transform", value), value._ragged)
            outputs.append(Output(name, value.dtype, value._ragged))
    finally:
        tracing.reset(token)
    indices = iter(range(len(outputs)))
    return Traced(graph, outputs, _nest.map_leaves(lambda _: next(indices), returned))
