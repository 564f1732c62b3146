"""webdataset."""

import gzip
import io
import os
import tarfile

import numpy as np
import pytest
from PIL import Image
from support import columns, tar

import forebay as fb

LONG = "v1.2/" + "deep/" * 25 + "b"
MEMBERS = [
    ("./a.JPG", b"A"),
    ("._a.jpg", b"litter"),
    (f"{LONG}.jpg", b"BB"),
    ("__MACOSX/x.jpg", b"litter"),
    (f"{LONG}.seg.png", b""),
    (f"{LONG}.cls", b"7\n"),
    ("README", b"no key"),
    ("Thumbs.db", b"litter"),
    (".ipynb_checkpoints/a.jpg", b"litter"),
    ("a.cls", b"3"),
    ("a.seg.png", b"mask"),
    ("a.txt", "é".encode()),
    (f"{LONG}.txt", b"12"),
]
EXPECTED = {
    "cls": [3, 7],
    "jpg": [b"A", b"BB"],
    "seg.png": [b"mask", b""],
    "txt": ["é", "12"],
    "key": ["a", LONG],
}


@pytest.fixture
def shard(tmp_path):
    def write(content, name="shard.tar"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else tar(content))
        return tmp_path / name

    return write


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_every_kind_of_archive_gives_the_same_samples(shard, tmp_path, device, format, mode):
    path = shard(tar(MEMBERS, mode, format=format))
    for _ in "built", "cached":
        assert columns(fb.webdataset(path), device=device) == EXPECTED
    assert list(tmp_path.iterdir()) == [path]


def test_patterns(shard, tmp_path):
    for number in 8, 9, 10:
        shard([("same.cls", b"%d" % number)], f"data/s-{number:03}.tar")
    shard(b"litter", "data/._s-008.tar")
    data = tmp_path / "data"
    for pattern, expected in [
        (f"{data}/s-{{008..010}}.tar", [8, 9, 10]),
        (f"{data}/s-0{{10,{{08..09}}}}.tar", [10, 8, 9]),
        (f"{data}/*.tar", [8, 9, 10]),
        (f"{tmp_path}/**/s-00?.tar", [8, 9]),
        (data, [8, 9, 10]),
        ([data / "s-010.tar", f"{data}/s-00[8].tar"], [10, 8]),
    ]:
        assert columns(fb.webdataset(pattern), "cls")["cls"] == expected, pattern
    for pattern, missing in [("s-{008..011}.tar", "s-011.tar"), ("x*.tar", "no shard matches")]:
        with pytest.raises(FileNotFoundError, match=missing):
            fb.webdataset(f"{data}/{pattern}")
    with pytest.raises(fb.ArgumentError, match="more than"):
        fb.webdataset("{0..99999999999}.tar")


def test_missing_fields_aliases_and_types(shard):
    path = shard(
        [("a.jpg", b"A"), ("a.cls", b"cat"), ("a.box", b"[1, 2.5]"), ("b.png", b"B"), ("b.cls", b"2")]
    )
    with pytest.raises(
        fb.SampleError, match=r'shard.tar.b \(sample 1\): it has no "jpg"; its fields are \["cls", "png"\]'
    ):
        columns(fb.webdataset(path), "jpg")
    with pytest.raises(fb.SampleError, match=r'"cat", which is no int64.*types='):
        columns(fb.webdataset(path), "cls")
    dataset = fb.webdataset(
        path, aliases={"image": "jpg;png"}, types={"cls": "text", "box": fb.Spec("float32", 1)}
    )
    assert columns(dataset, "image", "cls") == {"image": [b"A", b"B"], "cls": ["cat", "2"]}
    assert columns(dataset.subset([0]), "box") == {"box": [[1, 2.5]]}


