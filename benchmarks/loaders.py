"""Measures Forebay beside its peers, from JPEG files to normalized PyTorch tensors on the GPU.

    python benchmarks/loaders.py PHOTOS [CASE ...]

The photos are copied into a RAM-backed folder, one class each. Every case runs in a process of its
own, the cases take turns, and the table gives the median of the runs. A case is one of:

    forebay[:PREFETCH[:THREADS]]
    dropin                           forebay.torch.DataLoader with torchvision
    torch[:WORKERS]                  torch.utils.data.DataLoader with torchvision
    dali[:THREADS[:HARDWARE_SHARE]]  NVIDIA DALI, where it is installed
    nvjpeg                           the yardstick: the GPU's JPEG engines, decoding only, from memory
"""

import argparse
import functools
import importlib.util
import itertools
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CORES = len(os.sched_getaffinity(0))

Options = argparse.Namespace
Figures = dict[str, float]


def forebay_batches(options: Options, prefetch: str = "", threads: str = "") -> Iterator[Any]:
    import forebay as fb

    def transform(sample: fb.Sample) -> tuple[fb.Value, fb.Value]:
        x = fb.decode_image(sample["image"])
        if options.recipe != "validation":
            x = fb.random_horizontal_flip(fb.random_resized_crop(x, 224))
        else:
            x = fb.center_crop(fb.resize(x, 256), 224)
        if options.recipe == "heavy":
            x = fb.random_erasing(fb.normalize(fb.rand_augment(x), MEAN, STD), 0.25)
            return fb.mixup((x, sample["label"]), 0.2, 1000)
        return fb.normalize(x, MEAN, STD), sample["label"]

    loader = fb.Loader(
        fb.image_folder(options.photos),
        transform,
        batch_size=options.batch_size,
        shuffle=True,
        device=options.device,
        framework="torch",
        prefetch=int(prefetch) if prefetch else None,
        threads=int(threads) if threads else None,
    )
    return (images for _ in itertools.count() for images, _ in loader)


def torch_batches(
    options: Options, workers: str = str(CORES), module: str = "torch.utils.data"
) -> Iterator[Any]:
    from torchvision import datasets, transforms

    if options.recipe == "train":
        steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    else:
        steps = [transforms.Resize(256), transforms.CenterCrop(224)]
    transform = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    loader = importlib.import_module(module).DataLoader(
        datasets.ImageFolder(options.photos, transform),
        options.batch_size,
        shuffle=True,
        num_workers=int(workers),
        pin_memory=options.device == "cuda",
        persistent_workers=True,
    )
    return (images.to(options.device, non_blocking=True) for _ in itertools.count() for images, _ in loader)


def dali_batches(options: Options, threads: str = str(CORES), hardware_share: str = "0.8") -> Iterator[Any]:
    from nvidia.dali import Pipeline, fn
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    on_gpu, train = options.device == "cuda", options.recipe == "train"
    decoder: dict[str, Any] = {"device": "mixed" if on_gpu else "cpu"}
    if on_gpu:
        decoder |= {
            "hw_decoder_load": float(hardware_share),
            "preallocate_width_hint": 2048,
            "preallocate_height_hint": 2048,
        }
    pipeline = Pipeline(
        options.batch_size, int(threads), 0 if on_gpu else None, prefetch_queue_depth=3, exec_dynamic=True
    )
    with pipeline:
        files, labels = fn.readers.file(
            file_root=str(options.photos), random_shuffle=True, prefetch_queue_depth=3, dont_use_mmap=True
        )
        if train:
            x = fn.resize(
                fn.decoders.image_random_crop(files, random_area=[0.08, 1.0], **decoder), size=[224, 224]
            )
        else:
            x = fn.resize(fn.decoders.image(files, **decoder), resize_shorter=256)
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        x = fn.crop_mirror_normalize(
            x, crop=(224, 224), mean=mean, std=std, mirror=fn.random.coin_flip() if train else 0
        )
        pipeline.set_outputs(x, labels)
    return (batch[0]["images"] for batch in DALIGenericIterator([pipeline], ["images", "labels"]))


LOADERS: dict[str, Callable[..., Iterator[Any]]] = {
    "forebay": forebay_batches,
    "dropin": functools.partial(torch_batches, module="forebay.torch"),
    "torch": torch_batches,
    "dali": dali_batches,
}


def busy_seconds() -> float:
    """The processor time that the whole machine has used, so that worker processes count."""
    user, nice, system, _idle, _waiting, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


