"""Clips a second, from video files to normalized 224 x 224 tensors, beside PyAV and PyNvVideoCodec.

    python benchmarks/clips.py PHOTOS [SET:LOADER[:CORES] ...] [--folder DIR] [--seconds 3] [--device cuda]

The videos pan over the photos, with some noise. Each set has 256 files of 300 frames:

    action   H.264 at 456 x 256 with x264's defaults. A clip is 16 frames, 4 apart, from a random start.
    sizes    The same, in 50 sizes of about that area.
    robot    AV1 at 640 x 480 with a key frame every 2, as LeRobot records. A clip is one random frame.
    brief    As `sizes`, with a key frame every 4 and clips of 2 frames, so that `brief:soak` ends soon.

Forebay takes a random resized crop, flips, normalizes and delivers on the device. The peers do less:
PyAV, in a process for each core, stops at RGB of 224 x 224 on the host, and PyNvVideoCodec at full-size RGB
on the GPU.
"""

import argparse
import importlib.util
import math
import multiprocessing
import os
import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from measure import Figures, busy_seconds, in_new_process
from PIL import Image

import forebay as fb

FILES, FRAMES, RATE = 256, 300, 30
DEFAULT_CASES = [
    *("action:forebay", "action:pyav", "action:nvc", "action:forebay:2"),
    *("sizes:forebay", "robot:forebay", "robot:pyav"),
]


@dataclass(frozen=True)
class VideoSet:
    encoder: str
    options: dict[str, str]
    sizes: list[tuple[int, int]]
    """The width and height of each distinct video."""
    frames: int
    stride: int
    batch_size: int

    def draw(self) -> list[int]:
        start = random.randrange(FRAMES - (self.frames - 1) * self.stride)
        return [start + step * self.stride for step in range(self.frames)]


SIZES = [(width, round(456 * 256 / width / 2) * 2) for width in range(256, 556, 6)]
SETS = {
    "action": VideoSet("libx264", {}, [(456, 256)] * 16, 16, 4, 32),
    "sizes": VideoSet("libx264", {}, SIZES, 16, 4, 32),
    "brief": VideoSet("libx264", {"g": "4"}, SIZES, 2, 1, 64),
    "robot": VideoSet("libsvtav1", {"g": "2", "crf": "30", "preset": "10"}, [(640, 480)] * 16, 1, 1, 256),
}


def write_video(kind: VideoSet, photo: Path, size: tuple[int, int], path: Path) -> None:
    os.environ["SVT_LOG"] = "0"
    width, height = size
    scene = np.asarray(Image.open(photo).convert("RGB").resize((2 * width, 2 * height)), np.int16)
    grain = np.random.default_rng(0).integers(-4, 5, (8, height, width, 1), np.int16)
    with av.open(str(path), "w") as output:
        stream = output.add_stream(kind.encoder, RATE, options=kind.options)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        for at in range(FRAMES):
            top, left = int(height * (1 + math.cos(at / 31)) / 2), int(width * (1 + math.sin(at / 47)) / 2)
            view = scene[top : top + height, left : left + width] + grain[at % len(grain)]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(view.clip(0, 255).astype(np.uint8))))
        output.mux(stream.encode())


def make_set(kind: VideoSet, photos: list[Path], root: Path) -> None:
    if root.exists():
        return
    (root / "all").mkdir(parents=True)
    paths = [root / "all" / f"{at:03}.mp4" for at in range(FILES)]
    distinct = len(kind.sizes)
    with multiprocessing.get_context("fork").Pool() as pool:
        work = [(kind, photos[at % len(photos)], size, paths[at]) for at, size in enumerate(kind.sizes)]
        pool.starmap(write_video, work)
    for at in range(distinct, FILES):
        shutil.copy(paths[at % distinct], paths[at])


def rate(step: Callable[[], int], seconds: float) -> float:
    """Clips a second, after half as long to warm up."""
    for duration in seconds / 2, seconds:
        start, clips = time.perf_counter(), step()
        while time.perf_counter() - start < duration:
            clips += step()
    return clips / (time.perf_counter() - start)


def training_loader(kind: VideoSet, dataset: fb.Dataset, device: str) -> fb.Loader:
    def transform(sample: fb.Sample) -> fb.Value:
        clip = fb.decode_video(sample["video"], kind.frames, stride=kind.stride)
        clip = fb.random_horizontal_flip(fb.random_resized_crop(clip, 224))
        return fb.normalize(clip, (0.45,), (0.225,))

    return fb.Loader(dataset, transform, batch_size=kind.batch_size, shuffle=True, device=device)