def test_links_and_joined_archives(shard):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, kind, target in [
            ("b.cls", tarfile.LNKTYPE, "a.cls"),
            ("d/c.cls", tarfile.SYMTYPE, "../b.cls"),
        ]:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, target
            archive.addfile(info)
    joined = shard(tar([("a.cls", b"5")]) + file.getvalue())
    assert columns(fb.webdataset(joined)) == {"cls": [5, 5, 5], "key": ["a", "b", "d/c"]}
    with pytest.raises(fb.DatasetError, match="not in the shard"):
        fb.webdataset(shard(file.getvalue()))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>" * 200, "not a tar archive"),
        (tar([("a.jpg", bytes(5000))])[:3000], 'truncated within "a.jpg"'),
        (tar([("a.jpg", b"1"), ("b.jpg", b"2")])[:1100], 'truncated or damaged after "a.jpg"'),
        (tar([("a.jpg", os.urandom(5000))], "w:gz")[:3000], "cannot inflate"),
        (tar([("a.jpg", b"1")], "w:xz"), "xz data"),
        (tar([("a.jpg", b"1"), ("a.JPG", b"2")]), "two members"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_shard_is_named(shard, content, cause):
    with pytest.raises(fb.DatasetError, match=f"shard.tar: .*{cause}"):
        fb.webdataset(shard(content))


def test_limits(shard, cache):
    path = shard(tar([("a.jpg", bytes(100_000))], "w:gz"))
    with pytest.raises(fb.DatasetError, match="more than 50000 bytes; raise max_shard_size"):
        fb.webdataset(path, max_shard_size=50_000)
    assert list(cache.iterdir()) == []
    with pytest.raises(fb.SampleError, match="raise max_file_size"):
        columns(fb.webdataset(path, max_file_size=99_999))


def test_real_shards(corpus):
    for path in sorted((corpus / "formats/webdataset").glob("*.t*")):
        with tarfile.open(path) as archive:
            expected = {
                member.name: archive.extractfile(member).read() for member in archive if member.isfile()
            }
        fields = [name for name in fb.webdataset(path).fields if name != "key"]
        found = columns(fb.webdataset(path, types=dict.fromkeys(fields, "bytes")))
        assert {
            f"{key}.{name}": found[name][at] for at, key in enumerate(found["key"]) for name in fields
        } == expected
    dataset = fb.webdataset(corpus / "formats/webdataset/sample.tgz")
    loader = fb.Loader(
        dataset, lambda s: (s["png"], fb.decode_image(s["png"])), batch_size=90, framework="numpy"
    )
    for file, image in zip(*next(iter(loader)), strict=True):
        assert np.array_equal(image, Image.open(io.BytesIO(file)).convert("RGB"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[: 4 * 4608],
        lambda whole: whole[: 4 * 4608 - 20],
        lambda whole: whole[:17000].ljust(len(whole), b"\0"),
        lambda whole: whole[: 2 * 4608] + bytes(4608) + whole[3 * 4608 :],
        lambda whole: bytes(len(whole)),
    ],
    ids=["cut at a member", "cut in padding", "zero tail", "hole", "all zeros"],
)
def test_an_unfinished_download_does_not_pass_for_a_smaller_shard(shard, damage):
    whole = tar([(f"{at}.jpg", b"x" * 4000) for at in range(10)])
    with pytest.raises(fb.DatasetError, match="truncated or damaged"):
        fb.webdataset([shard(whole, "good.tar"), shard(damage(whole))])


def reference(shards):
    """The samples that the webdataset package gives."""
    import webdataset

    samples = webdataset.WebDataset(shards, shardshuffle=False)
    return [(each["__key__"], each["jpg"], int(each["cls"])) for each in samples]


def samples(shards):
    return list(zip(*columns(fb.webdataset(shards), "key", "jpg", "cls").values(), strict=True))


def pairs(*keys, label=0):
    return [
        member
        for at, key in enumerate(keys, label)
        for member in [(f"{key}.jpg", f"{key} {at}".encode()), (f"{key}.cls", b"%d" % at)]
    ]


@pytest.mark.parametrize(
    "members",
    [
        pairs(".cache/a", "home/.local/b", "c"),
        [("__meta__/stats.json", b"{}"), ("__index.v2__", b""), *pairs("a", "sub/__kept__/b", "__c__")],
        pairs("a", "b", "a", "c", "b"),
    ],
    ids=["dot folders", "metadata", "a key again"],
)
def test_members_are_grouped_as_by_the_webdataset_package(shard, members):
    path = str(shard(members))
    assert samples(path) == reference(path)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_joined_archives_give_the_samples_of_each(shard, mode):
    archives = [tar(pairs("0", "1"), mode), tar(pairs("1", "0", label=5), mode)]
    expected = reference([str(shard(content, f"{at}.tar")) for at, content in enumerate(archives)])
    path = shard(b"".join(archives))
    for _ in "built", "cached":
        assert samples(path) == expected
    # Within each archive the members of a sample may still lie apart.
    apart = [
        tar(sorted(pairs(*keys, label=label), key=lambda member: member[0][2:]), mode)
        for keys, label in [("01", 0), ("10", 5)]
    ]
    assert samples(shard(b"".join(apart), "apart.tar")) == expected


@pytest.mark.parametrize("blocks", [1, 4, 40, 80, 126, 256, 2048])
def test_blocking_factors(shard, monkeypatch, blocks):
    monkeypatch.setattr(tarfile, "RECORDSIZE", blocks * 512)
    for size in 100, 9000, 22_000, 45_000:
        content = tar([*pairs("a"), ("a.bin", b"x" * size)])
        assert len(content) % (blocks * 512) == 0
        expected = reference(str(shard(content, f"{size}.tar")))
        assert samples(shard(content * 2, f"{size}-twice.tar")) == expected * 2


def test_patterns_expand_as_in_the_webdataset_package(shard, tmp_path):
    for at, name in enumerate("0124ab"):
        shard(pairs("key", label=at), f"{name}.tar")
    for pattern in (
        "@0.tar::@{1,2}.tar",
        "@{0,0,1}.tar",
        "@{0,{1,1},{2..0}}.tar",
        "@{0..4..2}.tar",
        "@{a..b}.tar",
    ):
        pattern = pattern.replace("@", f"{tmp_path}/")
        assert samples(pattern) == reference(pattern), pattern


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_huge_name_is_refused_before_it_is_read(shard, format):
    with pytest.raises(fb.DatasetError, match="above the limit of 16384 bytes") as caught:
        fb.webdataset(shard(tar([("n" * 20_000 + ".jpg", b"")], format=format)))
    assert len(str(caught.value)) < 1000
    header = tarfile.TarInfo("././@LongLink")
    header.size, header.type = (
        2**29,
        tarfile.GNUTYPE_LONGNAME if format == tarfile.GNU_FORMAT else tarfile.XHDTYPE,
    )
    content = gzip.compress(header.tobuf(format)) + gzip.compress(b"n" * 2**22) * 2**7
    # Inflating much of the name would meet the other limit first.
    with pytest.raises(fb.DatasetError, match="name and attributes take more than the limit"):
        fb.webdataset(shard(content), max_shard_size=2**22)


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_shard_rewritten_with_its_size_and_time(shard, format):
    def write(*keys):
        # Only the middle of the shard differs, and only the end of long names.
        filler = [("filler.bin", b"x" * 30_000)]
        members = pairs(*(f"{LONG}{key}" for key in keys))
        os.utime(
            path := shard(tar([*filler, *members, ("last.bin", filler[0][1])], format=format)), ns=(1, 1)
        )
        return path

    opened = fb.webdataset(write("a", "b")).subset([1, 2])
    path = write("b", "a")
    with pytest.raises(fb.SampleError, match="has changed since it was indexed"):
        columns(opened, "key", "cls")
    assert columns(fb.webdataset(path).subset([1, 2]), "key", "cls") == {
        "key": [f"{LONG}b", f"{LONG}a"],
        "cls": [0, 1],
    }
