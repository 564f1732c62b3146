"""table, files, with_file, looking samples up, and the tuples and dicts of Python's sources and functions."""

import collections
import io
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from servers import Files, no_settings  # noqa: F401
from support import columns, jpeg

import forebay as fb

TABLE = pa.table(
    {
        "id": pa.array([7, 8, 9], pa.int32()),
        "score": np.float32([0.5, 1, 2]),
        "flag": [True, False, True],
        "name": ["007", "é", ""],
        "kind": pa.array(["b", "a", "b"]).dictionary_encode(),
        "blob": [b"a", b"", b"\xff"],
        "boxes": pa.array([[[1, 2], [3, 4]], [], [[5, 6]]], pa.list_(pa.list_(pa.float32()))),
        "image": [{"bytes": b"%d" % row, "path": None} for row in range(3)],
        "meta": [{"width": row} for row in range(3)],
        "tags": [["a", "é"], [], ["c"]],
    }
)
KINDS = {
    "arrow": lambda table: table,
    "chunked": lambda table: pa.concat_tables([table.slice(0, 1), table.slice(1)]),
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas().set_axis([5, 3, 4][: len(table)]),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "dict": lambda table: table.to_pydict(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_its_rows(kind):
    dataset, expected = fb.table(KINDS[kind](TABLE)), TABLE.to_pydict()
    expected |= {"image": [b"0", b"1", b"2"], "meta.width": [0, 1, 2], "tags": ['["a","é"]', "[]", '["c"]']}
    del expected["meta"]
    assert columns(dataset, *dataset.fields) == expected
    assert dataset[1]["boxes"].shape == (0, 2)
    if kind != "dict":
        assert [dataset.fields[name] for name in ("id", "boxes")] == [
            fb.Spec("int32", 0),
            fb.Spec("float32", 2),
        ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("values", [["a", None], [b"a", None], [[1], None], [[1], [None]], [True, None]])
def test_a_missing_value_is_a_bad_sample_only_in_a_column_that_is_used(kind, values):
    if kind == "pandas" and values[1] == [None]:
        values = [[1], None]  # pandas would hold NaN, which is a number.
    dataset = fb.table(KINDS[kind](pa.table({"gaps": values, "whole": [1, 2]})))
    assert columns(dataset, "whole") == {"whole": [1, 2]}
    assert np.array_equal(dataset[0]["gaps"], values[0])
    with pytest.raises(fb.SampleError, match='sample 1: its "gaps" is null'):
        columns(dataset, "gaps")


def test_a_csv_through_pandas(tmp_path):
    frame = pd.read_csv(
        io.StringIO("id,label,when,index\n12,dog,2024-01-02,0\n,cat,2024-01-03,0\n5,,2024-01-04,0\n"),
        parse_dates=["when"],
    )
    (tmp_path / "0012.jpg").write_bytes(b"twelve")
    dataset = fb.table(frame, classes=["dog", "cat"]).with_file("image", "{id:04d}.jpg", tmp_path)
    assert dataset[0] == {
        "id": 12,
        "label": 0,
        "when": "2024-01-02T00:00:00",
        "index_": 0,
        "image": b"twelve",
    }
    assert dataset.classes == ["dog", "cat"]
    for index, why in [(1, "names no file"), (2, '"label" is null')]:
        with pytest.raises(fb.SampleError, match=why):
            dataset[index]
    assert fb.table(frame.set_index("label"))[0]["label"] == "dog"
    with pytest.raises(fb.ArgumentError, match='no class "cat"'):
        fb.table(frame, classes=["dog"])


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ({"a": [1], "b": [1, 2]}, '"b" has 2 rows, but "a" has 1'),
        ({"a": ["x", 1]}, "'a' is text, but in row 1 it is int"),
        ({"a": [1, [1]]}, "row 1 has the shape"),
        ({"a": [object()]}, "'a' must hold numbers"),
        ({"a": "text"}, "must be a list or an array"),
        ({}, "no columns"),
        ([{"a": 1}], "takes a dict of columns"),
    ],
)
def test_wrong_tables(table, why):
    with pytest.raises(fb.ArgumentError, match=why):
        fb.table(table)


def test_awkward_columns(tmp_path, caplog):
    import datasets

    frame = pd.DataFrame({"hash": np.uint64([2**63]), "bins": pd.cut([1], 2), "id": [uuid.UUID(int=1)]})
    assert fb.table(frame)[0] == {"id": str(uuid.UUID(int=1))}
    assert "'hash' is left out" in caplog.text and "'bins' is left out" in caplog.text

    (tmp_path / "cat.jpg").write_bytes(b"cat")
    features = datasets.Features(image=datasets.Image(), grid=datasets.Array2D((1, 2), "int32"))
    stored = datasets.Dataset.from_dict({"image": [str(tmp_path / "cat.jpg")], "grid": [[[1, 2]]]}, features)
    dataset = fb.table(stored.data.table).with_file("image", "{image.path}")
    assert columns(dataset, "image", "grid") == {"image": [b"cat"], "grid": [[[1, 2]]]}
    named = fb.table({"label": ["cat"]}, classes=["dog", "cat"]).with_file(
        "image", "{label.name}.jpg", tmp_path
    )
    assert named[0] == {"label": 1, "image": b"cat"}


def test_files(tmp_path):
    names = ["z.JPG", "a.png", "m/deep/b.jpg", "m.jpg", "m/c.webp"]
    for name in [*names, "notes.txt", ".hidden.jpg", "__MACOSX/a.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(name.encode())
    for source, expected in [
        (tmp_path, map(str, sorted(map(Path, names)))),
        (tmp_path / "*", ["a.png", "m.jpg", "z.JPG"]),
        (tmp_path / "**/*.jpg", ["m/deep/b.jpg", "m.jpg"]),
        (tmp_path / "*.txt", ["notes.txt"]),
        (tmp_path / "a.png", ["a.png"]),
        ([tmp_path / name for name in names], names),
    ]:
        expected = list(expected)
        assert columns(fb.files(source), "image", "path") == {
            "image": [name.encode() for name in expected],
            "path": [str(tmp_path / name) for name in expected],
        }
    with pytest.raises(fb.ArgumentError, match="file_list reads a list"):
        fb.files(tmp_path / "notes.txt")
    with pytest.raises(FileNotFoundError):
        fb.files(tmp_path / "none")


def test_with_file_names_the_file_that_is_bad(tmp_path):
    for folder in "images", "masks":
        (tmp_path / folder).mkdir()
    for name in "abc":
        (tmp_path / f"images/{name}.1.jpg").write_bytes(jpeg(8, 8))
    (tmp_path / "masks/a.1.png").write_bytes(jpeg(8, 8, 1))
    (tmp_path / "masks/b.1.png").write_bytes(b"<html>")
    dataset = fb.files(tmp_path / "images").with_file("mask", "{path.parent.parent}/masks/{path.stem}.png")
    assert dataset[0]["mask"] == jpeg(8, 8, 1)

    def transform(sample):
        return sample["valid"], fb.decode_image(sample["image"]), fb.decode_image(sample["mask"])

    options = {"batch_size": 3, "device": "cpu", "on_error": "replace", "max_error_rate": 1}
    with fb.Loader(dataset.subset([0, 1, 2]), transform, **options) as loader:
        list(loader)
    assert {error.index: Path(error.path).name for error in loader.errors} == {1: "b.1.png", 2: "c.1.png"}
    with Files(tmp_path) as server:
        remote = fb.table({"image": ["a", "b"]}).with_file("image", "masks/{image}.1.png", server.url)
        assert remote[-1] == {"image": b"<html>"}


@pytest.mark.parametrize(
    ("template", "why"),
    [
        ("{nmae}", 'no field "nmae"'),
        ("x.png", "names no field"),
        ("{blob}", "is bytes"),
        ("{name:d}", "does not fit sample 0"),
        ("{", "not a format string"),
    ],
)
def test_wrong_templates(template, why):
    with pytest.raises(fb.ArgumentError, match=why):
        fb.table(TABLE).with_file("mask", template)


def test_a_column_reads_no_image(folder):
    dataset = fb.image_folder(folder)
    expected = columns(dataset, "label", "path", "image")
    assert dataset[-2] == {name: values[40] for name, values in expected.items()}
    assert len(list(dataset)) == 42
    for path in expected["path"]:
        Path(path).unlink()
    part = fb.concat([dataset.subset([41, 0]), dataset])
    assert part.column("label").tolist() == [2, 0, *expected["label"]]
    assert dataset.column("path") == expected["path"]
    with pytest.raises(fb.SampleError, match=r"\(sample 1\): the file does not exist"):
        part[1]
    with pytest.raises(IndexError):
        dataset[42]
    with pytest.raises(fb.ArgumentError, match='no field "labels"'):
        dataset.column("labels")


@pytest.mark.parametrize("wrap", [lambda source: source, iter], ids=["indexed", "iterable"])
def test_a_source_of_tuples(wrap):
    def batch(source, transform=None):
        [only] = fb.Loader(
            fb.from_python(wrap(source)), transform, batch_size=2, device="cpu", framework="numpy"
        )
        return [np.asarray(item).tolist() for item in only]

    def unpacking(sample):
        x, label = sample
        return label, x + 1, sample[-1], sample["index"]

    source = torch.utils.data.TensorDataset(torch.tensor([[1], [2]]), torch.tensor([5, 6]))
    assert batch(source) == batch(source, lambda sample: sample) == [[[1], [2]], [5, 6]]
    assert batch(source, unpacking) == [[5, 6], [[2], [3]], [5, 6], [0, 1]]
    Pair = collections.namedtuple("Pair", "text label")
    assert batch([Pair("a", 1), Pair("b", 2)], lambda sample: (sample["label"], sample[0])) == [
        [1, 2],
        ["a", "b"],
    ]


def test_undecoded_images_of_datasets(tmp_path):
    import datasets

    (tmp_path / "b.jpg").write_bytes(b"second")
    images = [{"bytes": b"first", "path": "a.jpg"}, {"bytes": None, "path": str(tmp_path / "b.jpg")}]
    stored = datasets.Dataset.from_dict(
        {"image": images}, datasets.Features(image=datasets.Image(decode=False))
    )
    dataset = fb.from_python(stored)
    assert columns(dataset, "image") == {"image": [b"first", b"second"]}
    (tmp_path / "b.jpg").unlink()
    with pytest.raises(fb.SampleError, match=r"b\.jpg"):
        dataset[1]


@pytest.mark.parametrize("batched", [False, True])
def test_a_function_may_return_a_dict(batched):
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1, "cat": 2}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?")
    captions = ["a cat", "cat", "a a dog"]

    def tokenize(text):
        return tokenizer(text, padding="max_length", max_length=4)

    for outputs in 1, dict.fromkeys(reversed(list(tokenize("a"))), fb.Spec("int64", 1)):

        def transform(sample, outputs=outputs):
            return fb.python(tokenize, sample["text"], batched=batched, outputs=outputs)

        [batch] = fb.Loader(
            fb.table({"text": captions}), transform, batch_size=3, device="cpu", framework="numpy"
        )
        assert {name: ids.tolist() for name, ids in batch.items()} == dict(tokenize(captions))


def test_a_dict_must_keep_its_keys():
    loader = fb.Loader(
        fb.arrays(x=[1, 2]), lambda s: fb.python(lambda x: {int(x): x}, s["x"]), batch_size=2, device="cpu"
    )
    with pytest.raises(fb.GraphError, match=r"keys \[1\], not \[2\]"):
        list(loader)
