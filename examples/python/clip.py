"""Trains CLIP on shards of images and captions, as img2dataset writes them.

python examples/python/clip.py 's3://bucket/cc12m/{00000..01242}.tar'
"""

import argparse
import itertools

import open_clip
import torch

import forebay as fb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards")
    for name, default in [
        ("steps", 10_000),
        ("batch-size", 256),
        ("size", 224),
        ("width", 512),
        ("layers", 12),
    ]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    tokenizer = open_clip.SimpleTokenizer()

    def transform(sample: fb.Sample) -> tuple[fb.Value, fb.Value, fb.Value]:
        image = fb.decode_image(sample["image"])
        image = fb.random_resized_crop(image, options.size, scale=(0.9, 1.0), interpolation="bicubic")
        image = fb.normalize(image, open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)
        # With batched=True the tokenizer gets a list of captions, once for each batch.
        return image, fb.python(tokenizer, sample["txt"], batched=True), sample["valid"]

    # Remote shards start at once, since the files that img2dataset leaves beside them give their counts.
    dataset = fb.webdataset(options.shards, aliases={"image": "jpg;png;webp"})
    loader = fb.Loader(
        dataset,
        transform,
        batch_size=options.batch_size,
        shuffle=True,
        last_batch="drop",
        on_error="replace",
        framework="torch",
    )
    device, tower = (
        "cuda" if torch.cuda.is_available() else "cpu",
        {"width": options.width, "layers": options.layers},
    )
    model = open_clip.CLIP(options.width, {**tower, "image_size": options.size, "patch_size": 16}, tower).to(
        device
    )
    optimizer, loss_of = torch.optim.AdamW(model.parameters(), 5e-4), open_clip.ClipLoss()
    batches = (batch for _ in itertools.count() for batch in loader)
    for step, (images, tokens, valid) in enumerate(itertools.islice(batches, options.steps)):
        # A stand-in may repeat a pair of the batch, which the loss would count as a mismatch.
        loss = loss_of(*model(images[valid].to(device), tokens[valid].to(device)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
