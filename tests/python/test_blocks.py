"""The order by blocks, and remote shards that start without an index."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from servers import Files, no_settings  # noqa: F401
from support import columns, indices, needs_unix, numbering, tar

import forebay as fb

CLASSES, FILES, PER_FILE = 20, 40, 50
COUNT = FILES * PER_FILE


def content(number, size=2000):
    return np.random.default_rng(number).bytes(size)


def shard(numbers, size=2000, **options):
    members = [
        member
        for number in numbers
        for member in [
            (f"{number}.bin", content(number, size)),
            (f"{number}.cls", b"%d" % (number * CLASSES // COUNT)),
        ]
    ]
    return tar(members, **options)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The same samples as shards and as Parquet, with their classes in order."""
    folder = tmp_path_factory.mktemp("stored")
    for at in range(FILES):
        (folder / f"{at:02}.tar").write_bytes(shard(range(at * PER_FILE, (at + 1) * PER_FILE)))
    (folder / "sizes.json").write_text(json.dumps({f"{at:02}.tar": PER_FILE for at in range(FILES)}))
    table = pa.table(
        {"bin": [content(number) for number in range(COUNT)], "cls": np.arange(COUNT) * CLASSES // COUNT}
    )
    for at in range(2):
        # As for photos, the footer has no statistics of the files, which would be whole values.
        half = table.slice(at * COUNT // 2, COUNT // 2)
        pq.write_table(half, folder / f"{at}.parquet", row_group_size=42, write_statistics=["cls"])
    return folder


@pytest.fixture
def server(stored):
    with Files(stored) as server:
        yield server


@pytest.fixture(params=["tar", "parquet"])
def open_at(request):
    def open_at(place, **options):
        if request.param == "tar":
            return fb.webdataset(f"{place}/{{00..{FILES - 1}}}.tar", **options)
        return fb.parquet(f"{place}/{{0..1}}.parquet", **options)

    open_at.kind = request.param
    return open_at


def ranks_of(dataset, world_size, *fields, state=None, **options):
    loaders = [
        numbering(dataset, *fields, shuffle=True, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for loader in loaders if state else []:
        loader.load_state_dict(state)
    return loaders


def flat(batches):
    return [index for batch in batches for index in batch]


def test_eight_ranks_fetch_the_dataset_about_once(open_at, server, stored, tmp_path):
    seen, steps = [], set()
    for rank in range(8):
        dataset = open_at(server.url, cache_dir=tmp_path / str(rank))
        batches = list(numbering(dataset, "bin", batch_size=16, shuffle=True, rank=rank, world_size=8))
        steps.add(len(batches))
        for index, valid, files in batches:
            assert valid.all() and files == [content(number) for number in index]
            seen += index.tolist()
    assert sorted(seen) == list(range(COUNT)) and len(steps) == 1
    assert server.bytes_sent() < 1.3 * sum(path.stat().st_size for path in stored.glob(f"*.{open_at.kind}"))


def test_classes_that_are_stored_in_order_come_mixed(open_at, server):
    def classes_per_batch(dataset):
        return np.mean(
            [len(set(labels)) for *_, labels in numbering(dataset, "cls", batch_size=100, shuffle=True)]
        )

    full_shuffle = classes_per_batch(fb.arrays(cls=np.arange(COUNT) * CLASSES // COUNT))
    assert classes_per_batch(open_at(server.url)) > (0.9 if open_at.kind == "parquet" else 0.7) * full_shuffle


@pytest.mark.parametrize("last_batch", ["partial", "pad"])
def test_an_epoch_resumes_on_other_ranks_and_after_a_move(open_at, server, stored, last_batch):
    dataset = open_at(server.url)
    [alone] = ranks_of(dataset, 1, batch_size=100)
    order, second = flat(indices(alone)), flat(indices(alone))
    assert sorted(order) == list(range(COUNT)) == sorted(second) and order != second

    before = ranks_of(dataset, 4, batch_size=7)
    assert sorted(flat(flat(indices(loader, 5)) for loader in before)) == sorted(order[:140])
    state = json.loads(json.dumps(before[2].state_dict()))
    assert state["order"] == "blocks"
    for moved in dataset, open_at(stored):
        after = ranks_of(moved, 3, state=state, batch_size=64, last_batch=last_batch)
        assert after[0].state_dict()["order"] == "blocks"
        rest = [indices(loader) for loader in after]
        assert len(set(map(len, rest))) == 1
        assert [flat(batches) for batches in rest] == [order[140 + rank :: 3] for rank in range(3)]


def test_the_order_is_frozen(open_at, server):
    """Saved states depend on it, and so on how each kind of dataset is divided into blocks and windows."""
    [loader] = ranks_of(open_at(server.url), 1, batch_size=4, seed=2027)
    batches = indices(loader, 101)
    expected = {
        "tar": [1801, 471, 1171, 1462, 1344, 1371, 1181, 1639],
        "parquet": [1883, 1402, 744, 371, 1893, 61, 753, 285],
    }
    assert batches[0] + batches[100] == expected[open_at.kind]


def test_a_full_shuffle_resumes_in_its_order(open_at, server, stored):
    """States of version 1 and 2 have no other shuffle, nor has a dataset that was on a disk."""
    [local] = ranks_of(open_at(stored), 1, batch_size=100)
    order = flat(indices(local))
    local.set_epoch(0)
    indices(local, 17)
    state = local.state_dict()
    second = {name: value for name, value in state.items() if name != "outline"} | {"version": 2}
    first = {name: value for name, value in second.items() if name != "fingerprint"} | {"version": 1}
    for older in state, second, first:
        [remote] = ranks_of(open_at(server.url), 1, "cls", state=older, batch_size=100)
        assert flat(indices(remote)) == order[1700:]
        assert remote.state_dict()["order"] == "blocks"
    with pytest.raises(fb.ArgumentError, match="fingerprint differs"):
        remote.load_state_dict(second | {"fingerprint": "0" * 16})


def test_subsets_and_concatenations_keep_the_blocks(open_at, server):
    dataset = open_at(server.url)
    chosen = np.random.default_rng(0).permutation(COUNT)[:300]
    local = fb.table({"bin": [b"x"] * 30, "cls": [-1] * 30})
    for whole, labels in [
        (dataset.subset(chosen), chosen * CLASSES // COUNT),
        (fb.concat([local, dataset]), np.r_[[-1] * 30, np.arange(COUNT) * CLASSES // COUNT]),
    ]:
        [loader] = ranks_of(whole, 1, "cls", batch_size=64)
        index, _, found = map(np.concatenate, zip(*loader, strict=True))
        assert sorted(index) == list(range(len(whole))) and (found == labels[index]).all()
        assert loader.state_dict()["order"] == "blocks"


def test_the_cache_keeps_its_limit_and_may_be_emptied(tmp_path, cache):
    values = [content(number, 100_000) for number in range(120)]
    pq.write_table(pa.table({"bin": values}), tmp_path / "a.parquet", row_group_size=4)
    # Named this often, the file has too much data to stay in memory.
    copies = 12
    for at in range(30):
        (tmp_path / f"{at}.tar").write_bytes(shard(range(4 * at, 4 * at + 4), 100_000))
    with Files(tmp_path) as server:
        for dataset in (
            fb.parquet([f"{server.url}/a.parquet"] * copies, max_cache_size=3_000_000),
            fb.webdataset(f"{server.url}/{{0..29}}.tar", samples_per_shard=4, max_cache_size=3_000_000),
        ):
            with numbering(dataset, "bin", batch_size=12, shuffle=True) as loader:
                for step, (index, _, files) in enumerate(itertools.islice(loader, 10)):
                    assert files == [values[number % 120] for number in index]
                    sizes = []
                    for block in cache.glob("*.block"):
                        with contextlib.suppress(FileNotFoundError):
                            sizes.append(block.stat().st_size)
                            if step == 4:
                                block.unlink()
                    # A block may replace another while they are listed.
                    assert sum(sizes) < 3_000_000 + 2 * max(sizes, default=0)


def test_an_outage_blames_no_sample(open_at, server):
    dataset = open_at(server.url, storage_options={"max_retries": 0})
    server.fault = lambda _: (503, b"", {})
    batches = iter(numbering(dataset, "bin", batch_size=16, shuffle=True, on_error="replace"))
    with pytest.raises(fb.StorageError, match=rf"\d.{open_at.kind}.*503"):
        next(batches)
    server.fault = lambda _: None
    # Requests that were under way may still bring the outage's answer.
    batch = None
    while batch is None:
        with contextlib.suppress(fb.StorageError):
            batch = next(batches)
    assert batch[1].all() and batch[2] == [content(number) for number in batch[0]]
    assert batch[0].tolist() == indices(numbering(dataset, batch_size=16, shuffle=True), 1)[0]


def test_closing_does_not_wait_for_a_server(open_at, server):
    dataset, is_asked, may_answer = open_at(server.url), threading.Event(), threading.Event()
    server.fault = lambda _: is_asked.set() or (may_answer.wait() and None)
    loader = numbering(dataset, "bin", batch_size=16, shuffle=True)
    closing = threading.Thread(target=lambda: is_asked.wait() and loader.close())
    closing.start()
    with pytest.raises(fb.StateError):
        next(iter(loader))
    closing.join()
    may_answer.set()


@needs_unix
def test_a_forked_child_does_not_keep_a_block_locked(server, cache):
    import fcntl

    dataset, is_asked, may_answer = (
        fb.parquet(f"{server.url}/0.parquet"),
        threading.Event(),
        threading.Event(),
    )
    server.fault = lambda _: is_asked.set() or (may_answer.wait() and None)
    reading = threading.Thread(target=dataset.subset([0]).column, args=["bin"])
    reading.start()
    is_asked.wait()
    [lock] = cache.glob("*.lock")
    # Like a forked child, this one shares the open lock file.
    inherited = [fd for fd in range(3, 1024) if is_open_as(fd, lock)]
    with lock.open("r+") as waiter, subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=inherited):
        may_answer.set()
        reading.join()
        fcntl.flock(waiter, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert inherited


def is_open_as(descriptor, path):
    with contextlib.suppress(OSError):
        return os.path.samestat(os.fstat(descriptor), path.stat())


SIDE_FILES = {
    "open_clip": lambda counts: {"sizes.json": {f"{at}.tar": count for at, count in enumerate(counts)}},
    "timm": lambda counts: {
        "_info.json": {
            "splits": {
                "train": {"filenames": [f"{at}.tar" for at in range(len(counts))], "shard_lengths": counts}
            }
        }
    },
    "img2dataset": lambda counts: {
        f"{at}_stats.json": {"count": 99, "successes": count} for at, count in enumerate(counts)
    },
}


@pytest.mark.parametrize("tool", SIDE_FILES)
def test_side_files_give_the_counts(tmp_path, tool):
    counts = [3, 0, 5, *[2] * 60]
    ends = np.cumsum(counts)
    for at, count in enumerate(counts):
        (tmp_path / f"{at}.tar").write_bytes(shard(range(ends[at] - count, ends[at])))
    for name, document in SIDE_FILES[tool](counts).items():
        (tmp_path / name).write_text(json.dumps(document))
    with Files(tmp_path) as server:
        dataset = fb.webdataset(f"{server.url}/{{0..62}}.tar")
        assert len(dataset) == sum(counts)
        assert {name for name, _ in server.sent if name.endswith(".tar")} == {"0.tar", "1.tar"}
        assert columns(dataset) == columns(fb.webdataset(f"{tmp_path}/{{0..62}}.tar"))
        server.fault = lambda request: (503, b"", {}) if request.path.endswith(".json") else None
        with pytest.raises(fb.StorageError):
            fb.webdataset(f"{server.url}/{{0..62}}.tar", storage_options={"max_retries": 0})


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_a_shard_without_an_index_gives_what_the_package_gives(tmp_path, name):
    long = [(f"{'long/' * 30}x.bin", b"long"), ("__meta__/skipped.json", b""), (f"{'long/' * 30}x.cls", b"1")]
    size = 200_000 if name == "a.tar" else 100
    members = [member for n in range(70) for member in [(f"{n}.bin", content(n, size)), (f"{n}.cls", b"2")]]
    (tmp_path / name).write_bytes(tar(members + long, "w" if name == "a.tar" else "w:gz"))
    theirs = list(webdataset.WebDataset(str(tmp_path / name), shardshuffle=False))
    with Files(tmp_path) as server:
        dataset = fb.webdataset(f"{server.url}/{name}", samples_per_shard=71)
        assert dataset[3]["bin"] == theirs[3]["bin"]
        assert name != "a.tar" or server.bytes_sent() < (tmp_path / name).stat().st_size / 2
        ours = columns(dataset, "key", "bin")
    assert ours == {"key": [each["__key__"] for each in theirs], "bin": [each["bin"] for each in theirs]}


@pytest.mark.parametrize("found", [4, 6])
def test_a_wrong_count_names_the_shard(tmp_path, found):
    for at, count in enumerate([5, found, 5]):
        (tmp_path / f"{at}.tar").write_bytes(shard(range(10 * at, 10 * at + count)))
    why = f"1.tar: it has {found} samples, but samples_per_shard says 5"
    with Files(tmp_path) as server:
        dataset = fb.webdataset(f"{server.url}/{{0..2}}.tar", samples_per_shard=5)
        with pytest.raises(fb.DatasetError, match=why):
            indices(numbering(dataset, "cls", batch_size=2, on_error="replace", max_error_rate=1))
        assert (
            len(columns(fb.webdataset(f"{server.url}/{{0..2}}.tar", samples_per_shard=[5, found, 5]))["key"])
            == 10 + found
        )
        with pytest.raises(
            fb.DatasetError, match=f"1.tar: it has {found} samples, but samples_per_shard says 0"
        ):
            fb.webdataset(f"{server.url}/{{0..2}}.tar", samples_per_shard=[5, 0, 5])
    with pytest.raises(fb.DatasetError, match=why):
        fb.webdataset(tmp_path, samples_per_shard=5)


def test_a_truncated_shard_has_bad_samples(tmp_path):
    (tmp_path / "0.tar").write_bytes(shard(range(5)))
    (tmp_path / "1.tar").write_bytes(shard(range(5, 10))[:9000])
    with Files(tmp_path) as server:
        dataset = fb.webdataset(f"{server.url}/{{0..1}}.tar", samples_per_shard=5)
        loader = numbering(dataset, "bin", batch_size=5, shuffle=True, on_error="replace", max_error_rate=1)
        assert sorted(flat(indices(loader))) == list(range(5))
    assert all("1.tar" in error.path and "truncated" in error.reason for error in loader.errors)


def test_members_that_lie_apart_need_an_index(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar([(f"{key}.{end}", b"1") for end in ("bin", "cls") for key in "ab"]))
    with Files(tmp_path) as server:
        with pytest.raises(fb.DatasetError, match=r'members of "a" lie apart, .* index=True'):
            fb.webdataset(f"{server.url}/a.tar", samples_per_shard=2)[0]
        dataset = fb.webdataset(f"{server.url}/a.tar", samples_per_shard=2, index=True)
        assert dataset[1] == {"bin": b"1", "cls": 1, "key": "b"}


def test_a_mix_reads_single_samples(server, cache):
    dataset = fb.webdataset(f"{server.url}/{{00..03}}.tar")
    [(index, _, files)] = numbering(fb.mix([dataset], [1]).subset(range(20)), "bin", batch_size=20)
    assert files == [content(number) for number in index] and not list(cache.glob("*.block"))


@needs_unix
def test_long_indexing_shows_progress_on_a_terminal(server):
    import pty

    printed, terminal = pty.openpty()
    is_shown = threading.Event()
    server.fault = lambda request: request.path == "/03.tar" and is_shown.wait(60) and None
    code = f"import forebay; forebay.webdataset('{server.url}/{{00..03}}.tar', index=True)"
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        assert b"indexing shards" in os.read(printed, 4096)
        is_shown.set()
    os.close(printed)
    assert process.returncode == 0
