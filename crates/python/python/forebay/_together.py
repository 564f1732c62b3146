"""What image operators share: each takes an image, or a nest of an image and what goes with it."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from . import _checks, _nest
from ._errors import GraphError
from ._tracer import current, user_location
from ._value import Numbers, Value, apply, id_of, prepared

X = TypeVar("X")
"""An image, or a tuple, list or dict of images, boxes, masks, keypoints and labels."""

Key: TypeAlias = str | int | None

Fill: TypeAlias = "Numbers | Mapping[str, Numbers] | None"
"""A level, one for each channel, or a dict with those of the "image" and the "masks"."""

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}


def filter_name(interpolation: Any, antialias: bool | None = True) -> str:
    """Takes a name, a torchvision InterpolationMode or a Pillow constant."""
    name = getattr(interpolation, "value", interpolation)
    name = _PILLOW_FILTERS.get(name, name) if isinstance(name, int) else name
    name = "nearest" if name == "nearest-exact" else name
    name = _checks.choice("interpolation", name, _PILLOW_FILTERS.values(), GraphError)
    if antialias is False and name != "nearest":
        raise GraphError("antialias=False is not available: like Pillow, Forebay always antialiases")
    return str(name)


def flag(name: str, value: Any) -> bool:
    return _checks.boolean(name, value, GraphError)


def default(given: Any, otherwise: Any = ()) -> Any:
    """What stands for an argument that is None. No numbers leave the choice to the operator."""
    return otherwise if given is None else given


def transformed(operator: str, x: X, numbers: Mapping[str, Any], key: Key = None, **attributes: Any) -> X:
    """Adds an operator on an image, or with one draw on all of a nest."""
    if isinstance(fills := numbers.get("fill"), Mapping):
        for name in fills:
            _checks.choice("fill", name, ("image", "masks"), GraphError)
        numbers = {**numbers, "fill": fills.get("image", 0)}
        attributes["mask_fill"] = _checks.integer(
            "the fill of masks", fills.get("masks", 0), 0, 255, GraphError
        )
    is_nest = isinstance(x, (tuple, list, Mapping))
    result: Any = (
        together(operator, x, numbers, key, **attributes)
        if is_nest
        else apply(operator, [x], numbers=numbers, key=key, **attributes)
    )
    return result  # type: ignore[no-any-return]


def warped(
    operator: str,
    x: X,
    numbers: Mapping[str, Any],
    interpolation: Any,
    fill: Fill,
    key: Key = None,
    **attributes: Any,
) -> X:
    """As `transformed`, for an operator with a filter and a fill."""
    numbers = {**numbers, "fill": default(fill, 0)}
    return transformed(operator, x, numbers, key, interpolation=filter_name(interpolation), **attributes)


def together(operator: str, nest: X, numbers: Mapping[str, Any], key: Key = None, **attributes: Any) -> X:
    graph = current(operator).graph
    text, arguments, name = prepared(operator, numbers, key, attributes)
    values = [id_of(operator, value) for _, value in _nest.leaves(nest)]
    results = iter(graph.together(operator, text, (values, arguments), user_location(), name))
    same: X = _nest.map_leaves(lambda given: Value(graph, next(results), ragged=given._ragged), nest)
    return same
