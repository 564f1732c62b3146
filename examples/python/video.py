"""Trains a small 3-D ResNet on a folder with a subfolder of videos for each class.

pip install "forebay[video]"
python examples/python/video.py kinetics/train kinetics/val
"""

import argparse
from typing import Any

import torch
from torchvision.models.video import r3d_18

import forebay as fb

MEAN, STD = (0.432, 0.395, 0.376), (0.228, 0.221, 0.217)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("validation")
    for name, default in [("epochs", 45), ("batch-size", 32), ("size", 112), ("frames", 16), ("fps", 15)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    def for_model(clip: fb.Value) -> fb.Value:
        # normalize gives TCHW, and 3-D convolutions take CTHW.
        return fb.normalize(clip, MEAN, STD).permute(1, 0, 2, 3)

    def training(sample: fb.Sample) -> tuple[fb.Value, fb.Value]:
        clip = fb.decode_video(sample["video"], options.frames, fps=options.fps)
        # All frames of a clip get the same crop and the same flip.
        clip = fb.random_horizontal_flip(fb.random_resized_crop(clip, options.size, scale=(0.4, 1.0)))
        return for_model(clip), sample["label"]

    def validation(sample: fb.Sample) -> tuple[fb.Value, fb.Value, fb.Value]:
        clip = fb.decode_video(sample["video"], options.frames, fps=options.fps, start="center")
        clip = fb.center_crop(fb.resize(clip, options.size * 8 // 7), options.size)
        return for_model(clip), sample["label"], sample["valid"]

    videos = fb.video_folder(options.train)
    classes = videos.classes or []
    # Collections from the web always have some files that are cut short.
    settings: dict[str, Any] = {"batch_size": options.batch_size, "on_error": "replace", "framework": "torch"}
    train = fb.Loader(videos, training, shuffle=True, **settings)
    held_out = fb.video_folder(options.validation, classes)
    validate = fb.Loader(held_out, validation, **settings)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = r3d_18(num_classes=len(classes)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=1e-4)
    for epoch in range(options.epochs):
        model.train()
        for clips, labels in train:
            loss = torch.nn.functional.cross_entropy(model(clips.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        model.eval()
        right = seen = 0
        with torch.inference_mode():
            for clips, labels, valid in validate:
                right += int((model(clips.to(device)).argmax(1) == labels.to(device))[valid].sum())
                seen += int(valid.sum())
        print(f"epoch {epoch}: loss {loss.item():.4f}, accuracy {right / seen:.3f} on {seen}")


if __name__ == "__main__":
    main()
