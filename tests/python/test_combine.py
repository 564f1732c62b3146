"""subset, concat, mix and weights."""

import gc

import numpy as np
import pytest
import torch
from support import columns

import forebay as fb


def numbers(start, stop):
    return fb.arrays(x=np.arange(start, stop))


def test_subset(folder):
    dataset = numbers(10, 16)
    for indices in (
        [5, 0, -2, 0],
        np.array([5, 0, 4, 0], np.uint8),
        torch.tensor([5, 0, 4, 0]),
        iter([5, 0, 4, 0]),
    ):
        assert columns(dataset.subset(indices), "x", "index") == {
            "x": [15, 10, 14, 10],
            "index": [0, 1, 2, 3],
        }
    for indices in range(1, 6, 2), slice(1, None, 2), [False, True] * 3:
        assert columns(dataset.subset(indices))["x"] == [11, 13, 15]
    for indices in [6], [-7], [1.5], [True], 3, [[1]]:
        with pytest.raises(fb.ArgumentError):
            dataset.subset(indices)
    assert fb.image_folder(folder).subset([1]).classes == ["class0", "class1", "class2"]


def test_concat_has_the_common_fields_in_any_order(folder, device):
    python = fb.from_python([{"image": b"own", "label": 9, "more": 1.5}])
    dataset = fb.concat([fb.image_folder(folder).subset([41, 0]), python, fb.image_folder(folder).subset([])])
    del python
    gc.collect()
    files = [(folder / name).read_bytes() for name in ("class2/41.jpg", "class0/00.jpg")] + [b"own"]
    assert list(dataset.fields) == ["image", "label"]
    for seed in range(4):
        found = columns(dataset, "image", "label", "index", shuffle=True, seed=seed, device=device)
        assert sorted(zip(found["index"], found["label"], found["image"], strict=True)) == list(
            zip(range(3), [2, 0, 9], files, strict=True)
        )


def test_an_error_names_the_index_in_the_whole(folder):
    dataset = fb.concat([fb.image_folder(folder).subset([3, 4]), fb.image_folder(folder).subset([1, 20])])
    (folder / "class1/20.jpg").unlink()
    with pytest.raises(fb.SampleError) as caught:
        columns(dataset, "image")
    assert (caught.value.index, caught.value.path) == (3, str(folder / "class1/20.jpg"))


def shares(dataset, edges, **options):
    return np.histogram(columns(dataset, batch_size=1000, **options)["x"], edges)[0] / len(dataset)


def test_mix_draws_by_weight_whatever_the_sizes():
    parts = [numbers(0, 10), numbers(10, 19_000), numbers(19_000, 20_000)]
    edges = [0, 10, 19_000, 20_000]
    assert np.allclose(shares(fb.mix(parts, [3, 1, 0]), edges), [0.75, 0.25, 0], atol=0.015)
    nested = fb.mix([fb.mix(parts[:2], [1, 1]), parts[2]], [1, 1])
    assert np.allclose(shares(nested, edges), [0.25, 0.25, 0.5], atol=0.015)


def test_weights():
    weights = np.repeat([1.0, 0.0, 3.0], 7000)
    assert np.allclose(
        shares(numbers(0, 21_000), [0, 7000, 14_000, 21_000], weights=weights), [0.25, 0, 0.75], atol=0.015
    )


def test_mistakes():
    for make, cause in [
        (lambda: fb.concat([]), "no datasets"),
        (lambda: fb.concat(numbers(0, 2)), "a list of Forebay's datasets"),
        (lambda: fb.concat([numbers(0, 2), fb.arrays(x=np.ones(2))]), "int64 scalar in the first"),
        (lambda: fb.concat([numbers(0, 2), fb.arrays(y=np.ones(2))]), "none is in all"),
        (lambda: fb.concat([fb.from_python(iter([{"x": 1}]))]), "iterable source"),
        (lambda: fb.mix([numbers(0, 2)], [1, 2]), "2 weights for 1 datasets"),
        (lambda: fb.mix([numbers(0, 2)], [-1]), "not negative"),
        (lambda: fb.mix([numbers(0, 2), numbers(0, 0)], [1, 1]), "no samples to draw"),
        (lambda: fb.Loader(numbers(0, 2), batch_size=1, weights=[1]), "1 weights for 2 samples"),
        (lambda: fb.Loader(numbers(0, 2), batch_size=1, weights=[1, np.nan]), "weight 1 is NaN"),
        (lambda: fb.Loader(numbers(0, 2), batch_size=1, weights=[0, 0]), "above 0"),
    ]:
        with pytest.raises(fb.ArgumentError, match=cause):
            make()


def test_a_class_with_two_labels_is_warned_of(folder):
    with pytest.warns(UserWarning, match="'class1' has different labels"):
        fb.concat([fb.image_folder(folder), fb.image_folder(folder, ["class1"])])
