"""Trains a ResNet with mixed precision, on one process or many, and resumes from its checkpoint.

python examples/python/resnet.py TRAIN VALIDATION [--loader forebay|drop-in|stock]
torchrun --nproc-per-node 8 examples/python/resnet.py TRAIN VALIDATION
"""

import argparse
import os
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
import torchvision
from torch.utils import data
from torchvision.transforms import v2

import forebay as fb
import forebay.torch

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RANK, WORLD_SIZE = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))


def native_loader(options: argparse.Namespace, train: bool) -> fb.Loader:
    def transform(sample: fb.Sample) -> tuple[fb.Value, ...]:
        x = fb.decode_image(sample["image"])
        if train:
            x = fb.random_horizontal_flip(fb.random_resized_crop(x, options.size))
        else:
            x = fb.center_crop(fb.resize(x, options.size * 8 // 7), options.size)
        return fb.normalize(x, MEAN, STD, channels_last=True), sample["label"], sample["valid"]

    return fb.Loader(
        fb.image_folder(options.train if train else options.validation),
        transform,
        batch_size=options.batch_size,
        shuffle=train,
        last_batch="drop" if train else "pad",
        device=options.device,
        framework="torch",
    )


class TorchLoader:
    """The stock DataLoader or the drop-in, with the methods of the native loader. It resumes by epoch."""

    def __init__(self, options: argparse.Namespace, train: bool) -> None:
        if train:
            steps = [v2.RandomResizedCrop(options.size), v2.RandomHorizontalFlip()]
        else:
            steps = [v2.Resize(options.size * 8 // 7), v2.CenterCrop(options.size)]
        steps += [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
        self.dataset = torchvision.datasets.ImageFolder(
            options.train if train else options.validation, v2.Compose(steps)
        )
        # DistributedSampler would repeat samples, which validation must not count.
        sampler = (
            data.DistributedSampler(self.dataset, WORLD_SIZE, RANK)
            if train
            else range(RANK, len(self.dataset), WORLD_SIZE)
        )
        kind: Any = data.DataLoader if options.loader == "stock" else forebay.torch.DataLoader
        self.loader = kind(
            self.dataset,
            options.batch_size,
            sampler=sampler,
            drop_last=train,
            num_workers=options.workers,
            pin_memory=options.device != "cpu",
        )

    def set_epoch(self, epoch: int) -> None:
        self.loader.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return ((images, labels, torch.ones_like(labels)) for images, labels in self.loader)


def validate(model: Any, loader: Any, device: str) -> tuple[float, int]:
    """The accuracy, and the samples that it is over."""
    totals = torch.zeros(2, dtype=torch.int64, device=device)
    with torch.no_grad(), torch.autocast("cuda", torch.bfloat16, enabled=device != "cpu"):
        for batch in loader:
            images, labels, valid = (each.to(device, non_blocking=True) for each in batch)
            totals += torch.stack([((model(images).argmax(1) == labels) * valid).sum(), valid.sum()])
    if WORLD_SIZE > 1:
        dist.all_reduce(totals)
    return float(totals[0] / totals[1]), int(totals[1])


def run(options: argparse.Namespace) -> None:
    make: Any = native_loader if options.loader == "forebay" else TorchLoader
    training, validation, device = make(options, True), make(options, False), options.device
    model = torchvision.models.get_model(options.model, num_classes=len(training.dataset.classes))
    model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), options.rate, momentum=0.9, weight_decay=1e-4)
    parts = {"model": model, "optimizer": optimizer} | (
        {"loader": training} if options.loader == "forebay" else {}
    )
    first = 0
    if os.path.exists(options.checkpoint):
        state = torch.load(options.checkpoint, map_location=device)
        first = state["epoch"]
        for name in parts.keys() & state.keys():
            parts[name].load_state_dict(state[name])

    def save(epoch: int) -> None:
        if RANK == 0:
            torch.save(
                {name: part.state_dict() for name, part in parts.items()} | {"epoch": epoch},
                f"{options.checkpoint}.new",
            )
            os.replace(f"{options.checkpoint}.new", options.checkpoint)

    parallel = torch.nn.parallel.DistributedDataParallel(model) if WORLD_SIZE > 1 else model
    for epoch in range(first, options.epochs):
        training.set_epoch(epoch)
        model.train()
        total, steps = torch.zeros((), device=device), 0
        for steps, (images, labels, _) in enumerate(training, 1):
            with torch.autocast("cuda", torch.bfloat16, enabled=device != "cpu"):
                scores = parallel(images.to(device, non_blocking=True, memory_format=torch.channels_last))
                loss = torch.nn.functional.cross_entropy(scores, labels.to(device, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach()
            if "loader" in parts and steps % options.save_every == 0:
                save(training.state_dict()["epoch"])
        save(epoch + 1)
        accuracy, count = validate(model.eval(), validation, device)
        if RANK == 0:
            print(
                f"epoch {epoch}: loss {total / max(steps, 1):.4f}, accuracy {accuracy:.3f} on {count}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="images in TRAIN/<class>/")
    parser.add_argument("validation")
    parser.add_argument("--loader", choices=["forebay", "drop-in", "stock"], default="forebay")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--checkpoint", default="checkpoint.pt")
    parser.add_argument("--rate", type=float, default=0.1)
    for name, default in [
        ("epochs", 90),
        ("batch-size", 256),
        ("size", 224),
        ("workers", 8),
        ("save-every", 1000),
    ]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    options.device = f"cuda:{os.environ.get('LOCAL_RANK', '0')}" if torch.cuda.is_available() else "cpu"
    if options.device != "cpu":
        torch.cuda.set_device(options.device)
    if WORLD_SIZE > 1:
        dist.init_process_group("gloo" if options.device == "cpu" else "nccl")
    torch.manual_seed(0)
    run(options)
    if WORLD_SIZE > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
