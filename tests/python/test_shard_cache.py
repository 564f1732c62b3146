"""The cache of shards' indexes and inflated copies."""

import gzip
import hashlib
import json
import os
import signal
import struct
import subprocess
import sys
import threading

import pytest
from servers import Web, no_settings, served  # noqa: F401
from support import columns, jpeg, needs_unix, tar

import forebay as fb


@pytest.fixture
def shard(tmp_path):
    """Writes a shard with one label. Shards with labels of one digit have one size, and all have one time."""

    def write(label, name="shard.tar", key="a", compressed=True):
        content = tar([(f"{key}.cls", b"%d" % label)])
        (tmp_path / name).write_bytes(gzip.compress(content, 0, mtime=0) if compressed else content)
        os.utime(tmp_path / name, ns=(1, 1))
        return tmp_path / name

    return write


def labels(dataset):
    return columns(dataset, "cls")["cls"]


def snapshot(cache):
    return {file: file.stat().st_mtime_ns for file in cache.iterdir()}


def test_the_index_is_kept_and_rebuilt_when_stale(shard, cache):
    path = shard(1)
    fb.webdataset(path)
    before = snapshot(cache)
    fb.webdataset(path)
    assert snapshot(cache) == before
    next(cache.glob("*.tar")).unlink()
    assert labels(fb.webdataset(path)) == [1]

    old = fb.webdataset(shard(2, compressed=False))
    os.utime(shard(3, compressed=False), ns=(10**9, 10**9))
    assert labels(fb.webdataset(path)) == [3]
    with pytest.raises(fb.SampleError, match="has changed since it was indexed"):
        columns(old)


@pytest.mark.parametrize("compressed", [False, True])
def test_another_shard_of_the_same_size_and_time_is_indexed_anew(shard, compressed):
    fb.webdataset(shard(1, compressed=compressed))
    assert columns(fb.webdataset(shard(2, key="b", compressed=compressed))) == {"cls": [2], "key": ["b"]}


def test_nodes_with_different_files_at_one_path_keep_their_copies(shard):
    first = fb.webdataset(shard(1))
    second = fb.webdataset(shard(22))
    assert (labels(first), labels(second)) == ([1], [22])


def test_a_copy_that_is_deleted_under_a_dataset_is_made_again(shard, cache):
    dataset = fb.webdataset(shard(1))
    next(cache.glob("*.tar")).unlink()
    assert labels(dataset) == [1]


@needs_unix
def test_the_cache_is_private(shard, cache):
    fb.webdataset(shard(1))
    assert {file.stat().st_mode & 0o777 for file in cache.iterdir()} == {0o600}
    assert cache.stat().st_mode & 0o777 == 0o700


def test_the_limit_spares_what_is_open(shard, cache, caplog):
    def copies():
        return sorted(int(copy.read_bytes()[512:513]) for copy in cache.glob("*.tar"))

    def opened(label):
        return fb.webdataset(shard(label, f"{label}.tar"), max_cache_size=35_000)

    # Each copy has 10,240 bytes, and the one that stays open is the oldest.
    kept = opened(1)
    (cache / "mine.tar.gz").write_bytes(bytes(50_000))
    for label in 2, 3, 4:
        before = set(cache.iterdir())
        for file in before:
            os.utime(file, (file.stat().st_mtime - 100,) * 2)
        opened(label)
    assert (cache / "mine.tar.gz").exists() and not caplog.messages
    assert copies() == [1, 3, 4] and labels(kept) == [1]

    assert labels(fb.webdataset(shard(5, "5.tar"), max_cache_size=0)) == [5]
    assert copies() == [1, 5] and "max_cache_size" in caplog.text


