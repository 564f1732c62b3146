"""Measures PyTorch programs with recording, each beside the stock DataLoader with the same arguments.

    python benchmarks/recording.py PHOTOS [JOB ...]

The photos are copied into a RAM-backed folder. Each run has a new process, and ends with the batches on the
device.

    own        a Dataset of the user's own, with the ImageNet recipe
    timm       timm's create_loader, with rand-m9-mstd0.5-inc1 and erasing
    dino       two views of each image, with color jitter, blur and solarization
    datasets   Hugging Face datasets, with the ImageNet recipe in with_transform
    open_clip  open_clip's pipeline of shards with captions
    quarter    the first job with a quarter of the workers that the stock loader has
    opencv     a dataset that cannot be recorded
    cpu        the first job on two cores and no GPU
    resnet18   training on the first job, beside training without a loader
    losses     whether deterministic training on the first job gives the stock loader's losses
"""

import argparse
import cProfile
import dataclasses
import functools
import importlib
import io
import itertools
import json
import multiprocessing
import os
import pstats
import signal
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import files
import jobs
import torch
import torchvision
from cases import CORES
from jobs import Setup, Views
from measure import Figures, busy_seconds, in_new_process, training_step

import forebay.torch

PROGRAMS: dict[str, Callable[[Setup], Views]] = {
    "own": jobs.own,
    "timm": jobs.timm,
    "dino": jobs.dino,
    "datasets": jobs.datasets,
    "open_clip": jobs.open_clip,
    "quarter": jobs.own,
    "opencv": jobs.opencv,
    "cpu": jobs.own,
}
ALL = [*PROGRAMS, "resnet18", "losses"]
SHARDS = 16
COLUMNS = {"images/s": 0, "cores": 1, "training thread, ms": 2, "recorded": 2}


class Profiler:
    """Prints where the time of the training thread and of one worker goes. Make it before the workers."""

    def __init__(self) -> None:
        self._profile: cProfile.Profile | None = None
        signal.signal(signal.SIGUSR1, lambda *_: self._toggle("A worker"))

    def _toggle(self, title: str) -> None:
        if self._profile is None:
            self._profile = cProfile.Profile()
            return self._profile.enable()
        self._profile.disable()
        report = io.StringIO()
        pstats.Stats(self._profile, stream=report).strip_dirs().sort_stats("tottime").print_stats(22)
        print(
            f"{title}:",
            *(line[:130] for line in report.getvalue().splitlines() if line),
            sep="\n",
            flush=True,
        )

    @contextmanager
    def profiling(self) -> Iterator[None]:
        worker = multiprocessing.active_children()[0].pid
        assert worker is not None
        os.kill(worker, signal.SIGUSR1)
        self._toggle("The training thread")
        yield
        self._toggle("The training thread")
        os.kill(worker, signal.SIGUSR1)
        time.sleep(0.5)  # For the worker to print.


def consume(
    batches: Views, setup: Setup, seconds: float, waves: int, step: Callable[[Any], None] | None
) -> Figures:
    """Takes batches for at least `seconds` and `waves`, in whole waves of one batch from each worker."""
    start, busy, on_thread, count = time.perf_counter(), busy_seconds(), time.thread_time(), 0
    while time.perf_counter() - start < seconds or count < waves * setup.workers or count % setup.workers:
        views = [view.to(setup.device, non_blocking=True) for view in next(batches)]
        assert views[0].shape == (setup.batch_size, 3, 224, 224)
        if step:
            step(views[0])
        count += 1
    if setup.device == "cuda":
        torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    return {
        "images/s": count * setup.batch_size / elapsed,
        "cores": (busy_seconds() - busy) / elapsed,
        "training thread, ms": 1e3 * (time.thread_time() - on_thread) / count,
    }


def measure(
    program: Callable[[Setup], Views],
    setup: Setup,
    records: bool,
    options: argparse.Namespace,
    step: Callable[[Any], None] | None = None,
) -> Figures:
    if setup.device == "cpu":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: setup.workers])
        torch.set_num_threads(setup.workers)
    torch.zeros(1, device=setup.device)
    profiler = Profiler() if options.profile and records else None
    drop_ins: list[Any] = []

    def drop_in(*arguments: Any, **named: Any) -> Any:
        drop_ins.append(forebay.torch.DataLoader(*arguments, **named, device=setup.device))
        return drop_ins[-1]

    with forebay.torch.install(setup.device) if records else nullcontext() as installation:
        batches = program(dataclasses.replace(setup, loader=drop_in) if records else setup)
        next(batches)
    # The workers run ahead while the first batches wait for memory to be pinned and for engines to start.
    # The warm-up takes all that they can have made by then.
    consume(batches, setup, options.seconds / 2, 3, step)
    figures = consume(batches, setup, options.seconds, options.waves, step)
    if installation:
        stats = (drop_ins[0] if drop_ins else installation).stats()
        figures["recorded"] = stats["samples"]["recorded"] / sum(stats["samples"].values())
        if profiler:
            print(stats)
            with profiler.profiling():
                print("While profiling:", consume(batches, setup, options.seconds, 1, step))
    return figures


