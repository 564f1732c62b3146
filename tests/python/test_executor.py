"""Transfers, conditionals, random values and serialization, from Python."""

import collections
import json
import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support import MEAN, STD, jpeg, opened
from torchvision.transforms.v2 import functional as F

import forebay as fb


def first_batch(transform, count=6, **options):
    dataset = fb.arrays(x=np.arange(3 * count).reshape(count, 3))
    return next(iter(fb.Loader(dataset, transform, **{"batch_size": count, "framework": "numpy", **options})))


def test_values_are_delivered_where_they_live(device):
    def transform(sample):
        there = sample["x"].to("gpu") + 1
        back = there.cpu() * 2
        return there, back, back.gpu() - 1, sample["x"], sample["x"].cpu(), fb.shape(there)

    outputs = first_batch(transform, device=device, framework=None)
    x = np.arange(18).reshape(6, 3)
    for output, expected in zip(outputs, [x + 1, 2 * x + 2, 2 * x + 1, x, x, [[3]] * 6], strict=True):
        assert_array_equal(output, expected)
    kinds = {
        "cpu": ["pageable"] * 6,
        "cuda": ["device", "pinned", "device", "device", "pinned", "device"],
        "wgpu": ["pinned"] * 5 + ["pageable"],
    }[device]
    assert [output.memory for output in outputs] == kinds
    assert [output.device == "cpu" for output in outputs] == [kind != "device" for kind in kinds]


def test_a_mark_keeps_images_on_the_host(folder, gpu):
    def transform(sample):
        return fb.center_crop(fb.resize(fb.decode_image(sample["image"].cpu()), 20).gpu(), 8)

    loader = fb.Loader(fb.image_folder(folder), transform, batch_size=4, device=gpu, framework="numpy")
    assert (next(iter(loader)).shape, loader.stats()["decoded"]) == ((4, 8, 8, 3), {"gpu": 0, "cpu": 4})
    places = [line[:3] for line in loader.explain().splitlines()[1:]]
    assert places == ["cpu", "cpu", "cpu", "bus", "gpu", "gpu", "bus", "out"]


def test_conditionals_on_images(device):
    def transform(sample):
        x = fb.decode_image(sample["image"])
        height, width, _ = fb.peek_image_shape(sample["image"])

        def wide(x):
            return fb.cond(fb.sum(x) % 2 == 0, fb.horizontal_flip, lambda x: 255 - x, x), 1

        x, kind = fb.cond(width > height, wide, lambda x: (x.cpu(), 0), x)
        return fb.center_crop(x, 9), kind, fb.shape(x)

    files = [jpeg(10 + seed * 3 % 17, 12 + seed * 5 % 13, seed) for seed in range(24)]
    results = fb.Pipeline(transform, device=device, framework="numpy").run({"image": files})
    seen = set()
    for file, (image, kind, shape) in zip(files, zip(*results, strict=True), strict=True):
        whole = np.array(opened(file))
        path = "tall" if whole.shape[1] <= whole.shape[0] else "even" if whole.sum() % 2 == 0 else "odd"
        expected = {"tall": whole, "even": whole[:, ::-1], "odd": 255 - whole}[path]
        assert_array_equal(image, F.center_crop(F.to_pil_image(expected), 9))
        assert (kind, tuple(shape)) == (path != "tall", whole.shape)
        seen.add(path)
    assert len(seen) == 3


def test_peeking_reads_only_the_header():
    file = jpeg(30, 50)
    pipeline = fb.Pipeline(lambda sample: fb.peek_image_shape(sample["image"]), framework="numpy")
    assert pipeline.run({"image": [file[: file.index(b"\xff\xda") + 14]]}).tolist() == [[30, 50, 3]]


