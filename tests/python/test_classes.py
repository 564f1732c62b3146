"""A class has one label: in a dataset, in datasets that are combined, and in loaders that are open."""

import gc
import itertools
import os
import sys
import unicodedata
import weakref

import numpy as np
import pytest
import torchvision
from support import columns, script

import forebay as fb

DECOMPOSED = unicodedata.normalize("NFD", "été")


@pytest.fixture
def photos(tmp_path):
    """Makes a folder with one file in each class, which holds the class's name."""
    numbers = itertools.count()

    def make(names, classes=None):
        root = tmp_path / str(next(numbers))
        for name in names.split():
            (root / name).mkdir(parents=True)
            (root / name / "1.jpg").write_bytes(unicodedata.normalize("NFC", name).encode())
        return fb.image_folder(root, classes and classes.split())

    return make


def check(dataset, classes, **options):
    """The dataset has these classes, and each sample has the label of its own."""
    found = columns(dataset, "image", "label", **options)
    assert dataset.classes == classes.split()
    assert [dataset.classes[label] for label in found["label"]] == [name.decode() for name in found["image"]]


@pytest.mark.parametrize(
    ("parts", "classes"),
    [
        ([("cat dog",), ("bird fish",)], "bird cat dog fish"),
        ([("cat dog",), ("bird cat dog",), ("dog",)], "bird cat dog"),
        ([("cat dog", "dog cat"), ("cat", "dog cat")], "dog cat"),
        ([("cat dog",), ("cat dog", "dog emu cat")], "dog emu cat"),
        ([("cat dog",), ("cat dog", "dog cat")], "dog cat"),
        ([("cat dog", "dog cat"), ("cat dog", "cat dog")], "cat dog"),
        ([("cat dog", "dog cat"), ("bird",)], "bird cat dog"),
        ([("été hiver",), (f"{DECOMPOSED} mai",)], "hiver mai été"),
        ([("Cat", "Cat cat"), ("cat dog",)], "Cat cat dog"),
    ],
)
def test_combined_classes_are_numbered_by_name(photos, parts, classes):
    parts = [photos(*part) for part in parts]
    check(fb.concat(parts), classes, shuffle=True)
    check(fb.mix(parts, [1] * len(parts)), classes)


def test_subsets_lists_and_nesting(photos, tmp_path, device):
    (tmp_path / "ant.jpg").write_bytes(b"ant")
    (tmp_path / "list.csv").write_text("ant.jpg,ant\n")
    inner = fb.concat([photos("dog fish"), photos("cat emu").subset([1])]).subset([2, 0, 1])
    check(inner, "cat dog emu fish")
    whole = fb.concat([fb.file_list(tmp_path / "list.csv"), inner, fb.concat([inner, photos("bird")])])
    check(whole, "ant bird cat dog emu fish", device=device)


def test_labels_without_names_beside_named_ones(photos):
    def numbered(label):
        return fb.from_python([{"image": b"dog", "label": label}])

    check(fb.concat([numbered(1), photos("cat dog"), photos("cat")]), "cat dog")
    with pytest.raises(fb.ArgumentError, match=r"labels of dataset 2 mean.*classes="):
        fb.concat([photos("cat dog"), photos("bird"), numbered(1)])
    check(fb.concat([fb.concat([photos("cat dog"), numbered(1)]), photos("bird")]), "bird cat dog")
    with pytest.raises(fb.SampleError, match="its label 2 is none of the 2 classes") as caught:
        columns(fb.concat([photos("bird"), fb.concat([photos("cat dog"), numbered(2)])]), "label")
    assert caught.value.index == 3
    assert fb.concat([photos("cat"), fb.from_python([{"image": b""}])]).classes is None
    assert fb.concat([fb.arrays(label=np.arange(2))] * 2).classes is None


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("1 2 3", '"1" .* has the label 0'),
        ("0 1 2 10", '"10" .* has the label 2'),
        ("0 1", "2 is none of the 2"),
    ],
)
def test_listed_numbers_that_cannot_be_the_labels_of_the_other_parts(photos, tmp_path, names, cause):
    (tmp_path / "2.jpg").write_bytes(b"2")
    (tmp_path / "list.csv").write_text("2.jpg,2\n")
    listed = fb.file_list(tmp_path / "list.csv")
    for part in listed, listed.subset([0]):
        with pytest.raises(fb.ArgumentError, match=f"dataset 1 mean.*{cause}.*classes="):
            fb.concat([photos(names), part])
    check(fb.concat([photos("0 1 2"), listed]), "0 1 2")
    check(fb.concat([photos("1 2 3"), fb.file_list(tmp_path / "list.csv", classes=["1", "2", "3"])]), "1 2 3")


