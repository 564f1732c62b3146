"""Making a tensor real where its class would otherwise show."""

from __future__ import annotations

import gc
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from .. import hooks
from .assembly import Output
from .tensor import RecordingTensor, made_real

_MOST_OBJECTS = 20_000
"""An object in a batch may refer to half of the program. The search goes breadth first, and ends here."""
_SCALARS = frozenset((str, int, float, bytes, bool, type(None)))
_LEAVES = (Output, torch.Tensor, type, ModuleType)


def _parts(item: Any) -> Any:
    kind = type(item)
    if issubclass(kind, np.ndarray):
        return item.flat if item.dtype == object else ()
    if kind is FunctionType:
        return *(item.__closure__ or ()), item.__defaults__
    return () if issubclass(kind, _LEAVES) else gc.get_referents(item)


def make_hidden_tensors_real(batch: Any) -> None:
    """Finds those that `export` could not replace, as in an iterator, a deque or an object with slots."""
    queue, seen = [batch], {id(batch)}
    for item in queue:
        if issubclass(type(item), RecordingTensor):
            made_real(item, "a batch in a container other than a list, tuple, dict or dataclass")
        elif len(queue) < _MOST_OBJECTS:
            for part in _parts(item):
                if type(part) not in _SCALARS and id(part) not in seen:
                    seen.add(id(part))
                    queue.append(part)


def _with_real_data(original: Any) -> Any:
    """`Parameter` asks whether `type(data) is torch.Tensor`."""

    def new_parameter(kind: type, data: Any = None, *args: Any, **kwargs: Any) -> Any:
        real = made_real(data, "a Parameter") if isinstance(data, RecordingTensor) else data
        return original(kind, real, *args, **kwargs)

    return new_parameter


@hooks.installer
def _install() -> None:
    hooks.redirect(torch.nn.Parameter.__new__, _with_real_data)