def test_random_values_have_their_distributions():
    def transform(sample):
        draws = fb.random.uniform(-1, 3, shape=50), fb.random.normal(2, 0.5, like=sample["x"])
        return (
            *draws,
            fb.random.integers(-2, 3, shape=(2, fb.shape(sample["x"])[0])),
            fb.random.coin_flip(0.3),
        )

    uniform, normal, integers, coins = draws = first_batch(transform, 4000)
    assert [(x.dtype, x.shape[1:]) for x in draws] == [
        ("float32", (50,)),
        ("float32", (3,)),
        ("int64", (2, 3)),
        ("bool", ()),
    ]
    for values, distribution in (
        (uniform, torch.distributions.Uniform(-1, 3)),
        (normal, torch.distributions.Normal(2, 0.5)),
    ):
        levels = distribution.cdf(torch.from_numpy(np.sort(values, axis=None))).numpy()
        # The Kolmogorov-Smirnov test at a level of 0.001.
        assert np.abs(levels - np.linspace(0, 1, values.size)).max() < 1.95 / math.sqrt(values.size)
    counts = np.bincount(integers.ravel() + 2)
    assert len(counts) == 5 and ((counts - 4800) ** 2 / 4800).sum() < 18.47
    assert abs(coins.mean() - 0.3) < 4 * math.sqrt(0.21 / 4000)


def test_a_draw_depends_only_on_its_position_and_key(device):
    def transform(sample):
        inside = fb.cond(sample["index"] % 2 == 0, lambda: fb.random.normal(key="k"), lambda: 0)
        return inside, fb.random.normal(key="k"), fb.random.uniform(sample["index"], sample["index"] + 1)

    inside, outside, own = first_batch(transform, device=device)
    assert_array_equal(inside, outside * [1, 0, 1, 0, 1, 0])
    assert own.astype(int).tolist() == list(range(6))
    assert_array_equal(first_batch(transform, batch_size=2, device="cpu")[1], outside[:2])
    assert not np.isin(first_batch(transform, seed=1)[1], outside).any()


def served(sample):
    x = fb.cond(fb.random.coin_flip(), fb.horizontal_flip, lambda x: x, fb.decode_image(sample["image"]))
    x = fb.normalize(fb.random_resized_crop(x, 8, key="crop"), MEAN, STD)[[2, 1, 0]] * np.float32([[[2]]])
    return {"x": x, 7: [collections.namedtuple("Pair", "a b")(fb.ragged(x), sample["name"])]}


def test_a_serialized_pipeline_gives_the_same_batches(device):
    original = fb.Pipeline(
        served, {"image": "bytes", "name": "text"}, device="cpu", framework="numpy", seed=9
    )
    text = original.serialize()
    assert (json.loads(text)["format"], json.loads(text)["version"]) == ("forebay.pipeline", 1)
    inputs = {"image": [jpeg(20, 30, seed) for seed in range(5)], "name": list("abcdé")}
    expected = original.run(inputs)
    for stored in (
        text,
        json.dumps(json.loads(text), indent=2).replace("\n", "\r\n").encode("utf-16"),
        text.encode("utf-8-sig"),
    ):
        opened = fb.Pipeline.deserialize(stored, device=device, framework="numpy")
        batch = opened.run(inputs)
        assert_array_equal(batch["x"], expected["x"])
        assert (list(batch), batch[7][0].b, len(batch[7][0].a), opened.serialize()) == (
            ["x", 7],
            inputs["name"],
            5,
            text,
        )


def test_what_cannot_be_serialized_or_opened():
    for outputs in 1, "bytes":
        pipeline = fb.Pipeline(
            lambda sample, outputs=outputs: fb.python(bytes, sample["image"], outputs=outputs)
        )
        with pytest.raises(fb.GraphError, match="cannot be serialized"):
            pipeline.serialize()
    document = json.loads(fb.Pipeline(dict).serialize())
    for text, cause in [
        ("<html>", "not a JSON object"),
        (b"\x80", "not text"),
        (json.dumps(document | {"nest": 3}), "nest is wrong"),
    ]:
        with pytest.raises(fb.GraphError, match=cause):
            fb.Pipeline.deserialize(text)
