"""Boxes, masks and keypoints: values that geometric operators take along with their image."""

from ._together import Key, X, default, together
from ._value import Number, Numbers, Value, apply


def as_boxes(x: Value) -> Value:
    """Marks float32 N x 4 as boxes: left, top, right and bottom, in pixels."""
    return apply("annotate", [x], layout="NB")


def as_masks(x: Value) -> Value:
    """Marks uint8 N x H x W as masks. One mask may be H x W, or an image decoded with mode "P"."""
    return apply("annotate", [x], layout="NHW")


def as_keypoints(x: Value) -> Value:
    """Marks float32 N x K x 3 as keypoints: x, y and a visibility, which may be left out."""
    return apply("annotate", [x], layout="NKP")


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
    return together("random_iou_crop", x, numbers, key)


def sanitize_bounding_boxes(x: X, min_size: Number = 1.0, min_area: Number = 1.0) -> X:
    """Drops the boxes that are too small or outside the image, and their rows in every array of the nest."""
    return together("sanitize_bounding_boxes", x, {"min_size": min_size, "min_area": min_area})
