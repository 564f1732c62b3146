"""The loaders that are compared, each as an endless iterator of batches of images."""

import dataclasses
import importlib
import itertools
import os
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, TypeAlias

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CORES = len(os.sched_getaffinity(0))

Batches: TypeAlias = Generator[Any, None, None]


@dataclasses.dataclass(frozen=True)
class Case:
    """A loader and its settings. Where a number is 0, the loader's default holds."""

    loader: str
    device: str = "cuda"
    recipe: str = "train"
    """Or "validation"; "heavy", which adds RandAugment, erasing and MixUp; or "bicubic", which adds only
    RandAugment, with that filter."""
    files: str = "photos"
    """Or "mosaics" of 12 megapixels, or "mixed", where one file in 256 is a mosaic. Or the photos saved again
    as "progressive", "png" or "webp", or as "web": 70% unchanged, 18% progressive, 8% PNG and 4% WebP."""
    batch_size: int = 256
    cores: int = 0
    model: str = ""
    """One of torchvision's, which is trained on the batches."""
    threads: int = 0
    prefetch: int = 0
    limit_mib: int = 0
    old_driver: int = 0
    """With 1, Forebay acts as on a driver from before CUDA 12.5."""
    hardware_percent: int = 90
    """The part of DALI's decoding that goes to the JPEG engines."""

    @classmethod
    def parse(cls, text: str) -> "Case":
        """From text such as `forebay,batch_size=32`."""
        loader, *settings = text.split(",")
        pairs = (setting.split("=") for setting in settings)
        return cls(loader, **{name: type(getattr(cls, name))(value) for name, value in pairs})


def forebay(case: Case, root: Path) -> Batches:
    import forebay as fb

    def transform(sample: fb.Sample) -> tuple[fb.Value, fb.Value]:
        x = fb.decode_image(sample["image"])
        if case.recipe == "validation":
            x = fb.center_crop(fb.resize(x, 256), 224)
        else:
            x = fb.random_horizontal_flip(fb.random_resized_crop(x, 224))
        if case.recipe == "bicubic":
            x = fb.rand_augment(x, interpolation="bicubic")
        if case.recipe == "heavy":
            x = fb.random_erasing(fb.normalize(fb.rand_augment(x), MEAN, STD), 0.25)
            return fb.mixup((x, sample["label"]), 0.2, 1000)
        return fb.normalize(x, MEAN, STD), sample["label"]

    with fb.Loader(
        fb.image_folder(root),
        transform,
        batch_size=case.batch_size,
        shuffle=True,
        last_batch="drop" if case.model else "partial",
        device=case.device,
        framework="torch",
        prefetch=case.prefetch or None,
        threads=case.threads or None,
        memory_limit=case.limit_mib << 20 or None,
    ) as loader:
        yield from (images for _ in itertools.count() for images, _ in loader)


def torch(case: Case, root: Path) -> Batches:
    from torchvision import datasets, transforms

    train = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    steps = {
        "train": train,
        "bicubic": [*train, transforms.RandAugment(interpolation=transforms.InterpolationMode.BICUBIC)],
        "validation": [transforms.Resize(256), transforms.CenterCrop(224)],
    }[case.recipe]
    transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    module = importlib.import_module("forebay.torch" if case.loader == "dropin" else "torch.utils.data")
    loader = module.DataLoader(
        datasets.ImageFolder(root, transform),
        case.batch_size,
        shuffle=True,
        num_workers=case.threads or case.cores or CORES,
        pin_memory=case.device == "cuda",
        persistent_workers=True,
    )
    yield from (images.to(case.device, non_blocking=True) for _ in itertools.count() for images, _ in loader)


def dali(case: Case, root: Path) -> Batches:
    from nvidia.dali import Pipeline, fn
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    on_gpu, train = case.device == "cuda", {"train": True, "validation": False}[case.recipe]
    decoder: dict[str, Any] = {"device": "mixed" if on_gpu else "cpu"}
    if on_gpu:
        decoder |= {
            "hw_decoder_load": case.hardware_percent / 100,
            "preallocate_width_hint": 2048,
            "preallocate_height_hint": 2048,
        }
    threads, depth = case.threads or case.cores or CORES, case.prefetch or 3
    pipeline = Pipeline(
        case.batch_size, threads, 0 if on_gpu else None, prefetch_queue_depth=depth, exec_dynamic=True
    )
    with pipeline:
        files, labels = fn.readers.file(
            file_root=str(root), random_shuffle=True, prefetch_queue_depth=depth, dont_use_mmap=True
        )
        if train:
            x = fn.resize(
                fn.decoders.image_random_crop(files, random_area=[0.08, 1.0], **decoder), size=[224, 224]
            )
        else:
            x = fn.resize(fn.decoders.image(files, **decoder), resize_shorter=256)
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        x = fn.crop_mirror_normalize(
            x, crop=(224, 224), mean=mean, std=std, mirror=fn.random.coin_flip() if train else 0
        )
        pipeline.set_outputs(x, labels)
    yield from (batch[0]["images"] for batch in DALIGenericIterator([pipeline], ["images", "labels"]))


def none(case: Case, _: Path) -> Batches:
    """The same batch again and again, to train on."""
    batch = importlib.import_module("torch").randn(case.batch_size, 3, 224, 224, device=case.device)
    while True:
        yield batch


LOADERS: dict[str, Callable[[Case, Path], Batches]] = {
    "forebay": forebay,
    "dropin": torch,
    "torch": torch,
    "dali": dali,
    "none": none,
}
