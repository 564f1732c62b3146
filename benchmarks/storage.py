"""What bad files, slow or remote storage and long listings cost, each beside the plain case in the same run.

    python benchmarks/storage.py PHOTOS [bad] [remote] [slow] [listing]

It needs Linux, and for `remote` two cores and SeaweedFS's `weed`. The S3 server and the proxy that
delays each request by 20 ms get half of the cores, and the loader gets the others, for local files too.
"""

import argparse
import importlib
import itertools
import json
import logging
import multiprocessing
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

from cases import MEAN, STD
from files import copy_photos

import forebay as fb

Result = TypeVar("Result")
CORES = sorted(os.sched_getaffinity(0))
Case = tuple[str, str, dict[str, Any]]
"""A dataset's constructor, its argument and its options."""


def apart(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def training(sample: fb.Sample) -> tuple[fb.Value, fb.Value]:
    x = fb.random_resized_crop(fb.decode_image(sample["image"]), 224)
    return fb.normalize(fb.random_horizontal_flip(x), MEAN, STD), sample["valid"]


def images_per_second(case: Case, device: str, cores: list[int], seconds: float) -> float:
    os.sched_setaffinity(0, cores)
    logging.disable()

    dataset, size = getattr(fb, case[0])(case[1], **case[2]), 64 if device == "cpu" else 256
    loader = fb.Loader(dataset, training, batch_size=size, shuffle=True, on_error="replace", device=device)
    batches = (len(valid) for _ in itertools.count() for _, valid in loader)
    for duration in seconds / 3, seconds:
        start, images = time.perf_counter(), 0
        while time.perf_counter() - start < duration:
            images += next(batches)
    return images / (time.perf_counter() - start)


def compare(cases: dict[str, Case], options: argparse.Namespace, cores: list[int]) -> None:
    rates: dict[str, list[float]] = {name: [] for name in cases}
    for _, (name, case) in itertools.product(range(options.runs), cases.items()):
        rates[name].append(apart(images_per_second, case, options.device, cores, options.seconds))
    report(rates)


def report(rates: dict[str, list[float]]) -> None:
    """Prints each case beside the first."""
    plain = statistics.median(next(iter(rates.values())))
    for name, runs in rates.items():
        median = statistics.median(runs)
        print(f"{name:24} {median:8.0f} images/s {median / plain:6.2f} x ", *(f"{rate:.0f}" for rate in runs))


def bad(options: argparse.Namespace, scratch: Path) -> None:
    for name in "clean", "spoiled":
        copy_photos(options.photos, scratch / name, options.copies)
    for at, path in enumerate(sorted(scratch.glob("spoiled/*/*"))[::100]):
        half = path.read_bytes()[: path.stat().st_size // 2]
        path.write_bytes([half, b"<html>", half + b"\xff\xd9", b""][at % 4])
    names = {"no bad files": "clean", "1% bad files": "spoiled"}
    compare(
        {label: ("image_folder", str(scratch / name), {}) for label, name in names.items()}, options, CORES
    )


def epoch_rate(folder: Path, options: argparse.Namespace, decodes: bool, is_cold: bool) -> float:
    def transform(sample: fb.Sample) -> fb.Value:
        return training(sample)[0] if decodes else fb.shape(sample["image"])

    loader = fb.Loader(
        fb.image_folder(folder), transform, batch_size=256, shuffle=True, device=options.device
    )
    if is_cold:
        os.sync()
        for path in folder.glob("*/*"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    # The first batch also starts the device, so it does not count.
    batches = iter(loader)
    next(batches)
    start = time.perf_counter()
    return sum(map(len, batches)) / (time.perf_counter() - start)


def slow(options: argparse.Namespace, scratch: Path) -> None:
    """A first epoch, with 1 ms for each open and each read, and from a disk past the page cache."""
    copy_photos(options.photos, scratch / "photos", options.copies)
    source, library = Path(__file__).parents[1] / "tests/python/slow_files.c", scratch / "slow_files.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    delayed = {"LD_PRELOAD": str(library), "SLOW_MICROS": "1000"}
    for what, decodes in ("reading alone", False), ("the recipe", True):
        rates: dict[str, list[float]] = {"in RAM": [], "1 ms": [], "cold": []}
        for _, name in itertools.product(range(options.runs), rates):
            with mock.patch.dict(os.environ, delayed if name == "1 ms" else {}):
                rates[name].append(apart(epoch_rate, scratch / "photos", options, decodes, name == "cold"))
        report({f"{what}, {name}": runs for name, runs in rates.items()})


def remote(options: argparse.Namespace, scratch: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
    servers = importlib.import_module("servers")
    os.sched_setaffinity(0, CORES[len(CORES) // 2 :])
    copy_photos(options.photos, scratch / "data/images", options.copies)
    with tarfile.open(scratch / "data/shard.tar", "w") as shard:
        shard.add(scratch / "data/images", "")
    server = servers.Seaweed(scratch)
    try:
        server.wait()
        for path in filter(Path.is_file, (scratch / "data").rglob("*")):
            server.put(path.relative_to(scratch / "data").as_posix(), path.read_bytes())
        with servers.Proxy(server.ports["s3.port"], delay=0.02) as proxy:
            reached = {"storage_options": {"endpoint": proxy.url, **servers.KEYS}}
            indexed = {**reached, "aliases": {"image": "jpg"}, "cache_dir": scratch / "cache"}
            cases: dict[str, Case] = {
                "local files": ("image_folder", str(scratch / "data/images"), {}),
                "S3 files, 20 ms": ("image_folder", "s3://data/images", reached),
                "S3 shard, 20 ms": ("webdataset", "s3://data/shard.tar", indexed),
            }
            compare(cases, options, CORES[: len(CORES) // 2])
    finally:
        server.stop()
        os.sched_setaffinity(0, CORES)


def cost_of_listing(constructor: str, path: str) -> tuple[float, float]:
    """The bytes at the peak and the microseconds, for each sample."""

    def peak() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])

    before, start = peak(), time.perf_counter()
    count = len(getattr(fb, constructor)(path))
    return (peak() - before) / count, (time.perf_counter() - start) / count * 1e6


def listing(_: argparse.Namespace, scratch: Path) -> None:
    names: list[str] = []
    for count in 325_000, 1_300_000:
        for index in range(len(names), count):
            names.append(f"n{index // 1300:08}/n{index // 1300:08}_{index}.JPEG")
            (scratch / "images" / names[-1][:9]).mkdir(parents=True, exist_ok=True)
            os.mknod(scratch / "images" / names[-1])
        (scratch / "list.csv").write_text("path,label\n" + "".join(f"{name},{name[:9]}\n" for name in names))
        (scratch / "list.jsonl").write_text(
            "".join(json.dumps({"path": name, "label": 1}) + "\n" for name in names)
        )
        for constructor, name in (
            ("image_folder", "images"),
            ("file_list", "list.csv"),
            ("file_list", "list.jsonl"),
        ):
            memory, microseconds = apart(cost_of_listing, constructor, str(scratch / name))
            print(f"{name:12} {count:9} samples {memory:6.0f} bytes each {microseconds:6.2f} us each")


def main() -> None:
    parts = {"bad": bad, "remote": remote, "slow": slow, "listing": listing}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--copies", type=int, default=10, help="of each photo")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_intermixed_args()
    for part in options.parts:
        # A cold page cache needs files on a disk.
        with tempfile.TemporaryDirectory(dir=None if part == "slow" else "/dev/shm") as scratch:
            parts[part](options, Path(scratch))


if __name__ == "__main__":
    main()
