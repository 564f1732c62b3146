"""subset, concat, mix and weights."""

import contextlib
import gc
import http.server
import json
import os
import random
import threading

import numpy as np
import pytest
import torch
from support import columns, script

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


def test_nesting_gives_what_lists_would():
    rng = random.Random(0)
    made = [(numbers(start, start + 5), list(range(start, start + 5))) for start in (0, 10, 20)]
    for _ in range(60):
        parts = rng.choices(made, k=rng.randint(1, 3))
        dataset, expected = fb.concat(part for part, _ in parts), [x for _, xs in parts for x in xs]
        if len(expected) > 30 or rng.random() < 0.3:
            chosen = rng.choices(range(len(expected)), k=rng.randint(1, 8))
            dataset, expected = dataset.subset(chosen), [expected[index] for index in chosen]
        assert columns(dataset)["x"] == expected
        made.append((dataset, expected))


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("fb.concat([dataset, fb.arrays(x=np.array([at]))])", "list(range(-2, 3000))"),
        ("fb.concat([dataset, fb.from_python([{'x': at}])]).subset([0, -1])", "[-2, 2999]"),
        ("fb.concat([dataset.subset([1]), dataset.subset([0])])", "[-2, -1]"),
    ],
)
def test_combining_thousands_of_times(step, expected):
    code = f"""
        import gc, numpy as np, forebay as fb
        dataset = fb.arrays(x=np.array([-2, -1]))
        for at in range(3000):
            dataset = {step}
        gc.collect()
        with fb.Loader(dataset, batch_size=4000, device="cpu", framework="numpy") as loader:
            print(next(iter(loader))["x"].tolist() == {expected})
        del dataset, loader
    """
    assert script(code) == "True"


def test_remote_parts_are_read_at_once(tmp_path, monkeypatch):
    count = 40  # More than there are readers.
    everyone = threading.Barrier(count)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.suppress(threading.BrokenBarrierError):
                everyone.wait(timeout=20)
            self.send_response(200)
            self.send_header("Content-Length", str(len(self.path)))
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 2 * count

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        parts = [fb.from_python([{"image": b"local"}])]
        for at in range(count):
            (tmp_path / "list").write_text(f"http://127.0.0.1:{server.server_port}/{at}.jpg")
            parts.append(fb.file_list(tmp_path / "list"))
        found = columns(fb.concat(parts), "image", batch_size=count + 1)
        server.shutdown()
    assert not everyone.broken
    assert found == {"image": [b"local", *(b"/%d.jpg" % at for at in range(count))]}


def test_coco_parts_have_to_agree_on_their_categories(tmp_path):
    def coco(categories):
        listed = [{"id": number, "name": name} for number, name in categories.items()]
        images = [{"id": 1, "file_name": "a.jpg", "height": 8, "width": 8}]
        (tmp_path / "all.json").write_text(
            json.dumps({"images": images, "annotations": [], "categories": listed})
        )
        return fb.coco(tmp_path, tmp_path / "all.json")

    first = coco({1: "cat", 2: "dog"}).subset([0])
    assert fb.concat([first, coco({2: "dog", 5: "fish"})]).categories == {1: "cat", 2: "dog", 5: "fish"}
    for other in {1: "fish"}, {3: "cat"}:
        with pytest.raises(fb.ArgumentError, match="'cat' with the id 1"):
            fb.concat([first, coco(other)])


def test_keypoints_do_not_lose_their_pairs():
    keypoints = np.zeros((1, 1, 2, 3), np.float32)
    paired = fb.arrays(keypoints=keypoints, keypoint_pairs=np.array([[[1, 0]]]))
    with pytest.raises(fb.ArgumentError, match="dataset 1 has keypoints but no keypoint_pairs"):
        fb.concat([paired, fb.arrays(keypoints=keypoints)])
