"""on_error, and running out of memory."""

import numpy as np
import pytest
from support import columns, training

import forebay as fb


def with_valid(sample):
    return {**training(sample), "valid": sample["valid"], "index": sample["index"]}


def test_replace_keeps_the_batches_and_logs_each_file_once(folder, device, caplog):
    (folder / "class0/03.jpg").write_bytes(b"")
    (folder / "class2/41.jpg").unlink()
    (folder / "class2/41.jpg").symlink_to("nowhere")
    loader = fb.Loader(
        fb.image_folder(folder),
        with_valid,
        batch_size=16,
        on_error="replace",
        device=device,
        framework="numpy",
    )
    for _ in range(2):
        batches = list(loader)
        assert [len(batch["image"]) for batch in batches] == [16, 16, 10]
        valid, index, label = (
            np.concatenate([batch[name] for batch in batches]) for name in ("valid", "index", "label")
        )
        assert np.flatnonzero(~valid).tolist() == [3, 41] and (label == index // 14).all()
    assert [(error.index, error.path) for error in loader.errors] == [
        (3, str(folder / "class0/03.jpg")),
        (41, str(folder / "class2/41.jpg")),
    ]
    assert "empty" in loader.errors[0].reason and "link to nowhere" in loader.errors[1].reason
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 2 and "03.jpg" in caplog.text


def test_an_invalid_sample_that_nothing_marks_warns_once(folder):
    loader = fb.Loader(fb.image_folder(folder), training, batch_size=16, last_batch="pad", device="cpu")
    with pytest.warns(UserWarning, match="valid") as caught:
        assert [len(batch["label"]) for _ in range(2) for batch in loader] == [16] * 6
    assert [warning.filename for warning in caught] == [__file__]


def test_a_dataset_of_bad_files_stops(folder):
    for path in folder.glob("*/*.jpg"):
        path.write_bytes(b"<html>")
    for rate, cause in (0.05, "more than the 2 bad sample"), (1.0, "stand-ins that all failed"):
        loader = fb.Loader(
            fb.image_folder(folder), with_valid, batch_size=8, on_error="replace", max_error_rate=rate
        )
        with pytest.raises(fb.SampleError, match=f"HTML.*{cause}"):
            next(iter(loader))


def test_the_bad_files_of_a_batch_that_passes_the_rate_alone_are_listed(folder):
    bad = [folder / "class0" / f"0{index}.jpg" for index in range(1, 6)]
    for path in bad:
        path.write_bytes(b"")
    loader = fb.Loader(fb.image_folder(folder), with_valid, batch_size=8, on_error="replace")
    with pytest.raises(fb.SampleError, match="max_error_rate"):
        next(iter(loader))
    assert [error.path for error in loader.errors] == list(map(str, bad))


class Flaky:
    def __len__(self):
        return 20

    def __getitem__(self, index):
        if index in (4, 5):
            raise OSError("gone")
        return {"x": np.full(2, index), "name": str(index)}


@pytest.mark.parametrize("batch_size", [1, 8])
def test_exceptions_in_python_code_are_replaced(batch_size):
    def halve(x):
        return x // (2 if x[0] != 9 else {}["missing"])

    def transform(sample):
        return fb.python(halve, sample["x"]), sample["name"], sample["valid"]

    loader = fb.Loader(
        fb.from_python(Flaky()),
        transform,
        batch_size=batch_size,
        on_error="replace",
        max_error_rate=0.2,
        framework="numpy",
    )
    rows = [row for batch in loader for row in zip(*batch, strict=True)]
    assert [at for at, (_, _, valid) in enumerate(rows) if not valid] == [4, 5, 9]
    assert all(half.tolist() == [int(name) // 2] * 2 for half, name, _ in rows)
    reasons = {error.index: error.reason for error in loader.errors}
    assert "OSError: gone" in reasons[4] and "KeyError" in reasons[9] and len(reasons) == 3


def test_an_iterable_source_refuses_what_it_cannot_do():
    for options in {"on_error": "replace"}, {"rank": 0, "world_size": 2}, {"weights": [1]}:
        with pytest.raises(fb.ArgumentError, match="iterable source"):
            fb.Loader(fb.from_python(iter([{"x": 1}])), batch_size=1, **options)
    source = fb.from_python({"x": x} for x in range(3))
    with pytest.raises(fb.ArgumentError, match="no state"):
        fb.Loader(source, batch_size=1).state_dict()
    assert columns(source, "x", "valid", batch_size=2, last_batch="pad") == {
        "x": [0, 1, 2, 2],
        "valid": [True] * 3 + [False],
    }


@pytest.mark.parametrize("kind", ["dataset", "iterable"])
def test_memory_limit_counts_held_batches_and_loses_none(gpu, kind):
    rows = np.arange(20, dtype=np.int32).repeat(2**16).reshape(20, -1)
    dataset = fb.arrays(x=rows) if kind == "dataset" else fb.from_python({"x": row} for row in rows)
    loader = fb.Loader(
        dataset, lambda s: s["x"].gpu() + 0, batch_size=1, device=gpu, framework="torch", memory_limit=2**21
    )
    batches, held, seen = iter(loader), [], []
    with pytest.raises(fb.OutOfMemoryError, match="batches that you hold take"):
        held.extend(batches)
    seen += [int(batch[0, 0]) for batch in held]
    held.clear()
    assert seen + [int(batch[0, 0]) for batch in batches] == list(range(20))
    assert all(loader.stats()["memory"][kind]["peak"] <= 2**21 for kind in ("device", "pinned"))
