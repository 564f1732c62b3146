"""Adds fixtures to this folder with the installed Forebay. It never replaces one.

`python write.py` stores today's formats. `python write.py NAME [ARGUMENT ...]` stores a new image operator,
called with those arguments, which are JSON. test_stored.py takes its inputs from here, so they never change.
"""

import hashlib
import io
import json
import operator
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import forebay as fb

HERE = Path(__file__).parent

FIELDS = {
    "image": "bytes",
    "boxes": fb.Spec("float32", 2),
    "masks": fb.Spec("uint8", 3),
    "labels": fb.Spec("int64", 1),
    "label": fb.Spec("int64", 0),
}
ORDERS = {
    "sequential": {},
    "shuffled": {"shuffle": True},
    "weighted": {"weights": range(1, 51)},
    "grouped": {"shuffle": True, "groups": np.arange(50) % 3},
}
SHARD_TIME = 1_700_000_000


def inputs():
    """Four samples of 12 x 16 pixels. The last box of each is too small to keep."""
    steps = np.array([3, 7, 11, 13])
    return {
        "image": [b"P6 16 12 255\n" + bytes(20 + at * step % 211 for at in range(576)) for step in steps],
        "boxes": [np.float32([[1, 2, at + 9, 10], [6, at, 15, 11], [4, 4, 4.5, 9]]) for at in range(4)],
        "masks": [(np.arange(576).reshape(3, 12, 16) // step % 2).astype(np.uint8) for step in steps],
        "labels": [np.int64([at, 5, 6]) for at in range(4)],
        "label": np.int64([0, 3, 1, 2]),
    }


def image_operators(x):
    corners, moved = [[0, 0], [15, 0], [15, 11], [0, 11]], [[2, 1], [14, 0], [15, 9], [1, 11]]
    arguments = {
        "resize": [(7, 9), "lanczos"],
        "center_crop": [8],
        "resized_crop": [1, 2, 9, 10, (6, 6), "bicubic"],
        "random_resized_crop": [8],
        "crop": [-1, 3, 8, 8],
        "random_crop": [8, 2],
        "pad": [(1, 2), 0, "reflect"],
        "rotate": [30, "bilinear", True],
        "random_rotation": [45],
        "affine": [10, (1, 2), 1.2, (5, 0)],
        "random_affine": [20, (0.1, 0.1), (0.8, 1.2), 10],
        "perspective": [corners, moved],
        "random_perspective": [0.5, 0.8],
        "adjust_brightness": [1.3],
        "adjust_contrast": [fb.random.uniform(0.5, 1.5)],
        "adjust_saturation": [0.4],
        "adjust_sharpness": [2],
        "adjust_hue": [0.2],
        "posterize": [3],
        "solarize": [128],
        "random_grayscale": [0.5],
        "color_jitter": [0.4, 0.4, 0.4, 0.1],
        "gaussian_blur": [3, 1.1],
        "random_gaussian_blur": [5],
        "random_erasing": [0.9],
        "normalize": [(0.4, 0.5, 0.6), (0.2, 0.25, 0.3), "float16"],
    }
    plain = """horizontal_flip random_horizontal_flip vertical_flip random_vertical_flip invert autocontrast
        equalize grayscale gaussian_noise rand_augment trivial_augment_wide auto_augment shape"""
    arguments |= {name: [] for name in plain.split()}
    return {name: getattr(fb, name)(x, *given) for name, given in arguments.items()}


def array_operators(x, label):
    a, b = x[0, :4].astype("int32"), x[1, :4].astype("int32") % 5 + 1
    binary = "add sub mul truediv floordiv mod and_ or_ xor eq ne lt le gt ge"
    results = {name: getattr(operator, name)(a, b) for name in binary.split()}
    results |= {name: getattr(fb, name)(a, 0) for name in ("sum", "mean", "min", "max")}
    return results | {
        "pow": b**b,
        "unary": fb.stack([-a, abs(b - a), ~a]),
        "extremes": fb.cat([fb.min(a, b * 40), fb.max(a, b * 40)], 1),
        "where": fb.where(a > 90, a, np.int32([1, 2, 3])),
        "views": a.permute(1, 0).reshape(1, -1).squeeze(0).unsqueeze(1)[::-2],
        "picked": a[[2, 0]],
        "contiguous": fb.normalize(x, 0.5, 0.25, channels_last=True).reshape(-1),
        "one_hot": fb.one_hot(label, 4),
        "normal": fb.random.normal(1, 2, shape=3),
        "integers": fb.random.integers(0, 100, like=a, key="named"),
        "cond": fb.cond(fb.random.coin_flip(), lambda a: a.gpu() + 1, lambda a: a.cpu(), a),
    }


def every_operator(sample):
    x = fb.decode_image(sample["image"])
    boxes, masks = fb.as_boxes(sample["boxes"]), fb.as_masks(sample["masks"])
    nest = {"image": x, "boxes": boxes, "masks": masks, "labels": sample["labels"]}
    floats = fb.normalize(x, 0.5, 0.25), sample["label"]
    results = image_operators(x) | array_operators(x, sample["label"])
    results["peek_image_shape"] = fb.peek_image_shape(sample["image"])
    groups = {
        "along": fb.random_affine(fb.random_resized_crop(nest, 10), 15),
        "same_size": fb.random_crop({"first": x, "second": fb.invert(x)}, 6),
        "random_iou_crop": fb.random_iou_crop(nest),
        "sanitize_bounding_boxes": fb.sanitize_bounding_boxes(nest),
        "mixup": dict(enumerate(fb.mixup(floats, num_classes=4))),
        "cutmix": dict(enumerate(fb.cutmix(floats, num_classes=4))),
    }
    results |= {f"{name} {part}": value for name, group in groups.items() for part, value in group.items()}
    return {name: fb.ragged(value) for name, value in results.items()}


def digests(batch):
    """For each output, its dtype and a hash of its samples' shapes and elements."""

    def digest(samples):
        described = json.dumps([(sample.shape, sample.tobytes().hex()) for sample in samples])
        return f"{samples[0].dtype} {hashlib.sha256(described.encode()).hexdigest()[:16]}"

    return {name: digest(samples) for name, samples in batch.items()}


def inputs_for(name):
    if name.startswith("video"):
        return {
            "video": [(HERE.parent / "clips/vp9_10_bits.mp4").read_bytes()] * 4,
            "label": inputs()["label"],
        }
    return inputs()


def ordered_loader(order, **options):
    def transform(sample):
        return sample["x"], fb.random.integers(0, 1000)

    options |= {"batch_size": 10, "device": "cpu", "framework": "numpy", **ORDERS[order]}
    return fb.Loader(fb.arrays(x=range(50)), transform, **options)


def two_epochs(loader):
    return [[np.concatenate(column).tolist() for column in zip(*loader, strict=True)] for _ in range(2)]


def shard_samples(shard, cache):
    dataset = fb.webdataset(str(shard), cache_dir=cache)
    with fb.Loader(dataset, batch_size=8, device="cpu", framework="numpy") as loader:
        [batch] = loader
    return {"key": batch["key"], "cls": batch["cls"].tolist(), "txt": batch["txt"]}


def add(name, content):
    if not (HERE / name).exists():
        (HERE / name).write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())


def write_pipeline(name, transform, fields=FIELDS):
    pipeline = fb.Pipeline(transform, fields, device="cpu", framework="numpy", seed=11)
    text = pipeline.serialize().replace(json.dumps(f"{HERE}{os.sep}")[1:-1], "")
    add(f"{name}.pipeline.json", text)
    add(f"{name}.results.json", json.dumps(digests(pipeline.run(inputs_for(name))), indent=0))


def write_state(order):
    loader = ordered_loader(order, seed=2026)
    loader.set_epoch(3)
    batches = iter(loader)
    next(batches), next(batches)
    state, resumed = loader.state_dict(), ordered_loader(order)
    resumed.load_state_dict(state)
    add(f"{order}-{state['version']}.state.json", json.dumps({"state": state, "epochs": two_epochs(resumed)}))


def write_shard():
    shard = HERE / "shard-1.tar"
    if shard.exists():
        return
    with tarfile.open(shard, "w", format=tarfile.GNU_FORMAT) as archive:
        for label, key in enumerate(["a", "é/b", "long" * 30]):
            for extension, text in [("cls", str(7 * label)), ("txt", f"caption {label}")]:
                member = tarfile.TarInfo(f"{key}.{extension}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    os.utime(shard, (SHARD_TIME, SHARD_TIME))
    with tempfile.TemporaryDirectory() as cache:
        add("shard-1.results.json", json.dumps(shard_samples(shard, cache)))
        [index] = Path(cache).glob("*.index")
        add("shard-1.index", index.read_bytes())


def write_video_operators():
    def transform(sample):
        video = sample["video"]
        return fb.peek_video(video)._asdict() | {
            "random": fb.decode_video(video, 3, stride=2),
            "traced": fb.decode_video(video, 4, fps=2, start=sample["label"], policy="wrap"),
            "indices": fb.decode_video(video, indices=[39, 0]),
            "at seconds": fb.decode_video(video, seconds=0.5),
        }

    write_pipeline("video-1", transform, {"video": "bytes", "label": FIELDS["label"]})


def write_image_operator(name, *arguments):
    def transform(sample):
        image = fb.decode_image(sample["image"])
        return {name: fb.ragged(getattr(fb, name)(image, *map(json.loads, arguments)))}

    write_pipeline(f"{name}-1", transform)


if __name__ == "__main__" and sys.argv[1:]:
    write_image_operator(*sys.argv[1:])
elif __name__ == "__main__":
    write_pipeline("operators-1", every_operator)
    write_video_operators()
    for order in ORDERS:
        write_state(order)
    write_shard()
