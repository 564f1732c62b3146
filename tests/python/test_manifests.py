"""file_list."""

import csv
import io
import os
import random
import sys
import unicodedata

import pytest
from support import columns, script

import forebay as fb

PATHS, LABELS = ["cat/a 1.jpg", "dog/é,2.JPG", "cat/3.png"], [0, 1, 0]
CSV = 'path,label\ncat/a 1.jpg,0\n"dog/é,2.JPG",1\ncat/3.png,0\n'
TEXT = "cat/a 1.jpg 0\ndog/é,2.JPG 1\ncat/3.png 0\n"
TSV = "cat/a 1.jpg\t0\ndog/é,2.JPG\t1\ncat/3.png\t0\n"
SEMICOLONS = "File name;Class\ncat/a 1.jpg;0\ndog/é,2.JPG;1\ncat/3.png;0\n"
JSON = "".join(
    f'{{"image": "{path}", "label": {label}}}\n' for path, label in zip(PATHS, LABELS, strict=True)
)


@pytest.fixture
def manifest(tmp_path):
    def write(content, **options):
        (tmp_path / "list").write_bytes(content.encode() if isinstance(content, str) else content)
        return fb.file_list(tmp_path / "list", **options)

    return write


CHANGES = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "no last newline": lambda text: text[:-1],
    "backslashes": lambda text: text.replace("/", "\\\\" if text[0] == "{" else "\\"),
    "floats": lambda text: text.replace("0", "0.0").replace("1\n", "1.0\n"),
    "names": lambda text: (
        text.replace("0}", '"a b"}').replace("1}", '"c"}').replace("0", "a b").replace("1\n", "c\n")
    ),
    "title": lambda text: text if text[0] == "{" else "Image list of 2026\n\n" + text,
    "spaces": lambda text: text.replace("\n", "  \n"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("text", [CSV, TEXT, TSV, SEMICOLONS, JSON], ids=["csv", "text", "tsv", ";", "json"])
def test_every_spelling_gives_the_same_dataset(manifest, tmp_path, text, change):
    dataset = manifest(CHANGES[change](text))
    assert columns(dataset) == {"label": LABELS, "path": [f"{tmp_path}{os.sep}{path}" for path in PATHS]}
    assert dataset.classes == (["a b", "c"] if change == "names" else None)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,3\nb.jpg,4\n",
        "a.jpg, 3\n b.jpg , 4\n,,\n",
        '"a.jpg" 3\n# a comment\n./b.jpg 4\n',
        "label,path\n3,a.jpg\nlabel,path\n4,b.jpg\n",
        "path label\na.jpg 3\nb.jpg 4\n",
        "sep=;\npath;label\na.jpg;3,0\nb.jpg;4\n",
        "Export,\n,\n,path,label\n0,a.jpg,3\n1,b.jpg,4\n",
        "Image Path,target\na.jpg,3\nb.jpg,4\n",
    ],
)
def test_other_forms(manifest, text):
    assert columns(manifest(text, root="r")) == {
        "label": [3, 4],
        "path": [f"r{os.sep}a.jpg", f"r{os.sep}b.jpg"],
    }


def test_files_are_read_relative_to_the_manifest_or_the_root(folder, manifest, monkeypatch):
    expected = columns(fb.image_folder(folder), "image", "label")
    names = [f"class{index // 14}/{index:02}.jpg" for index in range(42)]
    monkeypatch.chdir(folder.parent)
    datasets = [
        manifest("".join(f"train/{name} {name[5]}\n" for name in names)),
        manifest("".join(f"{name},{name[:6]}\n" for name in names), root="train"),
        manifest("".join(f"{folder / name}\t{name[5]}\n" for name in names), root="elsewhere"),
    ]
    monkeypatch.chdir(folder)
    assert all(columns(dataset, "image", "label") == expected for dataset in datasets)


