"""Parquet files as pyarrow, Polars and `datasets` write them. pyarrow says what they hold."""

import datetime
import decimal
import json
import struct
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import Files, no_settings  # noqa: F401
from support import columns, command, indices, jpeg, numbering, script

import forebay as fb

ROWS = 60
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]


def blobs(count, size, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.bytes(rng.integers(size // 2, size * 3 // 2)) for _ in range(count)]


def every_type():
    rng, rows = np.random.default_rng(0), range(ROWS)
    table = {name: rng.integers(np.iinfo(name).min, np.iinfo(name).max, ROWS, name) for name in INTEGERS}
    table |= {name: rng.normal(size=ROWS).astype(name) for name in ("float32", "float64")}
    table |= {
        "flag": [row % 3 == 0 for row in rows],
        "text": ["é=" * (row % 5) for row in rows],
        "blob": blobs(ROWS, 3000),
        "repeated": blobs(3, 3000) * (ROWS // 3),
        "vector": [list(range(row % 4)) for row in rows],
        "matrix": pa.array(
            [[[row, 0.5]] * (1 + row % 3) for row in rows], pa.list_(pa.list_(pa.float32(), 2))
        ),
        "nest": [{"a": row, "inner": {"b": str(row)}} for row in rows],
        "objects": [[{"box": [row, 1], "kind": 7}] * (1 + row % 2) for row in rows],
    }
    return pa.table(table)


def expected_of(path):
    table = pq.read_table(path).to_pydict()
    nest, objects = table.pop("nest"), table.pop("objects")
    return table | {
        "nest.a": [row["a"] for row in nest],
        "nest.inner.b": [row["inner"]["b"] for row in nest],
        "objects.box": [[each["box"] for each in row] for row in objects],
        "objects.kind": [[each["kind"] for each in row] for row in objects],
    }


@pytest.fixture
def write(tmp_path):
    def write(table, name="a.parquet", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), tmp_path / name, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [True, False])
def test_every_type_in_every_layout(write, codec, version, dictionary):
    options = {
        "row_group_size": 25,
        "data_page_size": 4000,
        "write_batch_size": 4,
        "dictionary_pagesize_limit": 20_000,
    }
    path = write(
        every_type(), compression=codec, data_page_version=version, use_dictionary=dictionary, **options
    )
    dataset = fb.parquet(path)
    assert columns(dataset) == expected_of(path)
    assert [dataset.fields[name] for name in INTEGERS] == [fb.Spec(name, 0) for name in INTEGERS]
    assert dataset.fields["matrix"] == fb.Spec("float32", 2)


def test_polars_and_other_encodings(write, tmp_path):
    pl.from_arrow(every_type()).write_parquet(tmp_path / "polars.parquet", row_group_size=17)
    encodings = {
        "blob": "DELTA_LENGTH_BYTE_ARRAY",
        "text": "DELTA_BYTE_ARRAY",
        "int64": "DELTA_BINARY_PACKED",
    }
    options = {"use_dictionary": False, "compression": "none", "use_compliant_nested_type": False}
    encoded = write(every_type(), column_encoding=encodings | {"float32": "BYTE_STREAM_SPLIT"}, **options)
    for path in tmp_path / "polars.parquet", encoded:
        assert columns(fb.parquet(path)) == expected_of(path)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_an_empty_page_does_not_end_a_column(write, version):
    table = {"lists": [list(range(3000))] * 4}
    assert columns(fb.parquet(write(table, data_page_size=512, data_page_version=version))) == table


def test_durations_must_have_one_unit(write):
    def written(unit, name):
        times = pa.array([[{"took": 1}]], pa.list_(pa.struct({"took": pa.duration(unit)})))
        return write({"a": [name], "laps": times}, name)

    assert len(fb.parquet([written("ms", "a.parquet"), written("ms", "b.parquet")])) == 2
    with pytest.raises(fb.DatasetError, match=r"in seconds, and not .* in milliseconds"):
        fb.parquet([written("ms", "a.parquet"), written("s", "b.parquet")])


def test_types_without_a_tensor_of_their_own(write, caplog):
    table = {
        "half": np.float16([0.5, -2]),
        "unsigned": np.uint64([2**63 - 1, 2**63]),
        "price": [decimal.Decimal("-1.10"), decimal.Decimal("12345678901234567890.25")],
        "day": [datetime.date(1970, 1, 3), datetime.date(1969, 12, 31)],
        "time": pa.array([5, 6], pa.timestamp("us")),
        "captions": [['a "cat"', "é"], []],
        "index": [8, 9],
        "frames": [[b"a"], []],
    }
    dataset = fb.parquet(write(table))
    first = dataset[0]
    assert json.loads(first.pop("captions")) == ['a "cat"', "é"]
    assert first == {"half": 0.5, "unsigned": 2**63 - 1, "price": -1.1, "day": 2, "time": 5, "index_": 8}
    assert dataset.column("price").tolist() == [float(price) for price in table["price"]]
    assert dataset.column("captions")[1] == "[]"
    assert '["frames"]' in caplog.text
    with pytest.raises(fb.SampleError, match='"unsigned" has a number that is too large'):
        dataset[1]


@pytest.mark.parametrize("codec", ["none", "snappy"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_null_is_a_bad_sample_only_in_a_column_that_is_used(write, codec, version):
    table = {
        "blob": [None if row == 1 else bytes([row]) * 5000 for row in range(8)],
        "number": [None if row == 2 else row for row in range(8)],
        "lists": [[[1]], [], [[]], None, [None], [[None]], [[1], [2, 3]], [[4], [5]]],
        "nest": [None if row == 7 else {"a": row} for row in range(8)],
    }
    dataset = fb.parquet(write(table, compression=codec, data_page_version=version))
    in_list = "has a null in a list"
    for name, bad in {
        "blob": {1: "is null"},
        "number": {2: "is null"},
        "lists": {
            3: "is null",
            4: in_list,
            5: in_list,
            6: "has lists of differing lengths, which make no array",
        },
        "nest.a": {7: "is null"},
    }.items():
        options = {
            "batch_size": 8,
            "on_error": "replace",
            "max_error_rate": 1,
            "framework": "numpy",
            "device": "cpu",
        }
        with fb.Loader(dataset, lambda s, name=name: (s["valid"], fb.ragged(s[name])), **options) as loader:
            [(valid, values)] = loader
        assert {error.index: error.reason for error in loader.errors} == {
            row: f'its "{name}" {why}' for row, why in bad.items()
        }
        assert all(error.path.endswith(f"a.parquet/{error.index}") for error in loader.errors)
        stored = table.get(name, range(8))
        for row in np.flatnonzero(valid):
            assert (values[row] if name == "blob" else values[row].tolist()) == stored[row]


def test_what_datasets_writes(tmp_path, device):
    import datasets
    from PIL import Image

    files = [jpeg(40 + row, 50, row) for row in range(6)]
    images = [{"bytes": file, "path": None} for file in files[:5]] + [Image.new("RGB", (3, 2), "red")]
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["dog", "cat", "ant"])
    )
    stored = datasets.Dataset.from_dict({"image": images, "label": [0, 1, 2] * 2}, features)
    stored.to_parquet(tmp_path / "train.parquet", batch_size=4)
    dataset = fb.parquet(tmp_path)
    assert (dataset.fields, dataset.classes) == (
        {"image": "bytes", "label": fb.Spec("int64", 0)},
        ["dog", "cat", "ant"],
    )
    options = {"batch_size": 6, "device": device, "framework": "numpy"}
    [(pixels, labels)] = fb.Loader(
        dataset, lambda s: (fb.ragged(fb.decode_image(s["image"])), s["label"]), **options
    )
    for row, image, label in zip(stored, pixels, labels, strict=True):
        np.testing.assert_array_equal(image, row["image"])
        assert label == row["label"]

    # Made from paths, its files hold only those.
    (tmp_path / "0.jpg").write_bytes(files[0])
    paths = datasets.Dataset.from_dict({"image": [str(tmp_path / "0.jpg")]}).cast_column(
        "image", datasets.Image()
    )
    paths.to_parquet(tmp_path / "paths.parquet")
    bare = fb.parquet(tmp_path / "paths.parquet")
    with pytest.raises(fb.SampleError, match=r'is null; .* with_file\("image", "{image.path}"\)'):
        bare[0]
    assert bare.with_file("image", "{image.path}")[0]["image"] == files[0]


def labelled(names, labels, column="label"):
    features = {column: {"_type": "ClassLabel", "names": names}}
    return pa.table({column: labels}, metadata={"huggingface": json.dumps({"info": {"features": features}})})


@pytest.mark.parametrize("column", ["label", "species"])
def test_classes_have_one_label_in_a_concatenation(write, column):
    pets = fb.parquet(write(labelled(["dog", "cat"], [0, 1], column), "pets.parquet"))
    birds = fb.parquet(write(labelled(["crane", "crane"], [1, 0], column), "birds.parquet"))
    both = fb.concat([pets, birds])
    assert [both.classes[label] for label in both.column(column)] == ["dog", "cat", "crane (1)", "crane"]


def test_files_must_have_the_same_columns_in_any_order(write, tmp_path):
    first = write({"a": [1], "b": ["x"]})
    assert columns(fb.parquet([first, write({"b": ["y"], "a": [2]}, "b.parquet")])) == {
        "a": [1, 2],
        "b": ["x", "y"],
    }
    for other, why in [
        ({"a": [1]}, 'lacks the column "b"'),
        ({"a": [1.0], "b": ["x"]}, '"a" is float64 scalar, and not int64'),
        ({"a": pa.array([1], pa.timestamp("ms")), "b": ["x"]}, "in milliseconds"),
        ({"a": [1], "b": ["x"], "c": [1]}, 'further column "c"'),
    ]:
        with pytest.raises(
            fb.DatasetError, match=f"b.parquet: its schema differs from that of .*a.parquet: .*{why}"
        ):
            fb.parquet([first, write(other, "b.parquet")])
    write(labelled(["x", "y"], [0]))
    write(labelled(["y", "x"], [0]), "b.parquet")
    with pytest.raises(fb.DatasetError, match="other class names"):
        fb.parquet(tmp_path)


def test_patterns_and_splits(write, tmp_path):
    for number, name in enumerate(
        ["data/test-0", "data/train-0", "data/train-1", "parts/x=1/a", "parts/x=2/a"]
    ):
        write({"a": [number]}, f"{name}.parquet")
    write({"a": pa.array([], pa.int64())}, "parts/empty.parquet")
    write({"a": [9]}, "parts/_temporary/a.parquet")
    for pattern, expected in [
        ("data/train-*", [1, 2]),
        ("data/train-{1..0}.parquet", [2, 1]),
        ("parts", [3, 4]),
    ]:
        assert fb.parquet(f"{tmp_path}/{pattern}").column("a").tolist() == expected
    for name in "hive/split=train/a", "hive/split=test/a", "ends/x_train", "ends/x_test1":
        write({"a": [0]}, f"{name}.parquet")
    for folder in "data", "hive", "ends":
        with pytest.raises(fb.ArgumentError, match="holds the splits test and train"):
            fb.parquet(tmp_path / folder)
    with pytest.raises(FileNotFoundError, match="no Parquet file matches"):
        fb.parquet(tmp_path / "*.pq")


@pytest.mark.parametrize("codec", ["none", "snappy"])
@pytest.mark.parametrize("has_index", [True, False])
def test_a_large_row_group_is_read_in_parts(write, tmp_path, codec, has_index):
    values = blobs(1100, 30_000)
    path = write({"blob": values}, compression=codec, write_page_index=has_index, write_batch_size=50)
    assert fb.parquet(path).column("blob") == values
    with Files(tmp_path) as server:
        assert fb.parquet(f"{server.url}/a.parquet")[1050]["blob"] == values[1050]
        assert server.bytes_sent() < path.stat().st_size / 2


def test_a_tall_row_group_is_read_in_parts(write):
    numbers = np.arange(300_000)
    lists = pa.ListArray.from_arrays(np.arange(300_001), numbers)
    dataset = fb.parquet(write({"a": numbers % 1000, "lists": lists}, write_page_index=False))
    np.testing.assert_array_equal(dataset.column("a"), numbers % 1000)
    np.testing.assert_array_equal(dataset.column("lists")[:, 0], numbers)


def test_only_the_columns_that_are_used_are_fetched(write, tmp_path):
    path = write({"blob": blobs(100, 10_000), "label": range(100)}, row_group_size=20)
    with Files(tmp_path) as server:
        assert columns(fb.parquet(f"{server.url}/a.parquet"), "label") == {"label": list(range(100))}
        assert server.bytes_sent() < path.stat().st_size / 50


def test_large_compressed_files_are_shuffled_by_blocks(write, cache):
    values = blobs(100, 100_000)
    dataset = fb.parquet([write({"blob": values, "row": range(100)}, row_group_size=10)] * 20)
    loader = numbering(dataset, "blob", "row", batch_size=500, shuffle=True)
    for index, _, files, rows in loader:
        assert (rows == index % 100).all() and files == [values[row] for row in rows]
    assert loader.state_dict()["order"] == "blocks" and len(list(cache.glob("*.block"))) == 10


def test_uncompressed_files_are_read_in_place(write, cache):
    path = write({"blob": blobs(40, 5000)}, compression="none")
    loader = numbering(fb.parquet(path), "blob", batch_size=8, shuffle=True)
    assert indices(loader) == indices(numbering(fb.arrays(x=range(40)), batch_size=8, shuffle=True))
    assert not cache.exists()
    write({"blob": blobs(40, 5000, seed=1)}, compression="none")
    with pytest.raises(fb.SampleError, match="has changed"):
        loader.dataset[0]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda file: b"", "is empty"),
        (lambda file: file[:-100], "truncated or still being written"),
        (lambda file: file[:1000].ljust(len(file), b"\0"), "truncated or still being written"),
        (lambda file: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda file: b"<html>Not found</html>", "not Parquet"),
        (lambda file: file[:-8] + struct.pack("<I", 2**32 - 1) + b"PAR1", "claims 4294967295 bytes"),
        (lambda file: file[:-8] + struct.pack("<I", 50) + b"PAR1", "footer is damaged"),
        (lambda file: file[:4] + file[-3000:], "lies outside the file"),
    ],
)
def test_a_damaged_file_is_named(write, damage, why):
    path = write({"blob": blobs(20, 5000)})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(fb.DatasetError, match=f"a.parquet: .*{why}"):
        fb.parquet(path)


