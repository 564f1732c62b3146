"""Parquet and remote shards: their rates, the bytes that they fetch, their start, and how they grow.

    python benchmarks/tables.py PHOTOS [rates] [fetched] [start] [growth]

It needs Linux, pyarrow and `datasets`. Files are written below `--scratch`, which `rates` wants in RAM.
"""

import argparse
import io
import itertools
import json
import multiprocessing
import os
import re
import shutil
import socketserver
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import storage
from cases import CORES, MEAN, STD
from storage import apart

import forebay as fb

SHARD_SAMPLES = 10_000


def samples(options: argparse.Namespace) -> Iterator[tuple[bytes, int]]:
    """Each photo is a class, and the classes come in order. Bytes after its end make each copy distinct."""
    for label, photo in enumerate(sorted(options.photos.iterdir())):
        file = photo.read_bytes()
        yield from ((file + b"%d" % copy, label) for copy in range(options.copies))


def write_parquet(options: argparse.Namespace, root: Path) -> None:
    """The layout of today's `datasets`, and pyarrow's defaults with the Hub's older row groups of 100."""
    import datasets

    datasets.disable_progress_bars()
    files, labels = zip(*samples(options), strict=True)
    table = pa.table({"image": [{"bytes": file, "path": "a.jpg"} for file in files], "label": labels})
    for layout in "datasets", "pyarrow":
        (root / layout).mkdir()
    for first in range(0, len(table), 4000):
        part = datasets.Dataset(table.slice(first, 4000)).cast_column("image", datasets.Image())
        part.to_parquet(root / f"datasets/{first:07}.parquet")
        pq.write_table(part.data.table, root / f"pyarrow/{first:07}.parquet", row_group_size=100)


def write_shard(files: Iterable[bytes], path: Path) -> None:
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for key, file in enumerate(files):
            for name, content in (f"{key}.jpg", file), (f"{key}.txt", b"a photo of something"):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


def training(sample: fb.Sample) -> fb.Value:
    return storage.training(sample)[0]


def epoch_rates(loader: Iterable[Any], epochs: int) -> list[float]:
    rates = []
    for _ in range(epochs):
        start = time.perf_counter()
        rates.append(sum(map(len, loader)) / (time.perf_counter() - start))
    return rates


def ours(root: Path, kind: str, options: argparse.Namespace) -> list[float]:
    with tempfile.TemporaryDirectory(dir=options.scratch) as cache:
        dataset = fb.files(root / kind) if kind == "files" else fb.parquet(root / kind, cache_dir=cache)
        settings = {"batch_size": options.batch_size, "device": options.device, "framework": "torch"}
        # This warms the device up, without reading what the timed loader reads first.
        with fb.Loader(fb.files(options.photos), training, **settings) as loader:
            epoch_rates(loader, 2)
        with fb.Loader(dataset, training, shuffle=True, **settings) as loader:
            return epoch_rates(loader, options.epochs)


def stock(root: Path, options: argparse.Namespace) -> list[float]:
    """`datasets` at its best: the files are converted to its Arrow cache beforehand, which is not timed."""
    import datasets
    import torch
    from torchvision import transforms

    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    recipe = transforms.Compose([*steps, transforms.Normalize(MEAN, STD)])
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory(dir=options.scratch) as cache:
        dataset = datasets.Dataset.from_parquet(f"{root}/datasets/*.parquet", cache_dir=cache)
        dataset.set_transform(lambda rows: {"image": [recipe(each.convert("RGB")) for each in rows["image"]]})
        settings = {"num_workers": CORES, "persistent_workers": True, "multiprocessing_context": "fork"}
        loader = torch.utils.data.DataLoader(
            dataset, options.batch_size, True, pin_memory=options.device == "cuda", **settings
        )
        return [
            epoch_rates((batch["image"].to(options.device, non_blocking=True) for batch in loader), 1)[0]
            for _ in range(2)
        ]