def test_other_columns_have_the_type_of_their_cells(manifest):
    text = (
        'path,n,x,ok,zip,caption,index\na.jpg,1,0.5,True,007,"=1, ""q""\n two ",8\nb.jpg,-2,,false,12,NA,9\n'
    )
    found = columns(manifest(text))
    assert str(found.pop("x")) == "[0.5, nan]" and found.pop("path")
    assert found == {
        "n": [1, -2],
        "ok": [True, False],
        "zip": ["007", "12"],
        "caption": ['=1, "q"\n two ', "NA"],
        "index_": [8, 9],
    }
    assert columns(manifest(text, types={"n": "text", "zip": "int64"}), "n", "zip") == {
        "n": ["1", "-2"],
        "zip": [7, 12],
    }
    lines = '{"path": "a.jpg", "id": "1", "box": [1, 2.5]}\n'
    lines += '{"path": "b.jpg", "id": "2", "box": [], "more": {"a": 1}}'
    assert columns(manifest(lines), "id", "box", "more") == {
        "id": ["1", "2"],
        "box": [[1, 2.5], []],
        "more": ["", '{"a":1}'],
    }


def test_a_point_beside_decimal_commas_may_part_thousands(manifest):
    assert columns(manifest("path;n;x\na.jpg;1.200;0,5\n"), "n", "x") == {"n": ["1.200"], "x": [0.5]}
    assert columns(manifest("path;n;x\na.jpg;1.200;0.5\n"), "n", "x") == {"n": [1.2], "x": [0.5]}
    assert columns(manifest("path;n\na.jpg;1.200\nb.jpg;950\n"), "n") == {"n": ["1.200", "950"]}
    assert columns(manifest("path;n\na.jpg;1.200\nb.jpg;0.950\n"), "n") == {"n": [1.2, 0.95]}


def test_a_first_cell_that_starts_as_a_comment_does(manifest):
    assert columns(manifest('id,path,label\n"#1",a.jpg,0\n'), "id") == {"id": ["#1"]}
    assert columns(manifest("id,path\n#1,a.jpg\n#2,gone/b\n"), "id") == {"id": ["#1", "#2"]}


@pytest.mark.parametrize("first", ["gone", "it is gone"])
@pytest.mark.parametrize("label", ["", " 1"])
def test_a_first_row_whose_file_is_missing_is_no_title(manifest, tmp_path, first, label):
    (tmp_path / "001").touch()
    with pytest.raises(fb.DatasetError, match=r"line 1: .*a title or a row"):
        manifest(f"{first}{label}\n001{label}\n")
    assert len(manifest(f"./{first}{label}\n001{label}\n".replace(" is ", "_"))) == 2
    assert len(manifest(f"# {first}\n001{label}\n")) == len(manifest("filename\n001\n")) == 1


@pytest.mark.parametrize("word", ["#NV", "#¡VALOR!", "#ДЕЛ/0!", "#N/D", "Err:502", "NaT", "N.A.", "-"])
def test_an_error_value_is_no_class(manifest, word):
    text = f"path,label\na.jpg,C#\nb.jpg,Nat\nc.jpg,#tag\nd.jpg,{word}\n"
    with pytest.raises(fb.DatasetError, match=r"line 5: .*missing value.*classes"):
        manifest(text)
    assert columns(manifest(text, classes=["C#", "Nat", "#tag", word]), "label") == {"label": [0, 1, 2, 3]}


def test_columns_and_classes_can_be_chosen(manifest):
    text = "left,right,kind,label\na.jpg,b.jpg,747,0.5\nc.jpg,d.jpg,boat,1\n"
    dataset = manifest(text, path_column="right", label_column="kind", classes=["boat", "747"], root="")
    assert columns(dataset) == {
        "label": [1, 0],
        "path": ["b.jpg", "d.jpg"],
        "left": ["a.jpg", "c.jpg"],
        "label_": [0.5, 1],
    }
    assert columns(manifest(text, path_column="left", label_column=None), "label") == {"label": [0.5, 1]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg 1\n\nb.jpg\n", "line 3: it has 1 cell"),
        ("path,label\na.jpg,1\nb,c.jpg,2\n", "line 3: it has 3 cell"),
        ("path,label\na.jpg,1\nb.jpg,\n", "line 3: its label is missing"),
        ("path,label\n,1\n", "line 2: its path is missing"),
        ("a.jpg 1\nb.jpg cat\n", "line 2: .* is a name, but that in line 1 is a number"),
        ("a.jpg 1.5\n", "line 1: .* neither a whole number nor a name"),
        ("a.jpg 1 2\n", "line 1: .* neither a whole number nor a name"),
        ("3,a.jpg\n", "line 1: cannot tell where the path"),
        ("a.jpg,1,x\n", "line 1: .*add a header"),
        ("photo,animal\na.jpg,cat\n", "line 1: cannot tell whether"),
        ("path,class,target\na.jpg,1,2\n", "line 1: .*label_column"),
        ("photo,target\na.jpg,3\n", "line 1: .*choose one with path_column"),
        ("path;label\na.jpg;1.000\n", "line 2: .*thousands point"),
        ('{"path": "a.jpg", "weight": NaN}', "line 1: .*JSON has no NaN"),
        ("path,x,x\na.jpg,1,2\n", "line 1: two columns"),
        ('path,text\na.jpg,"open\nb.jpg,x\nc.jpg,"y"\n', "line 2: a quote is not closed"),
        ('{"path": "a.jpg"}\n{"path": \n', "line 2: it is not one JSON object"),
        ('{"path": "a.jpg"}\n{"path": "b.jpg", "label": 1}\n', "line 2: .*the rows before it have none"),
        ('[\n{"path": "a.jpg"}]', "line 1: this is a JSON array"),
        ("a.jpg 1\n".encode("utf-16-le"), "line 1: the file is not text"),
        ("path,label\n", "lists no files"),
        ("", "lists no files"),
    ],
)
def test_ambiguity_is_an_error_with_the_line(manifest, text, cause):
    with pytest.raises(fb.DatasetError, match=cause):
        manifest(text)


