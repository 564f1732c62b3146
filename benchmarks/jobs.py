"""PyTorch programs that know nothing of Forebay, each as an endless iterable of batches of images."""

import argparse
import functools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import torch
from cases import MEAN, STD
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms

Views: TypeAlias = Iterator[Sequence[Any]]
"""For each batch, one tensor for each view of its images."""

ENDLESS = 10**9


@dataclass(frozen=True)
class Setup:
    photos: list[Path]
    """In class folders."""
    shards: list[Path]
    """The same photos with captions."""
    loader: Callable[..., Any]
    """The DataLoader class for the jobs that name one. The others leave that to their library."""
    device: str
    workers: int
    batch_size: int

    def batches_of(self, dataset: Any) -> Any:
        return self.loader(
            dataset,
            self.batch_size,
            sampler=torch.utils.data.RandomSampler(dataset, replacement=True, num_samples=ENDLESS),
            num_workers=self.workers,
            pin_memory=self.device == "cuda",
        )


class Photos:
    def __init__(self, paths: list[Path], load: Callable[[str], Any]) -> None:
        self.paths, self.load = list(map(str, paths)), load

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.load(self.paths[index]), index % 1000


def _to_floats() -> list[Any]:
    return [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]


def _imagenet_recipe() -> Any:
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    return transforms.Compose([*steps, *_to_floats()])


def labelled_batches(setup: Setup) -> Any:
    recipe = _imagenet_recipe()
    return setup.batches_of(Photos(setup.photos, lambda path: recipe(Image.open(path).convert("RGB"))))


def own(setup: Setup) -> Views:
    return ([images] for images, _ in labelled_batches(setup))


def timm(setup: Setup) -> Views:
    from timm.data import create_dataset, create_loader

    dataset = create_dataset("", str(setup.photos[0].parents[1]))
    dataset.reader.samples *= 10**6 // len(dataset)
    loader = create_loader(
        dataset,
        (3, 224, 224),
        setup.batch_size,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
        num_workers=setup.workers,
        pin_memory=setup.device == "cuda",
        device=torch.device(setup.device),
    )
    return ([images] for images, _ in loader)


def dino(setup: Setup) -> Views:
    def blur(image: Any) -> Any:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def view(blurred: float, solarized: float) -> Any:
        steps = [
            transforms.RandomResizedCrop(224, (0.4, 1), interpolation=transforms.InterpolationMode.BICUBIC),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomApply([blur], blurred),
            transforms.RandomApply([ImageOps.solarize], solarized),
        ]
        return transforms.Compose([*steps, *_to_floats()])

    first, second = view(1, 0), view(0.1, 0.2)

    def load(path: str) -> list[Any]:
        image = Image.open(path).convert("RGB")
        return [first(image), second(image)]

    return (views for views, _ in setup.batches_of(Photos(setup.photos, load)))


def datasets(setup: Setup) -> Views:
    from datasets import Dataset, Features, Value
    from datasets import Image as ImageFeature

    recipe = _imagenet_recipe()

    def transform(rows: dict[str, Any]) -> dict[str, Any]:
        return {"pixels": [recipe(image.convert("RGB")) for image in rows["image"]], "label": rows["label"]}

    columns = {
        "image": [{"bytes": path.read_bytes(), "path": None} for path in setup.photos],
        "label": range(len(setup.photos)),
    }
    dataset = Dataset.from_dict(columns, Features(image=ImageFeature(), label=Value("int64")))
    return ([batch["pixels"]] for batch in setup.batches_of(dataset.with_transform(transform)))


def open_clip(setup: Setup) -> Views:
    from open_clip import get_tokenizer, image_transform
    from open_clip.model_traits import CLIP_TRAITS
    from open_clip_train import data as training

    # open_clip was written for an older webdataset, which put no marker at the end of a shard.
    training.tar_file_expander = functools.partial(training.tar_file_expander, eof_value=None)
    options = argparse.Namespace(
        train_data="::".join(map(str, setup.shards)),
        train_data_upsampling_factors=None,
        train_num_samples=ENDLESS,
        dataset_resampled=True,
        batch_size=setup.batch_size,
        workers=setup.workers,
        world_size=1,
        seed=0,
    )
    data = training.get_wds_dataset(
        options,
        image_transform(224, is_train=True),
        is_train=True,
        tokenizer=get_tokenizer("ViT-B-32"),
        model_traits=CLIP_TRAITS,
    )
    return ([batch["image"]] for batch in data.dataloader)


def opencv(setup: Setup) -> Views:
    import cv2

    cv2.setNumThreads(0)
    to_floats = transforms.Compose(_to_floats())

    def load(path: str) -> Any:
        pixels = cv2.imread(path)
        height, width = (round(side * random.uniform(0.3, 1)) for side in pixels.shape[:2])
        top, left = random.randint(0, pixels.shape[0] - height), random.randint(0, pixels.shape[1] - width)
        crop = cv2.resize(pixels[top : top + height, left : left + width], (224, 224))
        return to_floats(cv2.cvtColor(crop, cv2.COLOR_BGR2RGB))

    return ([images] for images, _ in setup.batches_of(Photos(setup.photos, load)))
