"""Data-parallel training on Ray Train. Each worker's loader finds its rank in torch.distributed.

python examples/python/ray_train.py FOLDER --workers 2 [--gpu] [--address auto]
"""

import argparse
import os
import tempfile
from typing import Any

import ray
import ray.train.torch
import torch
import torchvision

import forebay as fb


def open_folder(folder: str) -> tuple[fb.Dataset, int]:
    """A dataset and a loader belong to one process, so each worker makes its own."""
    dataset = fb.image_folder(folder)
    return dataset, len(dataset.classes)


def train(config: dict[str, Any]) -> None:
    def transform(sample: fb.Sample) -> tuple[fb.Value, ...]:
        x = fb.random_resized_crop(fb.decode_image(sample["image"]), config["size"])
        x = fb.normalize(fb.random_horizontal_flip(x), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        return x, sample["label"], sample["valid"]

    (dataset, num_classes), device = open_folder(config["folder"]), ray.train.torch.get_device()
    loader = fb.Loader(
        dataset,
        transform,
        batch_size=config["batch_size"],
        shuffle=True,
        last_batch="pad",
        device=device,
        framework="torch",
    )
    model = ray.train.torch.prepare_model(torchvision.models.resnet18(num_classes=num_classes))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(config["epochs"]):
        totals = torch.zeros(2, device=device)
        for images, labels, valid in loader:
            losses = torch.nn.functional.cross_entropy(model(images), labels, reduction="none") * valid
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()
            totals += torch.stack([losses.detach().sum(), valid.sum()])
        torch.distributed.all_reduce(totals)
        with tempfile.TemporaryDirectory() as folder:
            state = {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "loader": loader.state_dict(),
            }
            torch.save(state, os.path.join(folder, "state.pt"))
            checkpoint = ray.train.Checkpoint.from_directory(folder) if loader.rank == 0 else None
            ray.train.report({"loss": float(totals[0] / totals[1]), "samples": int(totals[1])}, checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=os.path.abspath, help="images in FOLDER/<class>/, on every node")
    parser.add_argument("--output", type=os.path.abspath, default="ray_results")
    parser.add_argument("--address", help="of a Ray cluster; by default one is started on this machine")
    parser.add_argument("--gpu", action="store_true")
    for name, default in [("workers", 2), ("epochs", 1), ("batch-size", 256), ("size", 224)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    if options.address:
        ray.init(options.address)
    else:
        ray.init("local", num_cpus=options.workers + 1, include_dashboard=False, _node_ip_address="127.0.0.1")
    trainer = ray.train.torch.TorchTrainer(
        train,
        train_loop_config=vars(options),
        scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=options.gpu),
        run_config=ray.train.RunConfig(storage_path=options.output),
    )
    print("finished:", trainer.fit().metrics)


if __name__ == "__main__":
    main()
