"""Random values for each sample, drawn on the host.

A draw depends on the seed, the epoch, the sample's position and the node's key, and on nothing else.
The key is `key=`, or else the function's name and its ordinal in the transform. The result is a
scalar, or has `shape=`, or has the shape of `like=`, whose content is neither read nor waited for.
Parameters and lengths may be traced values.
"""

from typing import Any

from ._value import Number, Numbers, Value, apply, lengths, terms

__all__ = ["coin_flip", "integers", "normal", "uniform"]


def _draw(name: str, shape: "Numbers | None", like: Value | None, key: object, **parameters: Any) -> Value:
    arguments: list[Value] = []
    distribution = {
        name: {label: terms(name, label, given, arguments) for label, given in parameters.items()}
    }
    dims = terms(name, "shape", () if shape is None else lengths(shape), arguments)
    inputs = arguments if like is None else [like, *arguments]
    length = int(dims[0]) if dims and isinstance(dims[0], float) else None
    return apply(
        name, inputs, key=key, length=length, distribution=distribution, shape=dims, like=like is not None
    )


def uniform(
    low: Number = 0.0,
    high: Number = 1.0,
    *,
    shape: "Numbers | None" = None,
    like: Value | None = None,
    key: str | int | None = None,
) -> Value:
    """float32 from `low` to below `high`."""
    return _draw("uniform", shape, like, key, low=low, high=high)


def normal(
    mean: Number = 0.0,
    std: Number = 1.0,
    *,
    shape: "Numbers | None" = None,
    like: Value | None = None,
    key: str | int | None = None,
) -> Value:
    """Normally distributed float32."""
    return _draw("normal", shape, like, key, mean=mean, std=std)


def integers(
    low: Number,
    high: Number,
    *,
    shape: "Numbers | None" = None,
    like: Value | None = None,
    key: str | int | None = None,
) -> Value:
    """int64 from `low` to below `high`."""
    return _draw("integers", shape, like, key, low=low, high=high)


def coin_flip(
    p: Number = 0.5,
    *,
    shape: "Numbers | None" = None,
    like: Value | None = None,
    key: str | int | None = None,
) -> Value:
    """True with probability `p`."""
    return _draw("coin_flip", shape, like, key, p=p)
