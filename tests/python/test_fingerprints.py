"""A saved state resumes on the same samples in the same order, wherever they are stored, and on no others."""

import numpy as np
import pytest

import forebay as fb

ROWS = [("cat/a.jpg", 0), ("cat/b.jpg", 0), ("dog/a.jpg", 1)]


def loader(dataset):
    return fb.Loader(dataset, lambda sample: sample["index"], batch_size=1, device="cpu")


def resumes(saved, dataset):
    assert len(saved) == len(dataset)
    with loader(saved) as first, loader(dataset) as second:
        next(iter(first))
        try:
            second.load_state_dict(first.state_dict())
        except fb.ArgumentError as error:
            assert "fingerprint" in str(error)
            return False
    return True


@pytest.fixture
def listed(tmp_path):
    def make(rows, place="{}", **options):
        (tmp_path / "list").write_text("".join(f"{place.format(path)},{label}\n" for path, label in rows))
        return fb.file_list(tmp_path / "list", **options)

    return make


def test_lists(listed):
    saved = listed(ROWS)
    assert resumes(saved, listed(ROWS, root="elsewhere"))
    for place in "/mnt/photos/{}", "D:\\photos\\{}", "http://127.0.0.1/photos/{}?signature=a/b":
        assert resumes(saved, listed(ROWS, place))
    assert not resumes(saved, listed([ROWS[1], ROWS[0], ROWS[2]]))
    assert not resumes(saved, listed([*ROWS[:2], ("dog/a.jpg", 2)]))
    by_query = "http://127.0.0.1/photo?id={}"
    assert not resumes(listed([(1, 0), (2, 0)], by_query), listed([(2, 0), (1, 0)], by_query))


def test_subsets_and_concatenations(listed):
    a, b, c = (fb.arrays(x=np.arange(start, start + 3)) for start in (0, 3, 6))
    assert resumes(a.subset([2, 1, 0]).subset([0, 1]), fb.arrays(x=np.arange(3)).subset([2, 1]))
    assert not resumes(a.subset([2, 1]), a.subset([1, 2]))
    assert not resumes(a.subset([2, 1]), b.subset([2, 1]))
    assert resumes(fb.concat([a, b, c]), fb.concat([a, fb.concat([b, c])]))
    assert not resumes(fb.concat([a, b]), fb.concat([b, a]))
    assert resumes(fb.concat([listed(ROWS)] * 2), fb.concat([listed(ROWS), listed(ROWS, "/mnt/{}")]))
    cats, ants, dogs = (listed([("a.jpg", name)]) for name in ("cat", "ant", "dog"))
    assert not resumes(fb.concat([cats, ants]), fb.concat([cats, dogs]))


def test_arrays(tmp_path):
    images = np.zeros((1000, 32, 32), np.uint8)
    images[:, 8:24, 8:24] = np.random.default_rng(0).integers(256, size=(1000, 16, 16))
    labels = np.arange(1000) % 10
    saved = fb.arrays(x=images, y=labels)
    np.save(tmp_path / "x.npy", np.asfortranarray(images))
    assert resumes(saved, fb.arrays(y=labels, x=np.load(tmp_path / "x.npy", mmap_mode="r")))
    for other in images[::-1], images.view(np.int8), images.reshape(1000, -1):
        assert not resumes(saved, fb.arrays(x=other, y=labels))
    assert not resumes(saved, fb.arrays(x=images, y=np.where(np.arange(1000) == 501, 0, labels)))


def test_an_array_is_not_read_whole():
    petabyte, other = (fb.arrays(x=np.broadcast_to(np.uint8(x), (2**25, 2**25))) for x in (0, 1))
    assert resumes(petabyte, petabyte) and not resumes(petabyte, other)


def test_fingerprints_are_frozen(listed):
    """Saved states hold them, so a change would refuse every checkpoint."""
    files, numbers = listed(ROWS), fb.arrays(label=np.arange(5000, dtype=np.int64))
    found = []
    for dataset in files, numbers, fb.concat([files, numbers.subset([7, 3])]):
        with loader(dataset) as opened:
            found.append(opened.state_dict()["fingerprint"])
    assert found == ["7ea394db3bb7b1f1", "bf933e450213e10d", "b053d0be9a4cfa84"]
