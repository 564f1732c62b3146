"""Trains a small Mask R-CNN on COCO.

python examples/python/detection.py IMAGES ANNOTATIONS.json
"""

import argparse
import itertools
from typing import Any

import torch
from torchvision.models import detection

import forebay as fb


def transform(sample: fb.Sample) -> tuple[fb.Value, dict[str, fb.Value]]:
    image, target = (
        fb.decode_image(sample["image"]),
        {name: sample[name] for name in ("boxes", "labels", "masks")},
    )
    image = fb.color_jitter(image, 0.125, 0.5, 0.5, 0.05)
    image, target = fb.random_horizontal_flip(fb.random_iou_crop((image, target)))
    image, target = fb.sanitize_bounding_boxes((image, target))
    # The model resizes and normalizes for itself.
    return fb.ragged(fb.normalize(image, 0, 1)), target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("annotations")
    for name, default in [("steps", 1000), ("batch-size", 8), ("size", 800), ("proposals", 512)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    dataset, device = (
        fb.coco(options.images, options.annotations, crowds=False),
        "cuda" if torch.cuda.is_available() else "cpu",
    )
    loader = fb.Loader(dataset, transform, batch_size=options.batch_size, shuffle=True, framework="torch")
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    model = detection.MaskRCNN(
        backbone,
        max(dataset.categories) + 1,
        min_size=options.size,
        box_batch_size_per_image=options.proposals,
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.002, momentum=0.9)
    batches = (batch for _ in itertools.count() for batch in loader)
    for step, (images, columns) in enumerate(itertools.islice(batches, options.steps)):
        targets = [
            {name: column[row].to(device) for name, column in columns.items()} for row in range(len(images))
        ]
        loss: Any = sum(model(images, targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
