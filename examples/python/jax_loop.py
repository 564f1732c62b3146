"""Trains a linear classifier with JAX, on images mixed by MixUp.

python examples/python/jax_loop.py FOLDER
"""

import argparse
from typing import Any

import jax
import jax.numpy as jnp

import forebay as fb


def loss_of(weights: Any, images: Any, labels: Any) -> Any:
    scores = images.reshape(len(images), -1) @ weights
    return -(labels * jax.nn.log_softmax(scores)).sum(1).mean()


def descend(weights: Any, images: Any, labels: Any) -> tuple[Any, Any]:
    loss, gradient = jax.value_and_grad(loss_of)(weights, images, labels)
    return weights - gradient / len(weights), loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="images in FOLDER/<class>/")
    for name, default in [("epochs", 10), ("batch-size", 256), ("size", 64)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    dataset, step = fb.image_folder(options.folder), jax.jit(descend)

    def transform(sample: fb.Sample) -> tuple[fb.Value, fb.Value]:
        x = fb.random_resized_crop(fb.decode_image(sample["image"]), options.size, scale=(0.8, 1.0))
        return fb.mixup((fb.normalize(x, 0.5, 0.25), sample["label"]), 0.2, len(dataset.classes))

    # With one batch shape, JAX compiles once.
    loader = fb.Loader(
        dataset, transform, batch_size=options.batch_size, shuffle=True, last_batch="drop", framework="jax"
    )
    weights = jnp.zeros((3 * options.size**2, len(dataset.classes)))
    for epoch in range(options.epochs):
        total = 0.0
        for images, labels in loader:
            weights, loss = step(weights, images, labels)
            total += loss
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")


if __name__ == "__main__":
    main()
