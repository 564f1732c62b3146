"""Mistakes get errors that say what to do."""

import numpy as np
import pytest
import torch
from support import MEAN, STD, jpeg
from torchvision.transforms import v2

import forebay as fb


def decoded(sample):
    return fb.decode_image(sample["image"])


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda s: s["imgae"], r'"image", "label", "path", "index", "valid"\. Did you mean "image"\?'),
        (lambda s: 1 if s["label"] else 2, "fb.cond"),
        (lambda s: s["label"] in {0, 1}, "fb.where or fb.cond"),
        (lambda s: v2.Resize(8)(decoded(s)), "Resize cannot run on a traced value.*translate"),
        (v2.Compose([v2.ToImage()]), "Compose cannot run"),
        (lambda s: None, "but result is None"),
        (lambda s: {}, "returns nothing"),
        (lambda s: {"x": [s["label"], "text"]}, r"result\['x'\]\[1\] is 'text'"),
        (lambda s: fb.decode_image(s["path"]), "takes an encoded file, not text"),
        (lambda s: fb.decode_image(b"abc"), "not bytes"),
        (lambda s: fb.decode_image(s["image"], "rgb"), 'Did you mean "RGB"'),
        (lambda s: fb.resize(s["image"], 8), "call decode_image first"),
        (lambda s: fb.resize(decoded(s), (1, 2, 3)), "one number, or a height and a width"),
        (lambda s: fb.resize(decoded(s), 2.5), "whole number"),
        (lambda s: fb.resize(decoded(s), "big"), "finite numbers"),
        (lambda s: fb.resize(decoded(s), float("nan")), "finite numbers"),
        (lambda s: fb.resize(decoded(s), 10**400), "finite numbers"),
        (lambda s: fb.resize(decoded(s), (10**6, 10**6)), "the limits are"),
        (lambda s: fb.resize(decoded(s), s["path"]), "must be a number or a vector"),
        (lambda s: fb.resize(decoded(s), 8, "bilinaer"), 'Did you mean "bilinear"'),
        (lambda s: fb.resize(decoded(s), 8, antialias=False), "always antialiases"),
        (lambda s: fb.resize(decoded(s), 8, max_size=8), "must be greater than size"),
        (lambda s: fb.random_resized_crop(decoded(s), 8, scale=(1, 0.5)), "scale must be"),
        (lambda s: fb.random_horizontal_flip(decoded(s), 2), "between 0 and 1"),
        (lambda s: fb.normalize(decoded(s), (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)), "0-255 units"),
        (lambda s: fb.normalize(decoded(s), MEAN, 0), "std must not be zero"),
        (lambda s: fb.normalize(decoded(s), MEAN, STD, "int32"), "float32, float16 or bfloat16"),
        (lambda s: fb.normalize(decoded(s), MEAN, STD, "bfloat16"), "which NumPy lacks"),
        (lambda s: fb.resize(fb.normalize(decoded(s), MEAN, STD), 8), "normalize goes after"),
        (
            lambda s: {"x": decoded(s)},
            r"output x cannot be stacked.*\[40, 90, 3\].*\[41, 89, 3\].*resize.*ragged",
        ),
    ],
)
def test_in_a_transform(folder, transform, message):
    with pytest.raises(fb.GraphError, match=message):
        next(iter(fb.Loader(fb.image_folder(folder), transform, batch_size=4, framework="numpy")))


def test_habits_from_torch(folder):
    with pytest.raises(AttributeError, match=r"use fb.shape\(x\)"):
        fb.Pipeline(lambda sample: decoded(sample).shape)
    with pytest.raises(fb.ArgumentError, match=r"fb\.image_folder"):
        fb.ImageFolder(folder)
    loader = fb.Loader(fb.image_folder(folder), lambda sample: sample["label"].astype(float), batch_size=4)
    with pytest.raises(AttributeError):
        loader.batch_size = 8
    labels = next(iter(loader))
    assert labels.dtype == str(torch.ones(1).to(float).dtype).removeprefix("torch.")
    with pytest.raises(AttributeError, match='framework="torch"'):
        labels.flatten()


def test_a_bad_file_names_the_ways_on(folder):
    (folder / "class0/00.jpg").write_text("<html>")
    with pytest.raises(fb.SampleError, match=r'HTML, not an image. Pass on_error="replace".*forebay check'):
        next(iter(fb.Loader(fb.image_folder(folder), decoded, batch_size=1)))


def test_a_pipeline_that_needs_more_than_its_limit(gpu):
    pipeline = fb.Pipeline(lambda sample: fb.resize(decoded(sample), 999), device=gpu, memory_limit=2**20)
    with pytest.raises(fb.OutOfMemoryError, match="memory_limit is 1048576"):
        pipeline.run({"image": [jpeg(8, 8)]})


def test_a_value_outside_its_transform():
    kept = []
    fb.Pipeline(lambda sample: kept.append(sample["image"]) or sample)
    with pytest.raises(fb.GraphError, match="only be used inside a transform"):
        fb.decode_image(kept[0])
    with pytest.raises(fb.GraphError, match="another transform"):
        fb.Pipeline(lambda sample: fb.decode_image(kept[0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be an integer from 1"),
        ({"batch_size": 1.5}, "batch_size must be an integer"),
        ({"batch_size": 43, "last_batch": "drop"}, "leaves none"),
        ({"seed": -1}, "seed must be"),
        ({"shuffle": "no"}, "True or False"),
        ({"prefetch": 0}, "prefetch must be"),
        ({"threads": 10**6}, "threads must be"),
        ({"device": "gpu"}, "there is no device"),
        ({"framework": "pytorch"}, 'Did you mean "torch"'),
        ({"transform": 3}, "function of one sample"),
    ],
)
def test_in_the_options(folder, options, message):
    with pytest.raises(fb.ArgumentError, match=message):
        fb.Loader(fb.image_folder(folder), **{"batch_size": 4, **options})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"file": [b""]}, '"n" is missing'),
        ({"file": [b""], "n": [1], "m": [1]}, 'there is no input "m"'),
        ({"file": [b""], "n": [1, 2]}, "has 2 samples, but"),
        ({"file": [], "n": []}, "at least one sample"),
        ({"file": jpeg(8, 8), "n": [1]}, "must be a list of samples"),
        ({"file": ["a.jpg"], "n": [1]}, "must be bytes, but it is str"),
        ({"file": [b""], "n": [300]}, "must be uint8 scalar"),
        ({"file": [b""], "n": np.ones(1, np.float32)}, "but it is float32"),
    ],
)
def test_in_the_inputs_of_a_pipeline(inputs, message):
    with pytest.raises(fb.ArgumentError, match=message):
        fb.Pipeline(dict, {"file": "bytes", "n": fb.Spec("uint8", 0)}).run(inputs)


def test_a_chw_image():
    pipeline = fb.Pipeline(lambda sample: fb.resize(sample["x"], 8), {"x": fb.Spec("uint8", 3)})
    with pytest.raises(fb.SampleError, match="permute a CHW image first"):
        pipeline.run({"x": np.zeros((1, 3, 32, 32), np.uint8)})


def test_use_after_close(folder):
    with fb.Loader(fb.image_folder(folder), batch_size=4) as loader:
        pass
    with pytest.raises(fb.StateError, match="closed"):
        next(iter(loader))
