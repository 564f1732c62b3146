"""Rotations, affine maps and perspectives. They take what the other geometric operators take."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from ._together import Fill, Key, X, default, flag, warped
from ._value import Number, Numbers

Choice: TypeAlias = "Numbers | None"


def rotate(
    x: X,
    angle: Number,
    interpolation: Any = "nearest",
    expand: bool = False,
    center: Choice = None,
    fill: Fill = None,
) -> X:
    """Turns counter-clockwise by `angle` degrees about `center`, `(x, y)`. `expand` keeps the corners."""
    return warped(
        "rotate",
        x,
        {"angle": angle, "center": default(center)},
        interpolation,
        fill,
        expand=flag("expand", expand),
    )


def random_rotation(
    x: X,
    degrees: Numbers,
    interpolation: Any = "nearest",
    expand: bool = False,
    center: Choice = None,
    fill: Fill = 0,
    *,
    key: Key = None,
) -> X:
    """Turns by an angle from `(low, high)` degrees, or by at most one number either way."""
    numbers = {"degrees": degrees, "center": default(center)}
    return warped("random_rotation", x, numbers, interpolation, fill, key, expand=flag("expand", expand))


def affine(
    x: X,
    angle: Number,
    translate: Numbers,
    scale: Number,
    shear: Numbers,
    interpolation: Any = "nearest",
    fill: Fill = None,
    center: Choice = None,
) -> X:
    """Turns clockwise, moves by `(x, y)` pixels, scales, and shears by one or two angles."""
    numbers = {
        "angle": angle,
        "translate": translate,
        "scale": scale,
        "shear": shear,
        "center": default(center),
    }
    return warped("affine", x, numbers, interpolation, fill)


def random_affine(
    x: X,
    degrees: Numbers,
    translate: Choice = None,
    scale: Choice = None,
    shear: Choice = None,
    interpolation: Any = "nearest",
    fill: Fill = 0,
    center: Choice = None,
    *,
    key: Key = None,
) -> X:
    """An affine map within bounds. `translate` is the most that it moves, as shares of width and height."""
    numbers = {
        "degrees": degrees,
        "translate": default(translate, (0, 0)),
        "scale": default(scale, (1, 1)),
        "shear": default(shear, 0),
        "center": default(center),
    }
    return warped("random_affine", x, numbers, interpolation, fill, key)


def _flat(points: Any) -> Any:
    points = points.tolist() if hasattr(points, "tolist") else default(points)
    if not isinstance(points, (tuple, list)):
        return points
    return [number for point in points for number in (point if isinstance(point, (tuple, list)) else [point])]


def perspective(
    x: X,
    startpoints: "Sequence[Numbers] | Numbers | None",
    endpoints: "Sequence[Numbers] | Numbers | None",
    interpolation: Any = "bilinear",
    fill: Fill = None,
    coefficients: Choice = None,
) -> X:
    """Moves four points `(x, y)` from `startpoints` to `endpoints`, or follows Pillow's `coefficients`."""
    numbers = {
        "startpoints": _flat(startpoints),
        "endpoints": _flat(endpoints),
        "coefficients": default(coefficients),
    }
    return warped("perspective", x, numbers, interpolation, fill)


def random_perspective(
    x: X,
    distortion_scale: Number = 0.5,
    p: Number = 0.5,
    interpolation: Any = "bilinear",
    fill: Fill = 0,
    *,
    key: Key = None,
) -> X:
    """With probability `p`, moves each corner inwards by up to `distortion_scale` of half the image."""
    return warped(
        "random_perspective", x, {"distortion_scale": distortion_scale, "p": p}, interpolation, fill, key
    )
