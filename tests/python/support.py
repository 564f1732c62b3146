"""Generated images, and the recipes that several test files use."""

import io
import itertools
import os
import struct
import subprocess
import sys
import tarfile
import textwrap
import zlib
from pathlib import Path

import numpy as np
import PIL
import pytest
from PIL import Image, ImageFile

import forebay as fb

# Pillow's own guess is too small to optimise the codes of a noisy image.
ImageFile.MAXBLOCK = 2**22

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

needs_pillow_13 = pytest.mark.skipif(
    int(PIL.__version__.split(".")[0]) < 13, reason="before 13, Pillow orders its resize passes otherwise"
)

needs_unix = pytest.mark.skipif(sys.platform == "win32", reason="uses fork or signals")


def absent(what):
    if what in os.environ.get("FOREBAY_REQUIRE", "").replace(" ", "").split(","):
        pytest.fail(f"FOREBAY_REQUIRE names {what}, but there is none")
    pytest.skip(f"no {what}")


def pixels(height, width, seed=0, channels=3):
    y, x, c = np.ogrid[:height, :width, :channels]
    noise = np.random.default_rng(seed).integers(0, 90, (height, width, channels))
    return (x * (c + 2) + y * 3 + (x // 7 + y // 5) % 2 * 120 + noise).astype(np.uint8)


def jpeg(height, width, seed=0, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(pixels(height, width, seed)).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def photo_folder(parent):
    """42 photos of differing sizes in three classes."""
    for index in range(42):
        path = parent / "train" / f"class{index // 14}" / f"{index:02}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg(40 + index, 90 - index, seed=index))
    return parent / "train"


def example(name, *arguments, launcher=(), **environment):
    """Runs an example, and gives what it printed."""
    command = [sys.executable, *launcher, Path(__file__).parents[2] / "examples/python" / name, *arguments]
    if sys.platform != "win32":
        environment |= {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    done = subprocess.run(
        list(map(str, command)), env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def tar(members, mode="w", **options):
    """An archive of these names and contents."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode, **options) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def columns(dataset, *names, batch_size=7, **options):
    """Each named field as a list over one epoch, or all but `image`."""
    names = names or [name for name in dataset.fields if name != "image"]
    options = {"batch_size": batch_size, "device": "cpu", "framework": "numpy", **options}
    with fb.Loader(dataset, lambda s: {name: fb.ragged(s[name]) for name in names}, **options) as loader:
        batches = list(loader)
    return {
        name: [
            item.tolist() if hasattr(item, "tolist") else item for batch in batches for item in batch[name]
        ]
        for name in names
    }


def opened(file, mode="RGB"):
    return Image.open(io.BytesIO(file)).convert(mode)


def run(transform, samples, device, spec="bytes", **options):
    """The results of a transform of one value, as a list of NumPy arrays."""
    with fb.Pipeline(
        lambda sample: fb.ragged(transform(sample["x"])),
        {"x": spec},
        device=device,
        framework="numpy",
        **options,
    ) as pipeline:
        return pipeline.run({"x": samples})


def on_images(transform, images, device, **options):
    return run(transform, images, device, fb.Spec("uint8", 3, "HWC"), **options)


def training(sample, size=32, **options):
    x = fb.random_resized_crop(fb.decode_image(sample["image"]), size)
    x = fb.normalize(fb.random_horizontal_flip(x), MEAN, STD, **options)
    return {"image": x, "label": sample["label"]}


def script(code, *arguments):
    """Runs code in a new interpreter, and gives what it printed."""
    # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + textwrap.dedent(code)
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def coco_folder(parent, count=6):
    """Images with random polygons. Gives their folder, and the annotations as a dict."""
    rng, images, annotations = np.random.default_rng(0), [], []
    (parent / "images").mkdir()
    for at in range(count):
        height, width, id = 50 + 3 * at, 80 - 2 * at, 100 - 7 * at
        (parent / "images" / f"{id}.jpg").write_bytes(jpeg(height, width, at))
        images.append({"id": id, "file_name": f"{id}.jpg", "height": height, "width": width})
        for _ in range(at % 4):
            polygons = [
                rng.uniform(-3, [width + 3, height + 3], (rng.integers(3, 9), 2)).round(2)
                for _ in range(rng.integers(1, 3))
            ]
            corner, size = rng.uniform(0, 25, 2).round(2), rng.uniform(6, 25, 2).round(2)
            points = np.c_[rng.integers(1, 45, (4, 2)), [2, 1, 0, 2]]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": id,
                    "category_id": int(rng.choice([1, 18, 90])),
                    "iscrowd": 0,
                    "bbox": [*corner.tolist(), *size.tolist()],
                    "keypoints": points.ravel().tolist(),
                    "segmentation": [polygon.ravel().tolist() for polygon in polygons],
                }
            )
    categories = [{"id": id, "name": name} for id, name in [(1, "person"), (18, "dog"), (90, "toothbrush")]]
    return parent / "images", {"images": images, "annotations": annotations, "categories": categories}


def command(*arguments):
    """Runs the `forebay` command."""
    return subprocess.run(
        [sys.executable, "-m", "forebay", *map(str, arguments)], capture_output=True, text=True
    )


def indices(loader, steps=None):
    """The valid samples of each batch, from a loader that `numbering` made."""
    return [index[valid].tolist() for index, valid, *_ in itertools.islice(loader, steps)]


def numbering(dataset, *fields, **options):
    """A loader of each sample's index, whether it is valid, and these fields."""

    def transform(sample):
        return sample["index"], sample["valid"], *(sample[name] for name in fields)

    return fb.Loader(dataset, transform, device="cpu", framework="numpy", **options)
