"""A Lightning module whose only change is the import of DataLoader.

python examples/python/lightning_module.py FOLDER [--devices 2]
"""

import argparse
from typing import Any

import lightning
import torch
import torchvision
from torchvision import transforms

from forebay.torch import DataLoader


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        steps = [
            transforms.RandomResizedCrop(options.size),
            transforms.TrivialAugmentWide(),
            transforms.ToTensor(),
        ]
        self.dataset = torchvision.datasets.ImageFolder(options.folder, transforms.Compose(steps))
        self.model = torchvision.models.resnet18(num_classes=len(self.dataset.classes))
        self.batch_size = options.batch_size

    def train_dataloader(self) -> DataLoader[Any]:
        return DataLoader(self.dataset, batch_size=self.batch_size, shuffle=True, drop_last=True)

    def training_step(self, batch: Any) -> Any:
        images, labels = batch
        return torch.nn.functional.cross_entropy(self.model(images), labels)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), 0.01, momentum=0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="images in FOLDER/<class>/")
    for name, default in [("devices", 1), ("epochs", 1), ("batch-size", 256), ("size", 224)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    trainer = lightning.Trainer(
        devices=options.devices, max_epochs=options.epochs, logger=False, enable_checkpointing=False
    )
    trainer.fit(Classifier(options))
    print(f"finished after {trainer.global_step} steps")


if __name__ == "__main__":
    main()
