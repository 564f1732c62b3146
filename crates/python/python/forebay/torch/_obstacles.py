"""Telling PyTorch's and torchvision's own objects from those that behave otherwise."""

import torch

from .._errors import GraphError


class SlowPathWarning(UserWarning):
    """Says why a DataLoader makes samples on the CPU, as PyTorch's own does."""


class Obstacle(GraphError):
    """Something that has no equal in the graph. The message says what to do about it."""


def stock_class(thing: object, package: str, behaviour: tuple[str, ...] | None = None) -> type | None:
    """The class of `package` that `thing` is, if its own subclasses override none of its `behaviour`.

    Without a list, every method but those that make and print an object counts.
    """

    def is_behaviour(name: str, member: object) -> bool:
        if behaviour is not None:
            return name in behaviour
        is_code = callable(member) or isinstance(member, (property, staticmethod, classmethod))
        return is_code and name not in ("__init__", "__repr__", "__annotate_func__", "extra_repr")

    for kind in type(thing).__mro__:
        if f"{kind.__module__}.".startswith(f"{package}."):
            is_patched = any(callable(getattr(kind, name, None)) for name in getattr(thing, "__dict__", ()))
            is_hooked = isinstance(thing, torch.nn.Module) and (
                thing._forward_hooks or thing._forward_pre_hooks
            )
            return None if is_patched or is_hooked else kind
        if any(is_behaviour(name, member) for name, member in vars(kind).items()):
            break
    return None


def name_of(thing: object) -> str:
    return str(getattr(thing, "__qualname__", type(thing).__qualname__))
