"""A call of a torch function as a value, which can be compared, kept, and made on another tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

_MOST_CHANNELS = 4
_CONSTANTS = {
    bool,
    int,
    str,
    type(None),
    type(torch.FloatTensor),
    torch.dtype,
    torch.device,
    torch.memory_format,
}
_OPERAND = "operand"
_FLOATS = "floats"
_ONLY_FLOATS = frozenset([float])


class Unrecordable(Exception):
    """The call has to be made on real tensors."""


def require(condition: object) -> None:
    if not condition:
        raise Unrecordable


def is_plain(tensor: Any) -> bool:
    """Whether a real tensor is only values in host memory."""
    return bool(tensor.is_cpu and not tensor.requires_grad and tensor.layout is torch.strided)


def _frozen(value: Any) -> tuple[Any, Any]:
    """Equal results stand for equal bits and types, though Python takes 0.0, -0.0, 0 and False as equal."""
    kind = type(value)
    if kind is float:
        return float, value or repr(value)
    if kind in _CONSTANTS:
        return kind, value
    if (kind is tuple or kind is list) and len(value) <= _MOST_CHANNELS:
        # The usual mean and std need no call for each number.
        is_plain_floats = _ONLY_FLOATS.issuperset(map(type, value)) and all(value)
        return (_FLOATS, (kind, *value)) if is_plain_floats else (kind, tuple(map(_frozen, value)))
    if kind is torch.Tensor and value.numel() <= _MOST_CHANNELS and is_plain(value):
        return kind, (value.dtype, _frozen(value.tolist()))
    if isinstance(value, (np.integer, np.floating)):
        return _frozen(value.item())
    raise Unrecordable


def _thawed(frozen: tuple[Any, Any], operand: Any = None) -> Any:
    kind, value = frozen
    if kind == _OPERAND:
        return operand
    if kind is float:
        return float(value)
    if kind == _FLOATS:
        return value[0](value[1:])
    if kind is torch.Tensor:
        return torch.tensor(_thawed(value[1]), dtype=value[0], device="cpu")
    return kind(_thawed(item) for item in value) if kind in (list, tuple) else value


class Call(NamedTuple):
    """Beside its operand, a call takes only constants, and at most one number for each channel."""

    function: Callable[..., Any]
    args: tuple[tuple[Any, Any], ...]
    kwargs: tuple[tuple[str, tuple[Any, Any]], ...]
    default_dtype: Any
    """It decides what dividing integers gives, so cached results must depend on it."""

    @classmethod
    def of(
        cls, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], operand: object
    ) -> Call:
        """`operand` is the argument that each use of the call supplies anew."""
        return cls(
            function,
            tuple([(_OPERAND, None) if value is operand else _frozen(value) for value in args]),
            tuple([(name, _frozen(value)) for name, value in kwargs.items()]),
            torch.get_default_dtype(),
        )

    @classmethod
    def with_constants(cls, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
        """The operand comes first."""
        return cls.of(function, (_OPERAND, *args), kwargs, _OPERAND)

    def __call__(self, operand: Any) -> Any:
        return self.function(
            *(_thawed(value, operand) for value in self.args),
            **{name: _thawed(value) for name, value in self.kwargs},
        )


@functools.cache
def cast(dtype: Any) -> Call:
    return Call.with_constants(torch.Tensor.to, dtype)


ROUND = Call.with_constants(torch.round)
