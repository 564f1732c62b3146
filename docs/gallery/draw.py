"""Draws the gallery: Forebay's operators on a generated scene."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import forebay as fb

SIDE = 128
CALLS = [
    "x",
    "fb.random_resized_crop(x, 128, scale=(0.1, 0.3))",
    "fb.center_crop(x, 80)",
    "fb.resize(x, (64, 128))",
    "fb.horizontal_flip(x)",
    "fb.vertical_flip(x)",
    'fb.random_crop(x, 128, 48, padding_mode="reflect")',
    "fb.pad(x, 8, fill=(90, 0, 120))",
    'fb.rotate(x, 25, "bilinear")',
    "fb.affine(x, 0, (8, 0), 0.8, 20)",
    "fb.random_perspective(x, 0.6, p=1)",
    "fb.adjust_brightness(x, 1.5)",
    "fb.adjust_contrast(x, 0.4)",
    "fb.adjust_saturation(x, 2.5)",
    "fb.adjust_hue(x, 0.3)",
    "fb.adjust_sharpness(x, 10)",
    "fb.color_jitter(x, 0.5, 0.5, 0.5, 0.2)",
    "fb.grayscale(x, 3)",
    "fb.posterize(x, 2)",
    "fb.solarize(x, 140)",
    "fb.invert(x)",
    "fb.autocontrast(x)",
    "fb.equalize(x)",
    "fb.gaussian_blur(x, 11)",
    "fb.gaussian_noise(x, sigma=0.15)",
    "fb.random_erasing(x, p=1)",
    "fb.rand_augment(x, 3, 20)",
    "fb.auto_augment(x)",
]


def scene() -> Any:
    """A house among hills, from integers alone so that every platform draws the same."""
    y, x = np.mgrid[:SIDE, :SIDE]
    image = np.stack([90 + y, 140 + y // 2, 220 + 0 * y], axis=-1)
    for inside, colour in [
        ((x - 100) ** 2 + (y - 24) ** 2 < 190, (225, 200, 70)),
        (y > 72 + (x - 104) ** 2 // 190, (60, 120, 90)),
        (y > 92 + (x - 30) ** 2 // 420, (90, 160, 70)),
        ((abs(x - 42) < 20) & (abs(y - 88) < 16), (215, 200, 175)),
        ((y <= 72) & (y > 47 + abs(x - 42)), (170, 65, 50)),
        ((abs(x - 34) < 5) & (abs(y - 94) < 10), (85, 55, 45)),
        ((abs(x - 51) < 6) & (abs(y - 85) < 6) & (x != 51) & (y != 85), (50, 80, 150)),
        ((x > 66) & (abs(y - 112) < 8) & ((x % 8 < 2) | (y % 8 == 4)), (220, 220, 210)),
    ]:
        image[inside] = colour
    return image.astype(np.uint8)


def draw(call: str) -> Any:
    inputs = {"x": fb.Spec("uint8", 3, "HWC")}
    with fb.Pipeline(lambda sample: eval(call, {"fb": fb, **sample}), inputs, framework="numpy") as pipeline:
        return pipeline.run({"x": [scene()]})[0]


def main(folder: Path) -> None:
    cells = []
    for call in CALLS:
        name = call.removeprefix("fb.").split("(")[0] if call != "x" else "original"
        Image.fromarray(draw(call)).save(folder / f"{name}.png", optimize=True)
        cells.append(f"![{name}]({name}.png)<br>`{call}`")
    rows = [f"| {' | '.join(cells[at : at + 4])} |" for at in range(0, len(cells), 4)]
    intro = (
        "Forebay drew these [augmentations](../augmentations.md) of a generated scene, in [draw.py](draw.py)."
    )
    lines = ["# Gallery", "", intro, "", "| | | | |", "|---|---|---|---|", *rows, ""]
    (folder / "README.md").write_text("\n".join(lines), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