def with_forebay(kind: VideoSet, root: Path, arguments: argparse.Namespace) -> Figures:
    on_gpu = arguments.device == "cuda"
    free = torch.cuda.mem_get_info()[0] if on_gpu else 0
    start = time.perf_counter()
    loader = training_loader(kind, fb.concat([fb.video_folder(root)] * 4096), arguments.device)
    batches = iter(loader)
    assert next(batches).shape == (kind.batch_size, kind.frames, 3, 224, 224)
    figures = {"first batch, s": time.perf_counter() - start}
    figures["clips/s"] = rate(lambda: len(next(batches)), arguments.seconds)
    decoded = loader.stats()["decoded"]
    figures["on the engines, %"] = 100 * decoded["gpu"] / sum(decoded.values())
    return figures | ({"GPU MiB": (free - torch.cuda.mem_get_info()[0]) / 2**20} if on_gpu else {})


def _pyav_process(kind: VideoSet, paths: list[str], seconds: float) -> float:
    def step() -> int:
        wanted, clip = kind.draw(), []
        with av.open(random.choice(paths)) as file:
            stream = file.streams.video[0]
            stream.thread_count, ticks = 1, int(Fraction(1, RATE) / stream.time_base)
            file.seek(wanted[0] * ticks, stream=stream)
            for picture in file.decode(stream):
                if picture.pts // ticks in wanted:
                    clip.append(picture.to_ndarray(width=224, height=224, format="rgb24"))
                if picture.pts // ticks >= wanted[-1]:
                    break
        assert len(clip) == kind.frames
        return 1

    random.seed()
    return rate(step, seconds)


def _paths(root: Path) -> list[str]:
    return sorted(map(str, root.glob("*/*.mp4")))


def with_pyav(kind: VideoSet, root: Path, arguments: argparse.Namespace) -> Figures:
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        return {
            "clips/s": sum(pool.starmap(_pyav_process, [(kind, _paths(root), arguments.seconds)] * cores))
        }


def with_nvc(kind: VideoSet, root: Path, arguments: argparse.Namespace) -> Figures:
    import PyNvVideoCodec as nvc

    paths, cores = _paths(root), len(os.sched_getaffinity(0))
    rates: list[float] = []
    all_open = threading.Barrier(cores, timeout=60)

    def work() -> None:
        decoder: Any = nvc.SimpleDecoder(paths[0], output_color_type=nvc.OutputColorType.RGB)

        def step() -> int:
            decoder.reconfigure_decoder(random.choice(paths))
            return len(decoder.get_batch_frames_by_index(kind.draw())) // kind.frames

        all_open.wait()
        rates.append(rate(step, arguments.seconds))

    threads = [threading.Thread(target=work) for _ in range(cores)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return {"clips/s": sum(rates)}


def resident_mebibytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def soak(kind: VideoSet, root: Path, arguments: argparse.Namespace) -> Figures:
    """The memory of the process and of the GPU after each fifth of `--clips` clips."""
    batches = iter(training_loader(kind, fb.concat([fb.video_folder(root)] * 4096), arguments.device))
    figures = {}
    for fifth in range(1, 6):
        for _ in range(math.ceil(arguments.clips / 5 / kind.batch_size)):
            next(batches)
        figures[f"MiB {fifth}/5"] = resident_mebibytes()
        if arguments.device == "cuda":
            free, total = torch.cuda.mem_get_info()
            figures[f"GPU {fifth}/5"] = (total - free) / 2**20
    return figures


LOADERS = {"forebay": with_forebay, "pyav": with_pyav, "nvc": with_nvc, "soak": soak}


def measure(case: str, folder: Path, arguments: argparse.Namespace) -> Figures:
    name, loader, *cores = case.split(":")
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores[0])])
    start, busy = time.perf_counter(), busy_seconds()
    figures = LOADERS[loader](SETS[name], folder / name, arguments)
    return figures | {"cores": (busy_seconds() - busy) / (time.perf_counter() - start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES, help=f"loaders: {', '.join(LOADERS)}")
    parser.add_argument("--folder", type=Path, help="keeps the videos here for the next run")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--clips", type=int, default=100_000, help="for the loader soak")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        for name in {case.split(":")[0] for case in arguments.cases}:
            make_set(SETS[name], sorted(arguments.photos.iterdir())[:16], folder / name)
        for case in arguments.cases:
            if ":nvc" in case and not importlib.util.find_spec("PyNvVideoCodec"):
                continue
            figures = in_new_process(measure, case, folder, arguments) or {"failed": 1}
            print(
                f"{case:18}",
                "  ".join(f"{name} {figure:.4g}" for name, figure in figures.items()),
                flush=True,
            )


if __name__ == "__main__":
    main()
