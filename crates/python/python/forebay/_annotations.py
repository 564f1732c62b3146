"""Boxes, masks and keypoints: values that geometric operators take along with their image."""

from collections.abc import Iterable
from typing import Any

from . import _checks, _nest
from ._arguments import Key, default
from ._errors import GraphError
from ._jointly import X, apply_jointly
from ._value import Number, Numbers, Value, apply


def as_boxes(x: Value) -> Value:
    """Marks float32 N x 4 as boxes: left, top, right and bottom, in pixels."""
    return apply("annotate", [x], layout="NB")


def as_masks(x: Value) -> Value:
    """Marks uint8 N x H x W as masks. A semantic mask is H x W, or an image decoded with mode "P"."""
    return apply("annotate", [x], layout="NHW")


def _pairs(given: Any) -> list[list[int]]:
    try:
        pairs = [(left, right) for left, right in given]
    except (TypeError, ValueError):
        raise GraphError(f"pairs must be a list such as [(1, 2), (3, 4)], not {given!r:.80}") from None
    return [
        [_checks.integer("a keypoint's index", at, 0, 2**31, GraphError) for at in pair] for pair in pairs
    ]


def as_keypoints(x: Value, pairs: Iterable[Iterable[int]] | None = None) -> Value:
    """Marks float32 N x K x 3 as keypoints: x, y and a visibility, which may be left out.

    `pairs` are the indices of those that change places in a flip, such as the left eye's and the
    right's. By default they keep the pairs that they have, as those of `coco` do by their names.
    """
    return apply("annotate", [x], layout="NKP", pairs=None if pairs is None else _pairs(pairs))


def as_labels(x: Value) -> Value:
    """Marks numbers with a row for each box, which `sanitize_bounding_boxes` then drops with its box."""
    return apply("annotate", [x], layout="N")


def random_iou_crop(
    x: X,
    min_scale: Number = 0.3,
    max_scale: Number = 1.0,
    min_aspect_ratio: Number = 0.5,
    max_aspect_ratio: Number = 2.0,
    sampler_options: "Numbers | None" = None,
    trials: Number = 40,
    *,
    key: Key = None,
) -> X:
    """SSD's crop of an image and its boxes. Follow it with `sanitize_bounding_boxes`.

    A box whose centre falls outside becomes empty.
    """
    numbers = {
        "scale": (min_scale, max_scale),
        "ratio": (min_aspect_ratio, max_aspect_ratio),
        "sampler_options": default(sampler_options, (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)),
        "trials": trials,
    }
    return apply_jointly("random_iou_crop", x, numbers, key)


def _marked(path: str, value: Any) -> Any:
    """A vector under the key "labels" is the boxes' labels, as in torchvision."""
    is_vector = isinstance(value, Value) and value.ndim == 1 and value.dtype not in ("bytes", "text")
    return as_labels(value) if is_vector and path.lower().endswith("['labels']") else value


def sanitize_bounding_boxes(x: X, min_size: Number = 1.0, min_area: Number = 1.0) -> X:
    """Drops the boxes that are too small or outside the image, with their labels, masks and keypoints.

    Labels are those of `coco`, what `as_labels` marked, and a vector under the key "labels". Images,
    semantic masks, scalars and text pass unchanged, and any other array is a `GraphError`.
    """
    leaves = (_marked(path, value) for path, value in _nest.leaves(x))
    marked: X = _nest.map_leaves(lambda _: next(leaves), x)
    return apply_jointly("sanitize_bounding_boxes", marked, {"min_size": min_size, "min_area": min_area})