def rates(options: argparse.Namespace, root: Path) -> None:
    write_parquet(options, root)
    (root / "files").mkdir()
    for number, (file, _) in enumerate(samples(options)):
        (root / f"files/{number}.jpg").write_bytes(file)
    found = {kind: apart(ours, root, kind, options) for kind in ("files", "datasets", "pyarrow")}
    found["stock"] = apart(stock, root, options)
    later = {kind: sum(epochs[1:]) / len(epochs[1:]) for kind, epochs in found.items()}
    print("images/s   first epoch  of files  later epochs  of files  of stock")
    for kind, (first, *_) in found.items():
        rest = f"{later[kind]:13.0f} {later[kind] / later['files']:9.2f} {later[kind] / later['stock']:9.2f}"
        print(f"{kind:10} {first:11.0f} {first / found['files'][0]:9.2f} {rest}")


class Ranges(socketserver.StreamRequestHandler):
    """Serves files and their ranges. `http.server` takes longer over a request than the loader does."""

    disable_nagle_algorithm = True
    find: Callable[[str], str]
    sent: Any

    def handle(self) -> None:
        with suppress(OSError):
            while head := b"".join(itertools.takewhile(lambda line: line != b"\r\n", self.rfile)):
                self.answer(
                    type(self).find(head.split()[1][1:].decode()), re.search(rb"bytes=(\d+)-(\d+)", head)
                )

    def answer(self, path: str, asked: re.Match[bytes] | None) -> None:
        if not os.path.exists(path):
            self.wfile.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        size = os.path.getsize(path)
        first, last = (int(asked[1]), min(int(asked[2]), size - 1)) if asked else (0, size - 1)
        status, length = "206 Partial Content" if asked else "200 OK", last + 1 - first
        headers = f'Content-Length: {length}\r\nContent-Range: bytes {first}-{last}/{size}\r\nETag: "1"'
        self.wfile.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode())
        with self.sent.get_lock():
            self.sent.value += length
        with open(path, "rb", buffering=0) as file:
            self.connection.sendfile(file, first, length)


@contextmanager
def served(find: Callable[[str], str]) -> Iterator[tuple[str, Any]]:
    """A server on loopback, in a process of its own. Gives its URL, and its count of bytes sent."""
    context = multiprocessing.get_context("fork")
    Ranges.find, Ranges.sent = find, context.Value("q")
    socketserver.ThreadingTCPServer.request_queue_size = 512
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Ranges) as server:
        process = context.Process(target=server.serve_forever, daemon=True)
        process.start()
        yield f"http://127.0.0.1:{server.server_address[1]}", Ranges.sent
        process.kill()


def fetched(options: argparse.Namespace, root: Path) -> None:
    """Each rank has a cache of its own, as on eight nodes."""
    write_parquet(options, root)
    (root / "shards").mkdir()
    files, sizes = [file for file, _ in samples(options)], {}
    for first in range(0, len(files), 230):
        write_shard(files[first : first + 230], root / f"shards/{first:07}.tar")
        sizes[f"{first:07}.tar"] = len(files[first : first + 230])
    (root / "shards/sizes.json").write_text(json.dumps(sizes))
    with served(lambda name: f"{root}/{name}") as (url, sent):
        for kind in "datasets", "pyarrow", "shards":
            paths, before, seen = sorted(root.glob(f"{kind}/0*")), sent.value, []
            urls = [f"{url}/{kind}/{path.name}" for path in paths]
            for rank in range(8):
                with tempfile.TemporaryDirectory(dir=options.scratch) as cache:
                    dataset = (
                        fb.webdataset(urls, aliases={"image": "jpg"}, cache_dir=cache)
                        if kind == "shards"
                        else fb.parquet(urls, cache_dir=cache)
                    )
                    settings: dict[str, Any] = {
                        "rank": rank,
                        "world_size": 8,
                        "device": "cpu",
                        "framework": "numpy",
                    }
                    with fb.Loader(
                        dataset, lambda s: (s["index"], s["image"]), batch_size=32, shuffle=True, **settings
                    ) as loader:
                        seen += [number for index, _ in loader for number in index]
            assert len(set(seen)) == len(files)
            size = sum(path.stat().st_size for path in paths)
            print(
                f"{kind:10} {size / 1e6:6.0f} MB; 8 ranks fetch {(sent.value - before) / size:.2f} times that"
            )


