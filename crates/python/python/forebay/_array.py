"""Operators on arrays of any type, and conditionals. On each sample they act as PyTorch's do."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _checks, _nest
from ._errors import GraphError
from ._spec import INTEGERS
from ._tracer import current, user_location
from ._value import Number, Value, apply, binary, dimension, dimensions, id_of, lift, operands

Dims: TypeAlias = int | Sequence[int] | None
Other: TypeAlias = Value | np.ndarray[Any, Any]


def ragged(x: Value) -> Value:
    """Marks an output whose samples may differ in shape, so that its batch arrives as a list."""
    return Value(current("ragged").graph, id_of("ragged", x), ragged=True)


def shape(x: Value) -> Value:
    """A sample's shape as int64, on the host. It does not wait for `x`, copy it or keep it alive.

    The result can be unpacked: `height, width, _ = fb.shape(image)`.
    """
    id_of("shape", x)
    return apply("shape", [x], length=x.ndim)


def _reduce(name: str, x: Value, dim: Dims, keepdim: bool) -> Value:
    dims = None if dim is None else dimensions(dim)
    return apply(name, [x], op=name, dims=dims, keepdim=_checks.boolean("keepdim", keepdim, GraphError))


def sum(x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    """The sum over `dim`, by default over all of a sample. Integers give int64."""
    return _reduce("sum", x, dim, keepdim)


def mean(x: Value, dim: Dims = None, keepdim: bool = False) -> Value:
    """The mean over `dim`, by default over all of a sample. Integers give float32."""
    return _reduce("mean", x, dim, keepdim)


def _extreme(name: str, pairwise: str, x: Value, dim: Dims | Other, keepdim: bool) -> Value:
    if isinstance(dim, Value | np.ndarray):
        return binary(pairwise, x, dim)
    return _reduce(name, x, dim, keepdim)


def min(x: Value, dim: Dims | Other = None, keepdim: bool = False) -> Value:
    """The least element over `dim`, as `torch.amin`; or of each pair, given a second value or an array."""
    return _extreme("min", "minimum", x, dim, keepdim)


def max(x: Value, dim: Dims | Other = None, keepdim: bool = False) -> Value:
    """The greatest element over `dim`, as `torch.amax`; or of each pair, given a second value or an array."""
    return _extreme("max", "maximum", x, dim, keepdim)


def clamp(x: Value, min: Any = None, max: Any = None) -> Value:
    """Keeps each element within the bounds, which are values, numbers or arrays. One may be left out."""
    if min is None and max is None:
        raise GraphError("clamp needs min or max")
    x = lift("clamp", x) if min is None else binary("maximum", x, min)
    return x if max is None else binary("minimum", x, max)


def where(condition: Value, if_true: Any, if_false: Any) -> Value:
    """Chooses each element from one of two values, numbers or arrays."""
    inputs, numbers = operands("where", if_true=if_true, if_false=if_false)
    return apply("where", [lift("where", condition), *inputs], **numbers)


def _join(name: str, values: Sequence[Any], dim: int) -> Value:
    if not isinstance(values, (tuple, list)):
        raise GraphError(f"{name} takes a list of values, not {type(values).__name__}")
    count, dim = (
        _checks.integer("the number of values", len(values), 1, 2**16 - 1, GraphError),
        dimension(dim),
    )
    inputs = [lift(name, value) for value in values]
    lengths = [1 if name == "stack" else value._length for value in inputs]
    known = dim == 0 and None not in lengths
    return apply(
        name, inputs, length=builtins.sum(filter(None, lengths)) if known else None, count=count, dim=dim
    )


def stack(values: Sequence[Any], dim: int = 0) -> Value:
    """Joins values of one shape along a new axis."""
    return _join("stack", values, dim)


def cat(values: Sequence[Any], dim: int = 0) -> Value:
    """Joins values along one of their axes."""
    return _join("cat", values, dim)


def one_hot(x: Value, num_classes: Number) -> Value:
    """int64 codes along a new last axis. A class outside the range is an error for its sample."""
    return apply("one_hot", [x], numbers={"num_classes": num_classes})


def _can_represent(dtype: str | None, number: float) -> bool:
    """Whether `dtype` can represent `number`. Float types are allowed to round."""
    if dtype not in (*INTEGERS, "bool"):
        return True
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low <= number <= high and number == int(number)


def cond(predicate: Value, if_true: Callable[..., Any], if_false: Callable[..., Any], *values: Any) -> Any:
    """Sends each sample through `if_true(*values)` or `if_false(*values)`, by a boolean scalar.

    Each function is traced, and runs only on its own samples. Both must return the same nest of
    values with the same types. They may use values from outside, and `fb.cond` again.
    """
    tracer = current("cond")
    if not (callable(if_true) and callable(if_false)):
        raise GraphError("cond takes a function for each branch; to choose between two values use fb.where")
    branch = tracer.graph.branch(id_of("cond", lift("cond", predicate)), user_location())
    nests = []
    for when, function in (True, if_true), (False, if_false):
        with tracer.inside((branch, when)):
            nests.append(function(*values))
    first, second = (dict(_nest.leaves(nest)) for nest in nests)
    if first.keys() != second.keys():
        raise GraphError(f"the branches of cond must return the same nest, not {nests[0]!r} and {nests[1]!r}")

    def merge(a: Any, b: Any) -> Value:
        # A bare number takes the type of the other branch's value.
        dtype = next((value.dtype for value in (a, b) if isinstance(value, Value)), None)
        dtype = "float32" if dtype is None and float in (type(a), type(b)) else dtype
        for number in a, b:
            if isinstance(number, (int, float)) and not _can_represent(dtype, number):
                raise GraphError(
                    f"one branch of cond gives {number!r}, and the other's {dtype} cannot hold it"
                )
        a, b = lift("cond", a, dtype), lift("cond", b, dtype)
        merged = tracer.graph.merge(branch, id_of("cond", a), id_of("cond", b))
        length = a._length if a._length == b._length else None
        return Value(tracer.graph, merged, ragged=a._ragged or b._ragged, length=length)

    merged = iter([merge(first[path], second[path]) for path in first])
    return _nest.map_leaves(lambda _: next(merged), nests[0])
