"""Datasets, epochs and delivery."""

import collections
import os
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import jpeg, script, training
from torchvision.datasets import ImageFolder

import forebay as fb


def listed(dataset):
    batch = next(iter(fb.Loader(dataset, batch_size=1000, device="cpu", framework="numpy")))
    return list(zip(batch["path"], batch["label"].tolist(), strict=True))


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(jpeg(8, 8))


def test_samples_are_ordered_as_in_torchvision(tmp_path):
    write(
        tmp_path,
        "b/z.JPG",
        "b/a b.jpeg",
        "b/é.jpg",
        "b/Z.png",
        "b/n/1.jpg",
        "b/n/d/1.jpg",
        "b/n-2/1.jpg",
        "b/x.txt",
    )
    write(tmp_path, "B/10.jpg", "B/9.jpg", "a c/\U0001f600.jpg", "a c/\ue000.jpg", "top.jpg")
    if sys.platform == "linux":
        write(tmp_path, os.fsdecode(b"a c/\xff.jpg"), os.fsdecode(b"\xe9t\xe9/1.jpg"))
        (tmp_path / "linked").symlink_to("b")
    dataset, stock = fb.image_folder(tmp_path), ImageFolder(tmp_path)
    assert (dataset.classes, len(dataset), listed(dataset)) == (stock.classes, len(stock), stock.samples)
    assert dataset.fields == {"image": "bytes", "label": fb.Spec("int64", 0), "path": "text"}


def test_litter_and_link_loops_are_left_out(tmp_path):
    write(
        tmp_path,
        "a/1.jpg",
        "a/._1.jpg",
        "a/.ipynb_checkpoints/1.jpg",
        ".ipynb_checkpoints/1.jpg",
        "__MACOSX/a/1.jpg",
    )
    write(tmp_path, "a/Thumbs.db", "a/.DS_Store")
    (tmp_path / "a/loop").symlink_to(".")
    (tmp_path / "a/self").symlink_to("self")
    dataset = fb.image_folder(tmp_path)
    assert (dataset.classes, listed(dataset)) == (["a"], [(str(tmp_path / "a/1.jpg"), 0)])


def test_classes_choose_folders_and_labels(tmp_path):
    write(tmp_path, "cat/1.jpg", "dog/1.jpg")
    assert [label for _, label in listed(fb.image_folder(tmp_path, ["dog", "bird", "cat"]))] == [0, 2]
    assert len(fb.image_folder(tmp_path, ["dog"])) == 1
    with pytest.raises(fb.ArgumentError, match='Did you mean "cat"'):
        fb.image_folder(tmp_path, ["dog", "cta"])


def test_a_relative_root_survives_a_change_of_folder(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    dataset = fb.image_folder("train")
    monkeypatch.chdir(folder)
    assert listed(dataset)[0] == (os.path.join("train", "class0", "00.jpg"), 0)


def test_a_missing_or_flat_folder_is_explained(folder):
    with pytest.raises(FileNotFoundError, match=r"cannot list .*absent") as raised:
        fb.image_folder(folder / "absent")
    assert isinstance(raised.value, fb.Error)
    with pytest.raises(fb.ArgumentError, match="has no class folders"):
        fb.image_folder(folder / "class0")


def test_epochs(folder, device):
    def epoch():
        return [batch.tolist() for batch in loader]

    options = {"batch_size": 16, "shuffle": True, "device": device, "framework": "numpy"}
    loader = fb.Loader(fb.image_folder(folder), lambda sample: sample["index"], **options)
    first, second = epoch(), epoch()
    assert (len(loader), [len(batch) for batch in first]) == (3, [16, 16, 10])
    assert first != second
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(42))

    loader.set_epoch(0)
    for _ in loader:
        break
    assert epoch() == second
    assert len(fb.Loader(fb.image_folder(folder), last_batch="drop", **options)) == 2


def test_batches_have_the_nest_of_the_transform(folder, device):
    Pair = collections.namedtuple("Pair", "path valid")

    def transform(sample):
        return [{"file": sample["image"], 3: (sample["label"],)}, Pair(sample["path"], sample["valid"])]

    loader = fb.Loader(fb.image_folder(folder), transform, batch_size=2, device=device, framework="numpy")
    fields, pair = batch = next(iter(loader))
    assert (type(batch), type(fields[3]), type(pair)) == (list, tuple, Pair)
    assert pair.path == [str(folder / "class0" / name) for name in ("00.jpg", "01.jpg")]
    assert fields["file"] == [(folder / path).read_bytes() for path in pair.path]
    assert (fields[3][0].dtype, pair.valid.dtype, pair.valid.tolist()) == (np.int64, bool, [True, True])


def test_every_device_gives_the_same_batches(folder, gpu):
    def epoch(**options):
        loader = fb.Loader(
            fb.image_folder(folder), training, shuffle=True, seed=3, framework="numpy", **options
        )
        return np.concatenate([batch["image"] for batch in loader])

    assert_array_equal(epoch(device=gpu, batch_size=5), epoch(device="cpu", batch_size=42))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "the file is empty"),
        (lambda path: path.write_text("<html>"), "the file is HTML, not an image"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "truncated"),
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: (path.unlink(), path.symlink_to("nowhere")), "link to nowhere"),
        (lambda path: (path.unlink(), path.mkdir()), "not a regular file"),
    ],
)
def test_a_bad_file_raises_after_the_good_batches(folder, device, spoil, cause):
    loader = fb.Loader(fb.image_folder(folder), training, batch_size=16, device=device)
    path = folder / "class1" / "20.jpg"
    spoil(path)
    batches = iter(loader)
    assert len(next(batches)["image"]) == 16
    with pytest.raises(fb.SampleError, match=cause) as raised:
        next(batches)
    for error in raised.value, pickle.loads(pickle.dumps(raised.value)):
        assert (error.index, error.path) == (20, str(path))
        assert f"{path} (sample 20)" in str(error)
    assert [len(batch["image"]) for batch in batches] == [10]


def test_an_error_names_the_line_that_made_the_node():
    def transform(sample):
        x = fb.decode_image(sample["image"])
        return fb.resize(x, sample["size"])

    pipeline = fb.Pipeline(transform, {"image": "bytes", "size": fb.Spec("int64", 0)})
    line = transform.__code__.co_firstlineno + 2
    with pytest.raises(
        fb.SampleError, match=rf"^resize \(at .*test_loader.py:{line}\) failed on sample 1: size must"
    ):
        pipeline.run({"image": [jpeg(8, 8)] * 2, "size": [4, -4]})


@pytest.mark.skipif(sys.platform != "linux", reason="only Vulkan's drivers can be hidden")
@pytest.mark.parametrize("backend", ["cuda", "wgpu"])
def test_without_a_driver_auto_is_the_cpu_and_a_gpu_is_an_error(folder, backend):
    printed = script(
        """
        import os, sys
        os.environ.update(CUDA_VISIBLE_DEVICES="", VK_DRIVER_FILES="/none", VK_ICD_FILENAMES="/none")
        import forebay as fb
        dataset = fb.image_folder(sys.argv[1])
        print(fb.Loader(dataset, batch_size=1).device, *fb.devices())
        try:
            fb.Loader(dataset, batch_size=1, device=sys.argv[2])
        except fb.DeviceError as error:
            print(error)
        """,
        folder,
        backend,
    )
    assert printed.startswith(f"cpu cpu\ncannot use {backend}: ")