def test_limits(manifest, tmp_path):
    with pytest.raises(fb.DatasetError, match=r"line 2: .*more than 20 bytes.*max_line_length"):
        manifest("a.jpg 1\n" + "b" * 30 + ".jpg 1\n", max_line_length=20)
    (tmp_path / "a.jpg").write_bytes(bytes(100))
    with pytest.raises(fb.SampleError, match=r"100 bytes, above the limit of 99; raise max_file_size"):
        columns(manifest("a.jpg\n", max_file_size=99), "image")
    with pytest.raises(FileNotFoundError):
        fb.file_list(tmp_path / "absent.csv")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no named pipes in folders")
def test_files_that_are_not_files(manifest, tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(fb.SampleError, match="not a regular file"):
        columns(manifest("pipe.jpg\n"), "image")


def test_a_manifest_may_be_piped():
    code = """
        import os, forebay as fb
        reader, writer = os.pipe()
        os.write(writer, b"a.jpg 1\\nb.jpg 2\\n")
        os.close(writer)
        print(len(fb.file_list(f"/dev/fd/{reader}", root=".")))
    """
    assert sys.platform == "win32" or script(code) == "2"


URLS = [f"http://127.0.0.1/{name}" for name in ("i/1", "i/2", "c.jpg", "i/4")]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("\n".join(URLS), 4),
        ("gone/a.raw\nb.raw\nc.jpg\n", 3),
        ("caption,path\n# 1 fan,a.jpg\n# a comment\nplain,b.jpg\n", 2),
        (f"caption\turl\n#sunset\t{URLS[0]}\n", 1),
    ],
)
def test_no_row_is_taken_for_a_title_or_a_comment(manifest, text, count):
    assert len(manifest(text)) == count


@pytest.mark.parametrize(
    "above", ["File,train.csv", "# label, path", "# format: path, label", "Category,Animals"]
)
def test_the_header_wins_over_what_is_above_it(manifest, above):
    assert columns(manifest(f"{above}\n{CSV}"), "label") == {"label": LABELS}


@pytest.mark.parametrize(
    "text",
    [
        "path label split\na.jpg 0 train\nb c.jpg  1 val\n",
        "path, label, split\na.jpg, 0, train\nb c.jpg, 1, val\n",
        '# a note\n{"path":"a.jpg","label":0,"split":"train"}\n{"path":"b.jpg","label":1,"split":"val"}',
    ],
)
def test_a_third_column(manifest, text):
    assert columns(manifest(text), "label", "split") == {"label": [0, 1], "split": ["train", "val"]}


