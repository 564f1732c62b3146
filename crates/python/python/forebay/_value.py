"""Traced values, and the functions that add nodes to the graph being traced."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from . import _checks, _inputs, _native
from ._errors import GraphError
from ._spec import dtype_name
from ._tracer import current, user_location

# Attributes of PyTorch's tensors that traced values lack, each with what to write instead.
_TORCH_REPLACEMENTS = {
    **{name: f"fb.{name}(x)" for name in ("shape", "sum", "mean", "min", "max")},
    **dict.fromkeys(("float", "half", "long", "int", "type"), "x.astype(dtype)"),
    "size": "fb.shape(x)",
    "cuda": "x.gpu()",
    "view": "x.reshape(shape)",
}


def _method(name: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    return lambda self, other: binary(name, other, self) if reflected else binary(name, self, other)


class Value:
    """A field of the sample, or something made from fields, while a transform is traced.

    It stands for every sample of every batch, so it has a type but no content. Arithmetic,
    comparisons and indexing mean what they mean for one PyTorch tensor.
    """

    __slots__ = ("_graph", "_id", "_length", "_ragged")
    __array_ufunc__ = None  # Makes NumPy leave `array + value` to this class's reflected operators.

    def __init__(
        self, graph: _native.Graph, id: _native.Id, *, ragged: bool = False, length: int | None = None
    ) -> None:
        self._graph = graph
        self._id = id
        self._ragged = ragged
        self._length = length  # The length of the first axis, if that is known while tracing.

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
        moved = self._graph.move_to(id_of("to", self), gpu, user_location())
        return Value(self._graph, moved, ragged=self._ragged, length=self._length)

    def cpu(self) -> Value:
        """This value on the host. Values computed from it stay on the host until a call of `gpu()`."""
        return self.to("cpu")

    def gpu(self) -> Value:
        """This value on the loader's GPU."""
        return self.to("gpu")

    def astype(self, dtype: Any) -> Value:
        """Converts the elements. Floats are truncated to integers, and integers wrap."""
        dtype = dtype_name(dtype, GraphError)
        return self if dtype == self.dtype else apply("astype", [self], length=self._length, dtype=dtype)

    def _viewable(self) -> Value:
        return apply("contiguous", [self]) if self._graph.spec(self._id).channels_last else self

    def reshape(self, *shape: Any) -> Value:
        """A view with another shape, in which one length may be -1. Lengths may be traced values."""
        return apply(
            "reshape", [self._viewable()], numbers={"shape": lengths(shape[0] if len(shape) == 1 else shape)}
        )

    def squeeze(self, dim: int | None = None) -> Value:
        """A view without axis `dim`, which must have length 1. A vector needs no `dim`."""
        if dim is None and self.ndim != 1:
            raise GraphError("squeeze needs a dim, because a value's rank is fixed before any shape is known")
        return apply("squeeze", [self._viewable()], dim=dimension(dim or 0))

    def unsqueeze(self, dim: int) -> Value:
        """A view with a new axis of length 1 at `dim`."""
        return apply("unsqueeze", [self._viewable()], dim=dimension(dim))

    def permute(self, *dims: Any) -> Value:
        """A copy whose axis `i` is this value's `dims[i]`."""
        return apply("permute", [self], dims=dimensions(dims[0] if len(dims) == 1 else dims))

    def __getitem__(self, index: Any) -> Value:
        """Takes integers, slices, None, `...` and one list of integers. Integers may be traced values."""
        parts = list(index) if isinstance(index, tuple) else [index]
        listed = [at for at, part in enumerate(parts) if isinstance(part, list) or _has_axes(part)]
        if len(listed) == 1 and len(parts[listed[0]]):
            at = listed[0]
            picks = [self[(*parts[:at], each, *parts[at + 1 :])] for each in parts[at]]
            # Stack along the axis that the list indexes. Its number is the count of axes that the earlier
            # parts keep. After `...` that count is unknown, so count the later parts from the end.
            from_end = any(part is ... for part in parts[:at])
            kept = sum(
                part is None or isinstance(part, slice)
                for part in (parts[at + 1 :] if from_end else parts[:at])
            )
            return apply("stack", picks, count=len(picks), dim=-1 - kept if from_end else kept)
        arguments: list[Value] = []
        subscripts = [_subscript(part, arguments) for part in parts]
        known = self._length is not None and isinstance(index, slice) and not arguments and index.step != 0
        length = len(range(self._length or 0)[index]) if known else None
        return apply("index", [self, *arguments], length=length, subscripts=subscripts)

    def __iter__(self) -> Iterator[Value]:
        if self._length is None:
            raise GraphError("the length of this traced value is not known while tracing; index it instead")
        return (self[at] for at in range(self._length))

    def __neg__(self) -> Value:
        return apply("neg", [self], length=self._length, op="neg")

    def __abs__(self) -> Value:
        return apply("abs", [self], length=self._length, op="abs")

    def __invert__(self) -> Value:
        return apply("bitwise_not", [self], length=self._length, op="bitwise_not")

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("sub"), _method("sub", True)
    __mul__, __rmul__ = _method("mul"), _method("mul", True)
    __truediv__, __rtruediv__ = _method("div"), _method("div", True)
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _method("floor_divide", True)
    __mod__, __rmod__ = _method("remainder"), _method("remainder", True)
    __pow__, __rpow__ = _method("pow"), _method("pow", True)
    __and__, __rand__ = _method("bitwise_and"), _method("bitwise_and", True)
    __or__, __ror__ = _method("bitwise_or"), _method("bitwise_or", True)
    __xor__, __rxor__ = _method("bitwise_xor"), _method("bitwise_xor", True)
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")

    def __eq__(self, other: object) -> Value:  # type: ignore[override]
        return binary("eq", self, other)

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return binary("ne", self, other)

    def __hash__(self) -> NoReturn:
        raise GraphError(
            "a traced value cannot be looked up in a set or a dict, as it stands for all samples. "
            "Compare it with ==, and choose with fb.where or fb.cond"
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            hint = f"; use {_TORCH_REPLACEMENTS[name]}" if name in _TORCH_REPLACEMENTS else ""
            raise AttributeError(f"a traced value has no attribute {name!r}{hint}")

    def __bool__(self) -> NoReturn:
        raise GraphError(
            "a traced value has no truth value: the transform runs once, for all samples. "
            "Use fb.cond(predicate, if_true, if_false) to choose for each sample"
        )

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise GraphError(
            "a traced value has no content. Use fb's operators on it, or run your code in fb.python"
        )

    __int__ = __float__ = __array__

    def __repr__(self) -> str:
        return f"<forebay.Value {self._graph.spec(self._id)}>"


Number: TypeAlias = "float | Value"
"""A number that is fixed, or comes from the graph for each sample."""
Numbers: TypeAlias = "Number | Sequence[Number]"


def id_of(operator: str, value: object) -> _native.Id:
    if not isinstance(value, Value):
        raise GraphError(
            f"{operator} takes a value made from the sample's fields, not {type(value).__name__}"
        )
    if value._graph is not current(operator).graph:
        raise GraphError(f"{operator} was given a value from another transform")
    return value._id


def dimension(dim: Any) -> int:
    return _checks.integer("dim", dim, -64, 64, GraphError)


def dimensions(dims: Any) -> list[int]:
    return [dimension(dim) for dim in (dims if isinstance(dims, (tuple, list)) else [dims])]


def lengths(shape: Any) -> Any:
    """Splits a traced shape into one value for each axis, so that the rank is known while tracing."""
    return list(shape) if isinstance(shape, Value) and shape.ndim > 0 else shape


def terms(operator: str, name: str, given: Any, arguments: list[Value]) -> list[Any]:
    """Encodes an argument for Rust, as a list of numbers and references to traced values.

    Each traced value is appended to `arguments`, and its reference is its index there.
    """
    if hasattr(given, "tolist"):
        given = given.tolist()
    found: list[Any] = []
    for term in given if isinstance(given, (tuple, list)) else [given]:
        term = term.tolist() if hasattr(term, "tolist") else term
        if isinstance(term, Value):
            found.append({"input": len(arguments)})
            arguments.append(term)
        elif isinstance(term, (int, float)) and abs(term) < 1e300 and math.isfinite(term):
            found.append(float(term))
        else:
            raise GraphError(
                f"{operator}: {name} must be made of finite numbers or traced values, not {given!r}"
            )
    return found


def _has_axes(given: object) -> bool:
    return len(getattr(given, "shape", ())) > 0


def _subscript(part: Any, arguments: list[Value]) -> Any:
    def position(given: Any) -> list[Any]:
        if (
            isinstance(given, (bool, np.bool_))
            or _has_axes(given)
            or not (isinstance(given, Value) or hasattr(given, "__index__"))
        ):
            raise GraphError(
                f"an index is made of integers, slices, None, ... and one list of integers, not {given!r}"
            )
        return terms("index", "an index", given, arguments)

    if part is None or part is ...:
        return "new_axis" if part is None else "rest"
    if isinstance(part, slice):
        bounds = {"start": part.start, "stop": part.stop, "step": part.step}
        return {"slice": {name: position(bound) for name, bound in bounds.items() if bound is not None}}
    return {"at": position(part)}


def prepared(
    operator: str, numbers: Mapping[str, Any] | None, key: object, attributes: Mapping[str, Any]
) -> tuple[str, list[_native.Id], str | None]:
    """A node's attributes as JSON, the ids of the traced values that they refer to, and its random key."""
    if key is not None and not isinstance(key, (str, int)):
        raise GraphError(f"{operator}: key must be a string or an integer, not {key!r}")
    arguments: list[Value] = []
    found = {name: terms(operator, name, given, arguments) for name, given in (numbers or {}).items()}
    ids = [id_of(operator, argument) for argument in arguments]
    return json.dumps({**attributes, **found}), ids, None if key is None else _checks.printable(key)


def apply(
    operator: str,
    values: Sequence[object],
    *,
    numbers: Mapping[str, Any] | None = None,
    key: object = None,
    length: int | None = None,
    **attributes: Any,
) -> Value:
    """Adds an operator to the graph. `numbers` are the attributes that may hold traced values."""
    graph = current(operator).graph
    text, arguments, key = prepared(operator, numbers, key, attributes)
    inputs = [id_of(operator, value) for value in values] + arguments
    return Value(graph, graph.apply(operator, text, inputs, user_location(), key)[0], length=length)


def lift(operator: str, given: Any, dtype: str | None = None) -> Value:
    """Makes a number or an array a constant, typed as by `torch.tensor`. A traced value is returned."""
    if isinstance(given, Value):
        return given
    if isinstance(given, (tuple, list)) and any(isinstance(item, Value) for item in given):
        items = [lift(operator, item) for item in given]
        return apply("stack", items, length=len(items), count=len(items), dim=0)
    try:
        spec = _inputs.spec_of(given)
        if spec.dtype in ("bytes", "text"):
            raise TypeError(f"it is {type(given).__name__}")
        if _inputs.is_plain(given) and dtype == "bfloat16":
            return lift(operator, given, "float32").astype(dtype)
        if _inputs.is_plain(given):
            spec = _native.Spec(dtype or spec.dtype.replace("float64", "float32"), spec.ndim, None)
        shape, data = _inputs.host_sample(spec, given)
    except (TypeError, ValueError) as error:
        raise GraphError(f"{operator} takes traced values, numbers and arrays, but {error}") from None
    return apply(
        "constant", [], length=shape[0] if shape else None, dtype=spec.dtype, shape=shape, data=data.hex()
    )


def operands(operator: str, **given: Any) -> tuple[list[Value], dict[str, Any]]:
    """Splits operands into graph inputs and bare numbers. The numbers become attributes of the node."""
    inputs = []
    numbers: dict[str, Any] = {}
    for name, operand in given.items():
        operand = operand.item() if isinstance(operand, np.generic) else operand
        if isinstance(operand, bool):
            numbers[name] = {"bool": operand}
        elif isinstance(operand, int):
            numbers[name] = {"int": _checks.integer("an operand", operand, -(2**63), 2**63 - 1, GraphError)}
        elif isinstance(operand, float):
            numbers[name] = {"float": repr(operand)}
        else:
            inputs.append(lift(operator, operand))
    return inputs, numbers


def binary(name: str, left: Any, right: Any) -> Value:
    inputs, numbers = operands(name, left=left, right=right)
    vectors = [value._length if value.ndim == 1 else None for value in inputs if value.ndim > 0]
    length = vectors[0] if len(set(vectors)) == 1 else None
    return apply(name, inputs, length=length, op=name, **numbers)