def train_resnet18(setup: Setup, options: argparse.Namespace) -> tuple[Figures, Figures]:
    """Without a loader, and with recording. They share a process, as a model takes long to start."""
    step = training_step("resnet18", setup.batch_size)
    same = itertools.repeat([torch.randn(setup.batch_size, 3, 224, 224, device=setup.device)])
    return measure(lambda _: same, setup, False, options, step), measure(jobs.own, setup, True, options, step)


def has_the_same_losses(setup: Setup) -> bool:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)

    def losses(loader: Callable[..., Any]) -> list[float]:
        torch.manual_seed(0)
        model = torchvision.models.resnet18().to(setup.device)
        optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)
        found = []
        batches = jobs.labelled_batches(dataclasses.replace(setup, loader=loader, batch_size=32))
        for images, labels in itertools.islice(batches, 50):
            loss = torch.nn.functional.cross_entropy(model(images.to(setup.device)), labels.to(setup.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            found.append(loss.item())
        print(f"{len(found)} losses, from {found[0]!r} to {found[-1]!r}")
        return found

    return losses(setup.loader) == losses(functools.partial(forebay.torch.DataLoader, device=setup.device))


def compare(name: str, setup: Setup, options: argparse.Namespace) -> Any:
    """The figures without recording and with it."""
    if name == "resnet18":
        return in_new_process(train_resnet18, setup, options)
    if name == "cpu":
        setup = dataclasses.replace(setup, device="cpu", workers=2, batch_size=64)
    ours = dataclasses.replace(setup, workers=max(setup.workers // 4, 1)) if name == "quarter" else setup
    pair = [
        in_new_process(measure, PROGRAMS[name], *each, options) for each in ((setup, False), (ours, True))
    ]
    return pair if all(pair) else None


def print_row(name: str, runs: list[Any]) -> None:
    def median(side: int, column: str) -> float:
        return float(statistics.median(pair[side][column] for pair in runs))

    baseline = median(0, "images/s")
    cells = [f"{median(1, column):{len(column) + 2}.{digits}f}" for column, digits in COLUMNS.items()]
    print(f"{name:10}{baseline:10.0f}{median(1, 'images/s') / baseline:8.2f}", *cells, sep="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("jobs", nargs="*", default=ALL, help="by default all")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--workers", type=int, default=CORES)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--copies", type=int, default=20, help="of each photo")
    parser.add_argument("--seconds", type=float, default=3, help="of each run at least, after a warm-up")
    parser.add_argument("--waves", type=int, default=5, help="a run's batches from each worker, at least")
    parser.add_argument("--runs", type=int, default=1, help="of which the table gives the median")
    parser.add_argument("--profile", action="store_true", help="print where the time goes, after each run")
    parser.add_argument("--json", type=Path, help="a file for every run's figures")
    options = parser.parse_intermixed_args()
    if unknown := set(options.jobs) - set(ALL):
        parser.error(f"there is no job {unknown.pop()}")
    multiprocessing.set_start_method("fork")
    warnings.filterwarnings("ignore", ".*fork")
    for name, module in {"timm": "timm", "datasets": "datasets", "open_clip": "open_clip_train.data"}.items():
        if name in options.jobs:
            importlib.import_module(module)

    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
        files.copy_photos(options.photos, Path(root, "photos"), options.copies)
        photos = sorted(Path(root).glob("photos/*/*"))
        shards = files.captioned_shards(photos, Path(root), SHARDS)
        setup = Setup(
            photos, shards, torch.utils.data.DataLoader, options.device, options.workers, options.batch_size
        )
        print(f"{'job':10}{'baseline':>10}{'ratio':>8}", *COLUMNS, sep="  ", flush=True)
        for name in options.jobs:
            if name == "losses":
                results[name] = in_new_process(has_the_same_losses, setup)
                print("the same losses:", results[name], flush=True)
                continue
            runs = [compare(name, setup, options) for _ in range(options.runs)]
            results[name] = runs if all(runs) else None
            if results[name]:
                print_row(name, runs)
    if options.json:
        options.json.write_text(json.dumps(results))
    if failed := [name for name, result in results.items() if not result]:
        sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
