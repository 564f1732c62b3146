"""Comparing crops of decoded files with Pillow's whole images."""

import random

import numpy as np
from numpy.testing import assert_array_equal
from support import opened

import forebay as fb

_SIDES = ("top", "left", "height", "width")


def _cropping(mode, device="cpu"):
    def transform(sample):
        image = fb.decode_image(sample["file"], mode, max_pixels=2**20)
        return fb.ragged(fb.crop(image, *(sample[side] for side in _SIDES)))

    fields = {"file": "bytes"} | dict.fromkeys(_SIDES, fb.Spec("int64", 0))
    return fb.Pipeline(transform, fields, device=device, framework="numpy")


def _cropped(pipeline, file, crops):
    return pipeline.run(
        {"file": [file] * len(crops)} | dict(zip(_SIDES, np.array(crops).T.copy(), strict=True))
    )


def _drawn_crop(draw, height, width):
    top, left = draw.randrange(height), draw.randrange(width)
    return top, left, draw.randint(1, height - top), draw.randint(1, width - left)


def _assert_equal(image, whole, crop):
    top, left, height, width = crop
    assert_array_equal(image, whole[top : top + height, left : left + width], f"crop {crop}")


def assert_crops_equal_pillow(file, device="cpu", modes=("RGB", "RGBA")):
    """Gives the share of the crops that kernels decoded."""
    draw, on_gpu = random.Random(len(file)), 0
    for mode in modes:
        whole = np.array(opened(file, mode))
        crops = [(0, 0, *whole.shape[:2]), *(_drawn_crop(draw, *whole.shape[:2]) for _ in range(25))]
        with _cropping(mode, device) as pipeline:
            for crop, image in zip(crops, _cropped(pipeline, file, crops), strict=True):
                _assert_equal(image, whole, crop)
            on_gpu += pipeline.stats()["decoded"]["gpu"] / len(crops)
    return on_gpu / len(modes)


def verdicts(files):
    """Says who decodes each file. The pixels must be Pillow's, and the verdict the same for every crop."""
    draw, found = random.Random(0), []
    with _cropping("RGBA") as pipeline:
        for file in files:
            try:
                whole = np.array(opened(file, "RGBA"))
            except Exception:
                whole = None
            size = (1, 1) if whole is None else whole.shape[:2]
            accepted = set()
            for crop in (0, 0, 1, 1), (0, 0, *size), _drawn_crop(draw, *size):
                try:
                    [image] = _cropped(pipeline, file, [crop])
                except fb.SampleError:
                    image = None
                accepted.add(image is not None)
                if image is not None and whole is not None:
                    _assert_equal(image, whole, crop)
            [is_accepted] = accepted
            if whole is None:
                found.append("refused by Pillow" if is_accepted else "refused by both")
            else:
                found.append("equal" if is_accepted else "refused by Forebay")
    return found