def test_one_column_that_is_chosen_by_name(manifest):
    assert len(manifest("file\na.jpg\n", path_column="file")) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg 0 train\nb.jpg 0 val\n", "more than a label"),
        ('{"path": "a.jpg", "label": ["cat", "dog"]}\n', "not one name"),
        ('path\tcaption\none\t"big dog\ntwo\tcat"\n', "line 2: a quote is not closed"),
        ('path,caption\n\na.jpg,"quoted" start\n', "line 3: a quote is not closed"),
        ('```\n{"path": "a.jpg"}\n```\n', "line 1: it is not one JSON object"),
        ("path,label\na.jpg,1\nSum,1\n", 'line 3: "Sum" is not a path'),
        ("path,label\na.jpg,cat\nlabel,path\ndog,b.jpg\n", 'line 3: "label" is not a path'),
        ("#1.jpg 0\nb.jpg 1\n", "line 1: cannot tell whether .* is a comment"),
        ("label,path\ncat,a.jpg\n#dog,b.jpg\n", "line 3: cannot tell whether .* is a comment"),
        ("split,path,label\nval,a.jpg,0\n# val,b.jpg,1\n", "line 3: cannot tell whether .* is a comment"),
        ("id,path,label\n#1,a.jpg,cat\n2,b.jpg,dog\n", "line 2: cannot tell whether .* is a comment"),
        ("id,path,label\n#1,gone,cat\n2,b.jpg,dog\n", "line 2: cannot tell whether .* is a comment"),
        ("label,path\n#1,a.jpg\n2,b.jpg\n", "line 2: cannot tell whether .* is a comment"),
        ("gone ant\na.jpg cat\n", "line 1: cannot tell whether .* is a title"),
        ("path,label\r\na.jpg,cat\r\nb.jpg,cat\x1a", "line 3: .*control character"),
        ("0,http://me:hunter2@127.0.0.1:9/c.jpg?sig=hunter2\n", "cannot tell where"),
    ],
)
def test_what_would_give_wrong_rows_is_refused(manifest, text, cause):
    with pytest.raises(fb.DatasetError, match=cause) as caught:
        manifest(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", [" http://me:hunter2@127.0.0.1/a", "http:/me:hunter2@127.0.0.1/a"])
def test_a_mangled_url_is_not_shown(url):
    for function in fb.file_list, fb.webdataset, fb.image_folder:
        with pytest.raises(fb.ArgumentError, match="URL") as caught:
            function(url)
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("word", ["NA", "#N/A", "null", "NULL", "nan", "None", "<NA>", "#REF!", "?", "---"])
@pytest.mark.parametrize("row", ["{path},{label}", "{label},{path}"])
def test_a_missing_label_is_no_class(manifest, word, row):
    pairs = [("path", "label"), ("a.jpg", "cat"), ("b.jpg", word)]
    text = "\n".join(row.format(path=path, label=label) for path, label in pairs)
    with pytest.raises(fb.DatasetError, match=r"line 3: .*missing value.*classes"):
        manifest(text)
    assert columns(manifest(text, classes=["cat", word]), "label") == {"label": [0, 1]}


@pytest.mark.parametrize("other", ["CAFÉ CAT", "café  cat", "café\u00a0cat", "café cat.", "\uff43afé cat"])
def test_two_spellings_are_not_two_classes_unless_given(manifest, other):
    text = f"a.jpg,café cat\nb.jpg,dog\nc.jpg,{other}\n"
    with pytest.raises(fb.DatasetError, match=r'line 3: .*"café cat" in line 1.*classes'):
        manifest(text)
    assert columns(manifest(text, classes=["café cat", other, "dog"]), "label") == {"label": [0, 2, 1]}


def test_composed_and_decomposed_accents_are_one_class(manifest):
    decomposed = unicodedata.normalize("NFD", "été")
    text = f"a.jpg,{decomposed}\nb.jpg,hiver\nc.jpg,été\n"
    assert (manifest(text).classes, columns(manifest(text))["label"]) == (["hiver", "été"], [1, 0, 1])
    assert columns(manifest(text, classes=[decomposed, "hiver"]))["label"] == [0, 1, 0]
    with pytest.raises(fb.ArgumentError, match="twice"):
        manifest(text, classes=[decomposed, "hiver", "été"])


@pytest.mark.parametrize(
    "text",
    [
        "label,path\ncat,a.jpg\n# cat,c.jpg\ndog,b.jpg\n",
        "path,label\na.jpg,cat\nPath,Label\nb.jpg,dog\n",
        'path,label\na.jpg,cat\n\ufeff"File name", CLASS\nb.jpg,dog\n',
        "a.jpg cat\nPATH LABEL\nb.jpg dog\n",
        "a.jpg,cat\n#c.jpg,bird\n# c.jpg,bird\n#http://127.0.0.1/d.jpg,bird\nb.jpg,dog\n",
        ",path,label\n0,a.jpg,cat\n# a note\n2,b.jpg,dog\n",
        'path,label\na.jpg,cat\n# later, "maybe" more\n"# as Excel saves it, too",\nb.jpg,dog\n',
        "# path,label\na.jpg,cat\nb.jpg,dog\n",
    ],
)
def test_comments_and_repeated_headers_are_no_classes(manifest, tmp_path, text):
    (tmp_path / "c.jpg").touch()
    dataset = manifest(text)
    assert (dataset.classes, columns(dataset)["label"]) == (["cat", "dog"], [0, 1])


@pytest.mark.parametrize("name", ["#1.jpg", "# 1.jpg", "#1/a"])
@pytest.mark.parametrize("rest", [" 0\nb.jpg 1\n", ",0\nb.jpg,1\n", "\t0\nb.jpg\t1\n", "\nb.jpg\n"])
def test_a_file_whose_name_starts_as_a_comment_does(manifest, tmp_path, name, rest):
    (tmp_path / "#1").mkdir()
    (tmp_path / name).touch()
    found = columns(manifest(f"# my photos\n{name}{rest}"))
    assert found["path"] == [f"{tmp_path}{os.sep}{path}" for path in (name, "b.jpg")]


@pytest.mark.parametrize(
    "captions",
    [
        ['"quoted" start', "plain"],
        ['"whole"', '"a" and "b"', 'size 12"'],
        ['"never closed', "plain"],
        ['"never closed', '"nor this', "plain"],
    ],
)
def test_a_tsv_that_does_not_quote_keeps_its_quotes(manifest, captions):
    text = "filepath\ttitle\n" + "".join(f"a.jpg\t{caption}\n" for caption in captions)
    assert columns(manifest(text), "title") == {"title": captions}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_what_the_csv_module_writes_reads_back(manifest, delimiter, quoting):
    rng = random.Random(0)
    letters = 'aé ""\',;|#' + "\n" * (delimiter != "\t")
    captions = ["".join(rng.choices(letters, k=rng.randrange(8))) for _ in range(400)] + ["two\nlines"]
    text = io.StringIO()
    rows = [("path", "caption", "n"), *((f"{n}.jpg", caption, n) for n, caption in enumerate(captions))]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    found = columns(manifest(text.getvalue()), "caption", "n", batch_size=500)
    assert found == {"caption": captions, "n": list(range(401))}


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("windows-1252", "cœur"),
        ("cp1252", "été"),
        ("latin-1", "été"),
        ("cp932", "猫"),
        ("cp949", "개"),
        ("mac_roman", "été"),
        ("utf-16-le", "été"),
    ],
)
def test_another_encoding_has_to_be_named(manifest, tmp_path, encoding, name):
    (tmp_path / f"{name}.jpg").write_bytes(b"content")
    text = f"path;label\r\n{name}.jpg;{name}\r\n"
    with pytest.raises(fb.DatasetError, match=r"line [12]: .*not (text in )?UTF-8.*encoding="):
        manifest(text.encode(encoding))
    for saved_as in encoding, "utf-8-sig", "utf-16":
        dataset = manifest(text.encode(saved_as), encoding=encoding)
        assert (dataset.classes, columns(dataset, "image")) == ([name], {"image": [b"content"]})


