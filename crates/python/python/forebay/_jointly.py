"""Adds an image operator to the graph, on one image or jointly on an image and what goes with it."""

from collections.abc import Mapping
from typing import Any, TypeVar

from . import _checks, _nest
from ._arguments import Key
from ._errors import GraphError
from ._tracer import current, user_location
from ._value import Value, apply, id_of, prepared

X = TypeVar("X")
"""An image, or a tuple, list or dict of images, boxes, masks, keypoints and labels."""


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
        apply_jointly(operator, x, numbers, key, **attributes)
        if is_nest
        else apply(operator, [x], numbers=numbers, key=key, **attributes)
    )
    return result  # type: ignore[no-any-return]


def apply_jointly(
    operator: str, nest: X, numbers: Mapping[str, Any], key: Key = None, **attributes: Any
) -> X:
    """Adds the nodes that apply an operator to the values of a nest, and gives a nest of their results."""
    graph = current(operator).graph
    text, arguments, name = prepared(operator, numbers, key, attributes)
    values = [id_of(operator, value) for _, value in _nest.leaves(nest)]
    results = iter(graph.together(operator, text, (values, arguments), user_location(), name))
    same: X = _nest.map_leaves(lambda given: Value(graph, next(results), ragged=given._ragged), nest)
    return same
