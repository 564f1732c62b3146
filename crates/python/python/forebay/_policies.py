"""Random choices among operations, erasing, and the mixing of samples."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _checks, random
from ._arguments import Key, default
from ._array import cond
from ._errors import GraphError
from ._jointly import X, apply_jointly, transformed
from ._value import Number, Numbers, Value

Function: TypeAlias = Callable[[Any], Any]


def _functions(operator: str, given: Any) -> list[Function]:
    functions = list(given) if isinstance(given, (tuple, list)) else [given]
    if not functions or not all(map(callable, functions)):
        raise GraphError(f"{operator} takes a list of functions of one argument, not {given!r}")
    return functions


def in_turn(x: Any, steps: Sequence[Function]) -> Any:
    return functools.reduce(lambda x, step: step(x), steps, x)


def random_apply(x: X, transforms: Function | Sequence[Function], p: Number = 0.5, *, key: Key = None) -> X:
    """With probability `p`, applies a function, or several in turn."""
    applied = functools.partial(in_turn, steps=_functions("random_apply", transforms))
    result: X = cond(random.coin_flip(p, key=key), applied, lambda x: x, x)
    return result


def random_choice(
    x: X, transforms: Sequence[Function], p: Sequence[float] | None = None, *, key: Key = None
) -> X:
    """Applies one of the functions, chosen in proportion to `p`."""
    functions = _functions("random_choice", transforms)
    weights = _checks.vector("p", default(p, [1] * len(functions)), "iuf", "numbers")
    if len(weights) != len(functions) or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise GraphError(f"random_choice needs a weight of at least 0 for each function, not {p!r}")
    result: X = switch(random.uniform(key=key), (weights.cumsum() / weights.sum()).tolist(), functions, x)
    return result


def switch(number: Value, ends: Sequence[float], functions: Sequence[Function], x: Any) -> Any:
    """Applies the first function whose end lies above `number`."""
    half = len(functions) // 2
    if not half:
        return functions[0](x)
    below, above = (
        functools.partial(switch, number, ends[part], functions[part])
        for part in (slice(half), slice(half, None))
    )
    return cond(number < ends[half - 1], below, above, x)


def random_erasing(
    x: X,
    p: Number = 0.5,
    scale: Numbers = (0.02, 0.33),
    ratio: Numbers = (0.3, 3.3),
    value: "Numbers | str" = 0,
    *,
    key: Key = None,
) -> X:
    """Overwrites a random rectangle with `value`. After `normalize`, "random" writes normal noise."""
    noise = isinstance(value, str) and bool(_checks.choice("value", value, ["random"], GraphError))
    numbers = {"p": p, "scale": scale, "ratio": ratio, "value": 0 if noise else value}
    return transformed("random_erasing", x, numbers, key, noise=noise)


def _mix(name: str, pair: X, alpha: float, num_classes: int | None, key: Key) -> X:
    if not isinstance(alpha, (int, float, np.floating)) or not 0 < alpha < np.inf:
        raise GraphError(f"{name}: alpha must be a number above 0, not {alpha!r}")
    if num_classes is not None:
        num_classes = _checks.integer("num_classes", num_classes, 1, 2**31, GraphError)
    return apply_jointly(name, pair, {}, key, alpha=float(alpha), num_classes=num_classes)


def mixup(pair: X, alpha: float = 1.0, num_classes: int | None = None, *, key: Key = None) -> X:
    """Blends `(image, label)`, after `normalize`, with the valid sample before it in the batch.

    The label becomes float32 probabilities. Without `num_classes` it must be those already.
    """
    return _mix("mixup", pair, alpha, num_classes, key)


def cutmix(pair: X, alpha: float = 1.0, num_classes: int | None = None, *, key: Key = None) -> X:
    """As `mixup`, but pastes in a rectangle of the other image."""
    return _mix("cutmix", pair, alpha, num_classes, key)