def peak_gib() -> float:
    """The most memory that this process has held. `getrusage` would count its parent's too."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20


def first_batches(url: str, shards: int, cache: Path, options: argparse.Namespace) -> str:
    largest, is_done = 0, threading.Event()

    def watch_cache() -> None:
        nonlocal largest
        while not is_done.wait(0.2):
            with suppress(FileNotFoundError):
                largest = max(largest, sum(file.stat().st_size for file in cache.iterdir()))

    threading.Thread(target=watch_cache).start()
    start, pattern = time.perf_counter(), f"{url}/{{000000..{shards - 1:06}}}.tar"
    dataset = fb.webdataset(
        pattern, aliases={"image": "jpg"}, cache_dir=cache, max_cache_size=options.cache_gib << 30
    )
    opened = time.perf_counter() - start
    with fb.Loader(dataset, training, batch_size=256, shuffle=True, device=options.device) as loader:
        batches = iter(loader)
        next(batches)
        first = time.perf_counter() - start
        count = sum(map(len, itertools.islice(batches, options.steps)))
    is_done.set()
    peak = peak_gib()
    return (
        f"{len(dataset):13,} samples: open in {opened:.1f} s, first batch at {first:.1f} s; "
        f"after {count} more "
        f"samples, {peak:.2f} GiB of memory and {largest / 2**30:.2f} of {options.cache_gib} GiB of cache"
    )


def start(options: argparse.Namespace, root: Path) -> None:
    """Every shard is the same file of photos, under another name."""
    photos = itertools.cycle([photo.read_bytes() for photo in sorted(options.photos.iterdir())])
    write_shard(itertools.islice(photos, SHARD_SAMPLES), root / "shard.tar")
    (root / "stats.json").write_text(json.dumps({"successes": SHARD_SAMPLES}))
    (root / "open_clip").mkdir()
    (root / "open_clip/sizes.json").write_text(
        json.dumps({f"{at:06}.tar": SHARD_SAMPLES for at in range(100_000)})
    )

    def find(name: str) -> str:
        return f"{root}/" + (
            "shard.tar" if name.endswith(".tar") else "stats.json" if "_stats" in name else name
        )

    with served(find) as (url, _):
        for tool, shards in ("open_clip", 10_000), ("open_clip", 100_000), ("img2dataset", 100_000):
            print(
                f"{tool:12}",
                apart(first_batches, f"{url}/{tool}", shards, root / "cache", options),
                flush=True,
            )
            shutil.rmtree(root / "cache")


def one_epoch(folder: Path) -> tuple[float, float, float]:
    """The seconds to open and to read an epoch, and the most GiB of memory."""
    start = time.perf_counter()
    dataset = fb.parquet(folder, cache_dir=folder / "cache")
    opened = time.perf_counter() - start
    with fb.Loader(
        dataset, lambda sample: sample["label"], batch_size=1024, shuffle=True, device="cpu"
    ) as loader:
        assert sum(map(len, loader)) == len(dataset)
    return (
        opened,
        time.perf_counter() - start - opened,
        peak_gib(),
    )


def growth(_: argparse.Namespace, root: Path) -> None:
    for files, rows in (100, 500), (1000, 500), (10_000, 500), (1, 200_000), (1, 2_000_000), (1, 20_000_000):
        folder = root / f"{files}-{rows}"
        folder.mkdir()
        pq.write_table(pa.table({"label": pa.array(range(rows))}), folder / "0.parquet")
        for copy in range(1, files):
            os.link(folder / "0.parquet", folder / f"{copy}.parquet")
        opened, read, peak = apart(one_epoch, folder)
        print(f"{files:6} files of {rows:8} rows: open {opened:.2f} s, epoch {read:.2f} s, {peak:.2f} GiB")


def main() -> None:
    parts = {part.__name__: part for part in (rates, fetched, start, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scratch", help="by default the folder for temporary files")
    for name, default in [
        ("copies", 60),
        ("batch-size", 256),
        ("epochs", 4),
        ("steps", 40),
        ("cache-gib", 16),
    ]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory(dir=options.scratch) as root:
            parts[name](options, Path(root))


if __name__ == "__main__":
    main()
