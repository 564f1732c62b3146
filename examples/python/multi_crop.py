"""Self-supervised training on two large and several small views of each image, from one decode.

python examples/python/multi_crop.py FOLDER
"""

import argparse

import torch
import torchvision

import forebay as fb


def view(image: fb.Value, size: int, scale: tuple[float, float], blur: float) -> fb.Value:
    x = fb.random_horizontal_flip(fb.random_resized_crop(image, size, scale, interpolation="bicubic"))
    x = fb.random_apply(x, lambda x: fb.color_jitter(x, 0.4, 0.4, 0.2, 0.1), p=0.8)
    x = fb.random_apply(fb.random_grayscale(x, 0.2), lambda x: fb.random_gaussian_blur(x, 9), p=blur)
    return fb.normalize(x, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="images in FOLDER/<class>/")
    for name, default in [("epochs", 1), ("batch-size", 64), ("size", 224), ("small-views", 6)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    def transform(sample: fb.Sample) -> list[fb.Value]:
        image = fb.decode_image(sample["image"])
        large = [view(image, options.size, (0.4, 1.0), blur) for blur in (1.0, 0.1)]
        return large + [
            view(image, options.size * 3 // 7, (0.05, 0.4), 0.5) for _ in range(options.small_views)
        ]

    loader = fb.Loader(
        fb.image_folder(options.folder),
        transform,
        batch_size=options.batch_size,
        shuffle=True,
        last_batch="drop",
        framework="torch",
    )
    model = torchvision.models.resnet18(num_classes=128).to("cuda" if torch.cuda.is_available() else "cpu")
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(options.epochs):
        for views in loader:
            first, *others = (torch.nn.functional.normalize(model(each)) for each in views)
            # Each view must pick out the first view of its own image.
            own = torch.arange(len(first), device=first.device)
            losses = [torch.nn.functional.cross_entropy(other @ first.T / 0.1, own) for other in others]
            loss = torch.stack(losses).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"epoch {epoch}: loss {loss.item():.4f} over {len(views)} views")


if __name__ == "__main__":
    main()