def measure(options: Options, case: str) -> Figures:
    import torch

    on_gpu = options.device == "cuda"
    name, *settings = case.split(":")
    if options.recipe == "heavy" and name != "forebay":
        sys.exit("the heavy recipe, which adds RandAugment, erasing and MixUp, is only written for forebay")
    torch.zeros(1, device=options.device)
    free_before = torch.cuda.mem_get_info()[0] if on_gpu else 0
    start = time.perf_counter()
    batches = LOADERS[name](options, *settings)
    first = next(batches)
    figures = {"first batch, s": time.perf_counter() - start}
    assert (first.shape[1:], first.dtype, first.device.type) == ((3, 224, 224), torch.float32, options.device)
    del first

    # Workers deliver in waves, so the DataLoader needs longer for a steady figure.
    seconds = options.seconds * (2 if name == "torch" else 1)
    for duration in seconds / 2, seconds:
        start, busy, images = time.perf_counter(), busy_seconds(), 0
        while time.perf_counter() - start < duration:
            images += len(next(batches))
        if on_gpu:
            torch.cuda.current_stream().synchronize()
        elapsed = time.perf_counter() - start
        figures |= {"images/s": images / elapsed, "cores": (busy_seconds() - busy) / elapsed}
    if on_gpu:
        figures["GPU MiB"] = (free_before - torch.cuda.mem_get_info()[0]) / 2**20
    return figures


def copy_photos(photos: Path, root: Path, copies: int) -> None:
    for label, photo in enumerate(sorted(path for path in photos.iterdir() if path.is_file())):
        (root / f"{label:04}").mkdir(parents=True)
        for copy in range(copies):
            shutil.copyfile(photo, root / f"{label:04}" / f"{copy}.jpg")


def commands(options: Options, files: Path, programs: Path) -> dict[str, list[str]]:
    """The command of each case that can run here."""
    found = {}
    shared = [
        f"--{name.replace('_', '-')}={getattr(options, name)}"
        for name in ("device", "recipe", "batch_size", "seconds")
    ]
    for case in options.cases:
        if case == "nvjpeg" and (options.device != "cuda" or not shutil.which("nvcc")):
            print("skipping nvjpeg: it needs a GPU and nvcc")
        elif case == "nvjpeg":
            source, program = Path(__file__).with_name("nvjpeg.cu"), programs / "nvjpeg"
            subprocess.run(["nvcc", "-O2", "-std=c++17", source, "-lnvjpeg", "-o", program], check=True)
            found[case] = [str(program), str(options.photos), str(options.seconds)]
        elif case.startswith("dali") and not (
            importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali")
        ):
            print(f"skipping {case}: DALI is not installed")
        else:
            found[case] = [sys.executable, __file__, str(files), case, "--child", *shared]
    return found


def print_table(runs: dict[str, list[Figures]]) -> None:
    columns = {"images/s": 0, "cores": 1, "first batch, s": 2, "GPU MiB": 0}
    rates = {case: [run["images/s"] for run in figures] for case, figures in runs.items()}
    reference = "nvjpeg" if "nvjpeg" in runs else list(runs)[-1]
    print(
        f"\n{'case':16}",
        *(f"{column:>15}" for column in [*columns, f"x {reference}"]),
        " images/s of each run",
    )
    for case, figures in runs.items():
        cells = [
            f"{statistics.median(run[column] for run in figures):.{digits}f}" if column in figures[0] else ""
            for column, digits in columns.items()
        ]
        cells.append(f"{statistics.median(rates[case]) / statistics.median(rates[reference]):.2f}")
        print(f"{case:16}", *(f"{cell:>15}" for cell in cells), "", *(f"{rate:.0f}" for rate in rates[case]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("cases", nargs="*", default=["forebay", "nvjpeg", "dali", "torch"])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--recipe", choices=["train", "validation", "heavy"], default="train")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--copies", type=int, default=250, help="of each photo")
    parser.add_argument("--seconds", type=float, default=3, help="of each run, after half as long a warm-up")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if unknown := [case for case in options.cases if case.split(":")[0] not in [*LOADERS, "nvjpeg"]]:
        parser.error(f"unknown case {unknown[0]}")

    if options.child:
        print(json.dumps(measure(options, options.cases[0])), flush=True)
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(0)  # The peers take long to shut down.

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, tempfile.TemporaryDirectory() as programs:
        copy_photos(options.photos, Path(folder), options.copies)
        cases = commands(options, Path(folder), Path(programs))
        runs: dict[str, list[Figures]] = {case: [] for case in cases}
        for _, (case, command) in itertools.product(range(options.runs), cases.items()):
            printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            runs[case].append(json.loads(printed.splitlines()[-1]))
    if runs:
        print_table(runs)


if __name__ == "__main__":
    main()
