"""Fine-tunes a diffusion model on images of any shape, which are batched by their aspect ratios.

python examples/python/diffusion.py IMAGES google/ddpm-church-256
"""

import argparse

import diffusers
import numpy as np
import torch

import forebay as fb

RATIOS = np.array([1 / 2, 3 / 4, 1, 4 / 3, 2])
"""The width over the height of each bucket."""


def bucket_of_each(images: fb.Dataset) -> list[int]:
    """The nearest bucket for each image, from the files' headers."""
    shapes = fb.Loader(
        images,
        lambda s: fb.peek_image_shape(s["image"]),
        batch_size=256,
        world_size=1,
        device="cpu",
        framework="numpy",
    )
    height, width, _ = np.concatenate(list(shapes)).T
    return list(np.abs(np.log(width / height)[:, None] - np.log(RATIOS)).argmin(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", help="a folder or a glob")
    parser.add_argument("model", help="a UNet2DModel of diffusers: its name, or a folder")
    for name, default in [("epochs", 10), ("batch-size", 16), ("size", 256)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, scheduler = (
        diffusers.UNet2DModel.from_pretrained(options.model).to(device),
        diffusers.DDPMScheduler(),
    )

    # All buckets have about the same area, and sides that the model can halve at each of its levels.
    unit = 2 ** (len(model.down_blocks) - 1)
    sides = options.size * np.stack([RATIOS**-0.5, RATIOS**0.5], 1)
    images = fb.files(options.images)
    buckets = bucket_of_each(images)
    sizes = (np.round(sides / unit) * unit).astype(np.int64)[buckets]
    dataset = fb.table({"path": images.column("path"), "size": sizes}).with_file("image", "{path}")

    def transform(sample: fb.Sample) -> fb.Value:
        height, width = sample["size"][0], sample["size"][1]
        ratio = width / height
        image = fb.random_resized_crop(
            fb.decode_image(sample["image"]), (height, width), (0.9, 1.0), (ratio, ratio)
        )
        return fb.normalize(fb.random_horizontal_flip(image), 0.5, 0.5)

    loader = fb.Loader(
        dataset, transform, batch_size=options.batch_size, shuffle=True, groups=buckets, framework="torch"
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    for epoch in range(options.epochs):
        for batch in loader:
            clean = batch.to(device)
            noise = torch.randn_like(clean)
            times = torch.randint(scheduler.config.num_train_timesteps, [len(clean)], device=device)
            loss = torch.nn.functional.mse_loss(
                model(scheduler.add_noise(clean, noise, times), times).sample, noise
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            count, _, height, width = clean.shape
            print(f"epoch {epoch}: loss {loss.item():.4f} on {count} of {height} x {width}")


if __name__ == "__main__":
    main()