def test_a_wrong_encoding(manifest):
    for encoding, cause in [(None, "UTF-8"), ("utf8", "UTF-8"), ("shift_jis", "Shift_JIS")]:
        with pytest.raises(fb.DatasetError, match=f"line 3: it is not {cause}"):
            manifest(b"a.jpg 1\r\n\r\n\xe9.jpg 1\n", encoding=encoding)
    for encoding in "windows1525", 1252:
        with pytest.raises(fb.ArgumentError, match="windows-1252"):
            manifest("a.jpg\n", encoding=encoding)


def test_very_many_classes():
    # Work that grows with the square of the classes would go far past the script's time limit.
    code = """
        import pathlib, tempfile, numpy as np, forebay as fb
        with tempfile.TemporaryDirectory() as folder:
            path, count = pathlib.Path(folder, "list.txt"), 80_000
            path.write_text("".join(f"a.jpg {label}\\n" for label in range(count)))
            for classes in [f"n{n}" for n in range(count)], [f"{n:08}" for n in reversed(range(count))]:
                last = fb.file_list(path, classes=classes).subset([-1])
                with fb.Loader(last, lambda s: s["label"], batch_size=1, device="cpu") as loader:
                    print(np.from_dlpack(next(iter(loader)))[0])
    """
    assert script(code).split() == ["79999", "0"]
