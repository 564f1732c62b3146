"""From torchvision's folder datasets to a list of files, and a graph for them."""

import os
from dataclasses import dataclass
from typing import Any

from .. import _checks, _native
from .._datasets import Dataset
from .._policies import switch
from .._trace import Sample
from .._value import Value, apply
from ._obstacles import Obstacle, name_of, stock_class
from ._transforms import Step, to_tensor

_ACCESS = ("__getitem__", "__getitems__", "__len__", "__iter__")


@dataclass
class Job:
    """All that decides a dataset's samples, as it was at one moment."""

    files: list[tuple[Any, Any]]
    """Each sample's path and label."""
    parts: list[int]
    """Each sample's place among the transforms."""
    transforms: list[Step]
    max_pixels: int

    def dataset(self) -> Dataset:
        """Its label holds the sample's label and its part."""
        count = len(self.transforms)
        pairs = zip(self.files, self.parts, strict=True)
        return Dataset(
            _native.labelled_files(
                [(os.fsdecode(path), label * count + part) for (path, label), part in pairs]
            )
        )

    def transform(self, sample: Sample) -> list[Value]:
        # Pillow turns a TIFF upright as it loads it, and no other format. It clips 16-bit grey at 255.
        image = apply(
            "decode_image",
            [sample["image"]],
            mode="RGB",
            exif_transpose=False,
            tiff_transpose=True,
            clip_gray=True,
            max_pixels=self.max_pixels,
        )
        label, count = sample["label"], len(self.transforms)
        if count == 1:
            return [self.transforms[0](image), label]
        return [switch(label % count, range(1, count + 1), self.transforms, image), label // count]


def _is_stock_folder(dataset: Any) -> bool:
    kind = stock_class(dataset, "torchvision.datasets", _ACCESS)
    if not kind or any(
        getattr(kind, name).__qualname__ != f"DatasetFolder.{name}" for name in ("__getitem__", "__len__")
    ):
        return False
    import torchvision
    from PIL import ImageFile

    loaders = torchvision.datasets.folder
    is_default = dataset.loader is loaders.default_loader and torchvision.get_image_backend() == "PIL"
    return (
        (is_default or dataset.loader is loaders.pil_loader)
        and dataset.target_transform is None
        # Forebay refuses truncated files.
        and not ImageFile.LOAD_TRUNCATED_IMAGES
    )


def _samples(dataset: Any, transforms: list[Step]) -> tuple[list[tuple[Any, Any]], list[int]]:
    """The files and the parts of a dataset. Its transforms join `transforms`."""
    kind = stock_class(dataset, "torch.utils.data", _ACCESS)
    if kind and kind.__name__ == "Subset":
        files, parts = _samples(dataset.dataset, transforms)
        indices = dataset.indices.tolist() if hasattr(dataset.indices, "tolist") else dataset.indices
        return [files[index] for index in indices], [parts[index] for index in indices]
    if kind and kind.__name__ == "ConcatDataset":
        found = [_samples(part, transforms) for part in dataset.datasets]
        return [file for files, _ in found for file in files], [part for _, parts in found for part in parts]
    if not _is_stock_folder(dataset):
        raise Obstacle(f"{name_of(dataset)} is not a stock ImageFolder, Subset or ConcatDataset")
    steps = to_tensor(dataset.transform)
    if steps not in transforms:
        transforms.append(steps)
    return list(dataset.samples), [transforms.index(steps)] * len(dataset.samples)


def job_of(dataset: Any) -> Job:
    transforms: list[Step] = []
    files, parts = _samples(dataset, transforms)
    most = 2**62 // len(transforms)
    if not all(type(label) is int and abs(label) < most for _, label in files):
        raise Obstacle("the dataset has labels that are not of the type int")
    from PIL import Image

    # Pillow warns at its limit, and refuses at twice that.
    limit = Image.MAX_IMAGE_PIXELS
    return Job(files, parts, transforms, int(min(2 * (limit or _checks.MAX_U64), _checks.MAX_U64)))