def test_parts_that_spell_a_class_differently(photos):
    with pytest.raises(fb.ArgumentError, match=r'"Cat", "cat".*spellings.*classes='):
        fb.concat([photos("Cat dog"), photos("cat dog")])


def test_a_folder_is_found_however_its_accents_are_stored(photos, tmp_path):
    stored = photos(f"{DECOMPOSED} hiver")
    assert stored.classes == torchvision.datasets.ImageFolder(tmp_path / "0").classes
    check(photos(f"{DECOMPOSED} hiver", "hiver été"), "hiver été")


@pytest.mark.skipif(sys.platform == "darwin", reason="both names are one folder there")
def test_two_folders_that_differ_in_how_accents_are_stored(photos, tmp_path):
    found = columns(photos(f"été hiver {DECOMPOSED}"))
    stock = torchvision.datasets.ImageFolder(tmp_path / "0")
    assert found == {"label": [0, 1, 0], "path": [path for path, _ in stock.samples]}


def loader(dataset, field="label"):
    return fb.Loader(dataset, lambda sample: sample[field], batch_size=2, device="cpu", framework="numpy")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("bird cat dog",), ("cat dog",)),
        (("cat dog",), ("bird cat dog",)),
        (("cat dog", "dog cat"), ("cat dog",)),
        (("été hiver",), (f"{DECOMPOSED} hiver",)),
    ],
)
def test_two_open_loaders_do_not_give_a_class_two_labels(photos, first, second):
    first, second = photos(*first), photos(*second).subset([0])
    with loader(first):
        with pytest.raises(fb.ArgumentError, match=r"the class .* has the label.*classes="):
            loader(second)
        loader(second, "path").close()
    loader(second).close()


def test_garbage_is_collected_only_for_a_clash_of_classes(photos):
    gc.disable()
    try:
        forgotten = loader(photos("bird cat dog"))
        forgotten.cycle = forgotten
        forgotten = weakref.ref(forgotten)
        with pytest.raises(fb.ArgumentError, match="dropping the last batch"):
            fb.Loader(photos("cat dog"), batch_size=3, last_batch="drop", device="cpu")
        assert forgotten() is not None
        loader(photos("cat dog")).close()
        assert forgotten() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("bird cat dog",), ("bird cat",)),
        (("bird cat dog",), ("cat dog", "bird cat dog")),
        (("bird cat dog",), ("cat fish",)),
        (("bird cat dog", "bird cat dog"), ("cat dog", "dog cat")),
    ],
)
def test_loaders_that_agree_or_are_unrelated_or_were_told(photos, first, second):
    second = photos(*second)
    with loader(photos(*first)):
        check(second, " ".join(second.classes))


def test_a_list_is_checked_against_a_folder_until_its_loader_is_dropped(photos, tmp_path):
    (tmp_path / "val.csv").write_text("a.jpg,cat\nb.jpg,dog\n")
    training = loader(photos("bird cat dog"))
    with pytest.raises(fb.ArgumentError, match=r'"cat" has the label 0 .* but 1'):
        loader(fb.file_list(tmp_path / "val.csv"))
    del training
    assert columns(fb.file_list(tmp_path / "val.csv"), "label") == {"label": [0, 1]}


def test_listed_numbers_are_checked_against_folders_that_numbers_name(photos, tmp_path):
    (tmp_path / "val.csv").write_text("a.jpg,1\nb.jpg,2\n")
    with loader(photos("1 2 3")):
        with pytest.raises(fb.ArgumentError, match=r'"1" has the label 1 .* but 0.*classes='):
            loader(fb.file_list(tmp_path / "val.csv"))
        loader(fb.file_list(tmp_path / "val.csv", classes=["1", "2", "3"])).close()
    with loader(fb.file_list(tmp_path / "val.csv")):
        for names in "0 1 2", "bird cat dog":
            check(photos(names), names)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_has_none_of_its_parents_loaders(photos, tmp_path):
    photos("bird cat"), photos("cat")
    code = f"""
        import os, forebay as fb
        def loader(name):
            dataset = fb.image_folder(os.path.join({str(tmp_path)!r}, name))
            return fb.Loader(dataset, lambda s: s["label"], batch_size=1, device="cpu", framework="numpy")
        with loader("0"):
            if os.fork() == 0:
                print(next(iter(loader("1")))[0], flush=True)
                os._exit(0)
            os.wait()
    """
    assert script(code) == "0"