@needs_unix
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_an_interrupted_process_leaves_no_part_of_a_copy(shard, cache, ending):
    content = tar([("a.jpg", os.urandom(5 << 20))], "w:gz", compresslevel=0)
    is_halfway, is_over = threading.Event(), threading.Event()

    def answer(request):
        if request.path != "/a.tgz":
            return 404, b"", {}
        if request.headers["Range"].startswith(f"bytes={4 << 20}-"):
            is_halfway.set()
            is_over.wait()
        return served(request, content)

    with Web(answer) as web:
        code = "import signal, forebay; signal.signal(signal.SIGINT, signal.default_int_handler)"
        command = [sys.executable, "-c", f"{code}; forebay.webdataset('{web.url}/a.tgz')"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            is_halfway.wait()
            process.send_signal(getattr(signal, ending))
        is_over.set()
    assert sum(file.stat().st_size for file in cache.iterdir()) == 0
    fb.webdataset(shard(1, compressed=False))
    assert [file.suffix for file in cache.iterdir()] == [".index"]


def test_a_cache_that_cannot_be_written(shard, tmp_path, caplog):
    blocked = shard(0, "file") / "cache"
    plain = [shard(label, f"{label}.tar", compressed=False) for label in (1, 2)]
    assert labels(fb.webdataset(plain, cache_dir=blocked)) == [1, 2]
    assert [(record.name, record.levelname) for record in caplog.records] == [("forebay", "WARNING")]
    assert "FOREBAY_CACHE" in caplog.text
    with pytest.raises(fb.DatasetError, match="FOREBAY_CACHE"):
        fb.webdataset(shard(1), cache_dir=blocked)

    (tmp_path / "photo.tar").write_bytes(tar([("a.jpg", jpeg(8, 8))]))
    command = [sys.executable, "-m", "forebay", "check", tmp_path / "photo.tar"]
    done = subprocess.run(
        command, env=os.environ | {"FOREBAY_CACHE": str(blocked)}, capture_output=True, text=True
    )
    assert done.returncode == 0 and "forebay: warning: " in done.stderr and "FOREBAY_CACHE" in done.stderr


def first_release_index(cache, path, members, inflated=None):
    """Writes an index under the name that Forebay 0.1 gave it."""

    def version(file):
        return {"size": file.stat().st_size, "version": str(file.stat().st_mtime_ns)}

    cache.mkdir()
    index = cache / f"{hashlib.sha256(bytes(path)).hexdigest()[:32]}.index"
    records = b"".join(struct.pack("<3Q", start, end, len(name)) + name for name, start, end in members)
    header = {"format": "forebay.shard-index", "version": 1, "shard": version(path), "inflated": None}
    if inflated:
        index.with_suffix(".tar").write_bytes(inflated)
        header["inflated"] = version(index.with_suffix(".tar"))
    index.write_bytes(
        json.dumps(header | {"sha256": hashlib.sha256(records).hexdigest()}).encode() + b"\n" + records
    )
    return index


def test_an_index_of_the_first_release_is_used_while_it_fits(shard, cache):
    path = shard(1, compressed=False)
    first_release_index(cache, path, [(b"a.cls", 512, 513)])
    before = snapshot(cache)
    assert labels(fb.webdataset(path)) == [1] and snapshot(cache) == before
    with pytest.raises(fb.SampleError, match="has changed"):
        labels(fb.webdataset(shard(2, key="b", compressed=False)))
    assert columns(fb.webdataset(path)) == {"cls": [2], "key": ["b"]}


def test_an_index_of_the_first_release_is_rebuilt_for_joined_archives(tmp_path, cache):
    path = tmp_path / "joined.tar"
    path.write_bytes(tar([("a.cls", b"1")]) + tar([("a.cls", b"2")]))
    first_release_index(cache, path, [(b"a.cls", 512, 513), (b"a.cls", 10752, 10753)])
    assert labels(fb.webdataset(path)) == [1, 2]


@needs_unix
def test_a_copy_of_the_first_release_is_made_private_and_anew(shard, cache):
    path = shard(1)
    index = first_release_index(cache, path, [(b"a.cls", 512, 513)], tar([("a.cls", b"9")]))
    assert labels(fb.webdataset(path)) == [1]
    assert index.with_suffix(".tar").stat().st_mode & 0o777 == 0o600
