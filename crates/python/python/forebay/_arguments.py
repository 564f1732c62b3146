"""Checks the arguments of image operators, and gives them the form that Rust reads."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

from . import _checks
from ._errors import GraphError
from ._value import Numbers

Key: TypeAlias = str | int | None

Fill: TypeAlias = "Numbers | Mapping[str, Numbers] | None"
"""A level, one for each channel, or a dict with those of the "image" and the "masks"."""

Points: TypeAlias = "Sequence[Numbers] | Numbers | None"
"""Points as pairs `(x, y)`, or their numbers in a row."""

# In the order of Pillow's constants.
_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming", "mks2013", "mks2021")


def filter_name(interpolation: Any, antialias: bool | None = True) -> str:
    """Takes a name, a torchvision InterpolationMode or a Pillow constant."""
    name = getattr(interpolation, "value", interpolation)
    name = dict(enumerate(_FILTERS)).get(name, name) if isinstance(name, int) else name
    name = "nearest" if name == "nearest-exact" else name
    name = _checks.choice("interpolation", name, _FILTERS, GraphError)
    if antialias is False and name != "nearest":
        raise GraphError("antialias=False is not available: like Pillow, Forebay always antialiases")
    return str(name)


def flag(name: str, value: Any) -> bool:
    return _checks.boolean(name, value, GraphError)


def default(given: Any, otherwise: Any = ()) -> Any:
    """`given`, or `otherwise` in place of None. To an operator, `()` means that the argument was left out."""
    return otherwise if given is None else given


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Takes one of the names, or a member of torchvision's enum for it."""
    return _checks.choice(name, getattr(value, "value", value), choices, GraphError)


def flat_points(points: Any) -> Any:
    points = points.tolist() if hasattr(points, "tolist") else default(points)
    if not isinstance(points, (tuple, list)):
        return points
    return [number for point in points for number in (point if isinstance(point, (tuple, list)) else [point])]
