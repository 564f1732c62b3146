"""stats() on jobs that are built to have each bottleneck, and timelines."""

import json
import time

import pytest
from support import jpeg, training

import forebay as fb


def finished(loader, work=lambda: None):
    for _ in loader:
        work()
    return loader.stats()


def dawdle(x):
    time.sleep(0.02)
    return x


class SlowStorage:
    def __len__(self):
        return 48

    def __getitem__(self, index):
        return dawdle({"x": range(48)[index]})


@pytest.mark.parametrize("wrap", [lambda source: source, iter], ids=["map-style", "iterable"])
def test_slow_storage_is_named(wrap):
    loader = fb.Loader(fb.from_python(wrap(SlowStorage())), lambda s: s["x"] + 1, batch_size=4, device="cpu")
    assert finished(loader)["bottleneck"].startswith("The bottleneck is storage")


def test_slow_decoding_is_named(tmp_path):
    (tmp_path / "class").mkdir()
    file = jpeg(1200, 1600, progressive=True)
    for at in range(8):
        (tmp_path / "class" / f"{at}.jpg").write_bytes(file)
    stats = finished(fb.Loader(fb.image_folder(tmp_path), training, batch_size=2, device="cpu"))
    assert stats["bottleneck"].startswith("The bottleneck is decoding: decode_image + random_resized_crop")


def test_a_slow_python_operator_is_named(folder):
    def transform(sample):
        return training(sample), fb.python(dawdle, sample["label"])

    stats = finished(fb.Loader(fb.image_folder(folder), transform, batch_size=6, device="cpu"))
    assert stats["bottleneck"].startswith(
        f"The bottleneck is the Python operator python[dawdle] (at {__file__}:"
    )
    [step] = [step for step in stats["operators"] if "dawdle" in step["name"]]
    assert step["batches"] == 7 and step["host_seconds"] >= 42 * 0.02


@pytest.mark.parametrize("wrap", [list, iter], ids=["map-style", "iterable"])
def test_a_slow_consumer_is_named(wrap):
    loader = fb.Loader(fb.from_python(wrap({"x": x} for x in range(8))), batch_size=1, device="cpu")
    assert loader.stats()["bottleneck"] == "No batch has been delivered yet."
    stats = finished(loader, lambda: time.sleep(0.1))
    assert stats["bottleneck"].startswith("The bottleneck is the consumer")
    assert stats["consumer"]["busy_seconds"] >= 0.7


def test_each_kernel_has_its_time(folder, gpu):
    stats = finished(fb.Loader(fb.image_folder(folder), training, batch_size=6, device=gpu))
    [step] = [step for step in stats["operators"] if step["place"] == "gpu"]
    assert {"jpeg_sync", "jpeg_blocks", "resample"} <= set(step["kernels"])
    assert step["gpu_seconds"] == pytest.approx(sum(step["kernels"].values())) and step["gpu_seconds"] > 0


def test_a_timeline_shows_each_step_inside_its_batch(folder, tmp_path):
    loader = fb.Loader(
        fb.image_folder(folder), lambda s: fb.python(int, s["label"]), batch_size=6, device="cpu"
    )
    for name in "first", "second":
        with fb.timeline(tmp_path / name):
            list(loader)
            with (
                pytest.raises(fb.ArgumentError, match="already being recorded"),
                fb.timeline(tmp_path / "no"),
            ):
                pass
        events = json.loads((tmp_path / name).read_text())["traceEvents"]
        steps, batches = ([e for e in events if e["name"] == which] for which in ("python[int]", "batch"))
        assert len(steps) == len(batches) == 7
        for step in steps:
            assert any(b["tid"] == step["tid"] and 0 <= step["ts"] - b["ts"] <= b["dur"] for b in batches)
        assert any(e["ph"] == "M" and e["args"]["name"].startswith("fb-lane") for e in events)
    assert not (tmp_path / "no").exists()
