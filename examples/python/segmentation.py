"""Trains a segmentation model from a CSV file with the columns `id` and `mask`.

The images are `images/<id>.jpg` beside the file, and `mask` is the path of a PNG of class numbers.

python examples/python/segmentation.py train.csv --classes 21
"""

import argparse
from pathlib import Path

import pandas as pd
import torch
from torchvision.models import segmentation

import forebay as fb

IGNORED = 255


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    for name, default in [("classes", 21), ("epochs", 30), ("batch-size", 16), ("size", 480)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    # As text, an id such as 007 keeps its zeros.
    rows, root = fb.table(pd.read_csv(options.table, dtype={"id": str})), options.table.parent
    dataset = rows.with_file("image", "images/{id}.jpg", root).with_file("mask", "{mask}", root)

    def transform(sample: fb.Sample) -> tuple[fb.Value, fb.Value]:
        # In mode "P" the mask's numbers are never interpolated. The pair gets one crop and one flip.
        pair = fb.decode_image(sample["image"]), fb.decode_image(sample["mask"], "P")
        image, mask = fb.random_horizontal_flip(fb.random_resized_crop(pair, options.size, scale=(0.3, 1.0)))
        return fb.normalize(image, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), mask[..., 0].astype("int64")

    loader = fb.Loader(
        dataset, transform, batch_size=options.batch_size, shuffle=True, last_batch="drop", framework="torch"
    )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=options.classes).to(
        device
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    for epoch in range(options.epochs):
        for images, masks in loader:
            loss = torch.nn.functional.cross_entropy(
                model(images.to(device))["out"], masks.to(device), ignore_index=IGNORED
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"epoch {epoch}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
