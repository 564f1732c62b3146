"""Traced values, and the adding of nodes to the graph that is being traced."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any, NoReturn, TypeAlias

from . import _checks, _native
from ._errors import GraphError

tracing: ContextVar[_native.Graph | None] = ContextVar("tracing", default=None)
"""The graph of the transform that is running."""

_PACKAGE = os.path.dirname(__file__) + os.sep


def user_location() -> str:
    """The file and line of the innermost caller outside this package."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return _checks.printable(f"{frame.f_code.co_filename}:{frame.f_lineno}") if frame else ""


class Value:
    """A field of the sample, or something made from fields, while a transform is traced.

    It stands for every sample of every batch, so it has a type but no content.
    """

    __slots__ = ("_graph", "_id", "_ragged")

    def __init__(self, graph: _native.Graph, id: _native.Id, ragged: bool = False) -> None:
        self._graph = graph
        self._id = id
        self._ragged = ragged

    @property
    def dtype(self) -> str:
        """The element type's name, or "bytes" or "text"."""
        return self._graph.spec(self._id).dtype

    @property
    def ndim(self) -> int:
        """The number of axes of one sample."""
        return self._graph.spec(self._id).ndim

    @property
    def layout(self) -> str | None:
        """The names of the axes, such as "HWC", if they have any."""
        return self._graph.spec(self._id).layout

    def to(self, side: str) -> Value:
        """This value on the "cpu" or the "gpu". Nothing is copied if it is there, or there is no GPU."""
        gpu = _checks.choice("side", side, ("cpu", "gpu"), GraphError) == "gpu"
        return Value(
            self._graph, current_graph("to").move_to(id_of("to", self), gpu, user_location()), self._ragged
        )

    def cpu(self) -> Value:
        """This value on the host, where what is made from it stays until a `gpu()`."""
        return self.to("cpu")

    def gpu(self) -> Value:
        """This value on the loader's GPU."""
        return self.to("gpu")

    def __bool__(self) -> NoReturn:
        raise GraphError(
            "a traced value has no truth value: the transform runs once, for all samples. "
            "Use fb.cond(predicate, if_true, if_false) to choose for each sample"
        )

    def __repr__(self) -> str:
        return f"<forebay.Value {self._graph.spec(self._id)}>"


Number: TypeAlias = "float | Value"
"""A number that is fixed, or comes from the graph for each sample."""
Numbers: TypeAlias = "Number | Sequence[Number]"


def current_graph(operator: str) -> _native.Graph:
    graph = tracing.get()
    if graph is None:
        raise GraphError(
            f"{operator} can only be used inside a transform that is given to fb.Loader or fb.Pipeline"
        )
    return graph


def id_of(operator: str, value: object) -> _native.Id:
    if not isinstance(value, Value):
        raise GraphError(
            f"{operator} takes a value made from the sample's fields, not {type(value).__name__}"
        )
    if value._graph is not current_graph(operator):
        raise GraphError(f"{operator} was given a value from another transform")
    return value._id


def _terms(operator: str, name: str, given: Any, inputs: list[Value]) -> list[Any]:
    """An argument as Rust reads it: numbers, and references to the `inputs` that it adds."""
    if hasattr(given, "tolist"):
        given = given.tolist()
    terms: list[Any] = []
    for term in given if isinstance(given, (tuple, list)) else [given]:
        term = term.tolist() if hasattr(term, "tolist") else term
        if isinstance(term, Value):
            terms.append({"input": len(inputs)})
            inputs.append(term)
        elif isinstance(term, (int, float)) and abs(term) < 1e300 and math.isfinite(term):
            terms.append(float(term))
        else:
            raise GraphError(
                f"{operator}: {name} must be made of finite numbers or traced values, not {given!r}"
            )
    return terms


def apply(
    operator: str,
    data: Sequence[object],
    *,
    numbers: Mapping[str, Any] | None = None,
    key: object = None,
    **attributes: Any,
) -> Value:
    """Adds an operator. Its `numbers` are the attributes that may come from the graph."""
    graph = current_graph(operator)
    if key is not None and not isinstance(key, (str, int)):
        raise GraphError(f"{operator}: key must be a string or an integer, not {key!r}")
    arguments: list[Value] = []
    for name, given in (numbers or {}).items():
        attributes[name] = _terms(operator, name, given, arguments)
    inputs = [id_of(operator, value) for value in (*data, *arguments)]
    key = None if key is None else _checks.printable(key)
    return Value(graph, graph.apply(operator, json.dumps(attributes), inputs, user_location(), key)[0])


def ragged(x: Value) -> Value:
    """Marks an output whose samples may differ in shape. It arrives as a list."""
    return Value(current_graph("ragged"), id_of("ragged", x), ragged=True)
