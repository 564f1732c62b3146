"""Datasets with COCO annotations."""

from collections.abc import Mapping
from typing import Any

from . import _checks, _native
from ._datasets import Dataset
from ._opening import Place, interruptibly, place, storage


class Coco(Dataset):
    """The dataset that `coco` returns."""

    categories: dict[int, str]
    """The name of each label."""


def coco(
    images: Place,
    annotations: Place,
    *,
    crowds: bool = True,
    storage_options: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    max_file_size: int = 2**30,
) -> Coco:
    """The images of a COCO annotation file, sorted by their ids, from the folder `images`.

    The fields are `image`, `boxes` (left, top, right, bottom), `labels` (the category ids), `iscrowd`,
    `area`, `masks`, `keypoints`, `keypoint_pairs`, `image_id` and `path`. A record that cannot be used
    makes its image a bad sample. `crowds=False` leaves out the annotations of crowds. The remaining
    arguments are as for `image_folder`.
    """
    places = place("images", images), place("annotations", annotations)
    options = _checks.boolean("crowds", crowds), storage(storage_options, max_file_size, headers)
    native, categories = interruptibly(lambda: _native.coco(*places, *options))
    dataset = Coco(native)
    dataset.categories = categories
    return dataset