def test_a_schema_may_be_wide_but_not_deep(write):
    assert len(fb.parquet(write({str(at): [{"a": at}] for at in range(200)})).fields) == 200
    nest = 1
    for _ in range(130):
        nest = {"a": nest}
    with pytest.raises(fb.DatasetError, match="nested deeper than the limit"):
        fb.parquet(write({"nest": [nest]}, store_schema=False))


def test_a_damaged_page_is_found_by_its_checksum(write):
    path = write({"a": range(100)}, row_group_size=50, write_page_checksum=True, compression="none")
    path.write_bytes(path.read_bytes().replace(struct.pack("<q", 17), struct.pack("<q", 71)))
    with pytest.raises(fb.SampleError, match=r'a.parquet/3 .* column "a" of row group 0, .*checksum'):
        fb.parquet(path)[3]
    assert fb.parquet(path)[53] == {"a": 53}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_damage_takes_much_memory_or_escapes_as_another_error(write, tmp_path):
    table = every_type().slice(0, 6).select(["int32", "text", "blob", "matrix", "flag"])
    for codec, version in [("none", "1.0"), ("snappy", "2.0")]:
        write(table, f"{codec}.parquet", compression=codec, data_page_version=version, store_schema=False)
    code = """
        import os, random, sys, pathlib, re
        import forebay as fb
        peak = lambda: int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        start = peak()
        os.dup2(1, 2)
        rng, copy, refused = random.Random(0), pathlib.Path(sys.argv[1], "copy"), 0
        for path in sorted(pathlib.Path(sys.argv[1]).glob("*.parquet")):
            file = path.read_bytes()
            # Thrift marks an integer field with these bytes. Each is given a huge or a random number.
            for field in re.finditer(b"[\\x15\\x16]", file):
                number = rng.choice([b"\\xfe\\xff\\xff\\xff\\x0f", rng.randbytes(1)])
                copy.write_bytes(file[: field.end()] + number + file[field.end() + len(number) :])
                try:
                    fb.parquet(copy)[5]
                except (fb.DatasetError, fb.SampleError, fb.ArgumentError) as error:
                    assert "copy" in str(error) and "panic" not in str(error), error
                    refused += 1
        print(refused, peak() - start)
    """
    refused, kilobytes = map(int, script(code, tmp_path).split())
    assert refused > 100 and kilobytes < 200_000


def test_the_command_checks_and_previews(write, tmp_path):
    files = [jpeg(30, 40), b"<html>", None, jpeg(20, 20)]
    table = labelled(["cat", "dog"], [0, 0, 1, 1]).append_column("photo", pa.array(files))
    path = write(table, "data/train.parquet")
    for dataset in path, path.parent:
        done = command("check", dataset)
        assert done.returncode == 1 and "samples  4, of which 2 unusable" in done.stdout, done.stderr
        assert 'train.parquet/2: its "photo" is null' in done.stdout and "(cat)" in done.stdout
    assert "wrote 2 samples" in command("preview", path, "-o", tmp_path / "grid.png").stdout
    assert 'are ["photo"]' in command("check", path, "--field=label").stderr
