"""Measures Forebay beside its peers, from image files to normalized PyTorch tensors on the GPU.

    python benchmarks/loaders.py PHOTOS [CASE ...]

The photos are copied into a RAM-backed folder. The cases take turns, and the table gives the median
of each one's runs. A case is a loader, and any settings of `Case` in cases.py: `forebay,batch_size=32`.

    forebay   forebay.Loader
    dropin    forebay.torch.DataLoader with torchvision
    command   `forebay bench`, which also times each kernel
    torch     torch.utils.data.DataLoader with torchvision
    dali      NVIDIA DALI, where it is installed
    nvjpeg    the yardstick: the GPU's JPEG engines, decoding only, from memory
    none      no loader, for a training loop to be compared with
"""

import argparse
import importlib.util
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import files
from cases import LOADERS, Case
from measure import Figures, in_new_process, measure

ALL = [
    "forebay",
    "dropin",
    "forebay,cores=2",
    "forebay,batch_size=32",
    "forebay,limit_mib=1024",
    "forebay,recipe=heavy",
    "forebay,files=mosaics",
    "forebay,files=mixed",
    "forebay,recipe=validation",
    "dali,recipe=validation,hardware_percent=80",
    "command,prefetch=1",
    "command,device=wgpu",
    "dali,hardware_percent=80",
    "dali,threads=8",
    "dali",
    "torch",
    "nvjpeg",
    *(f"{loader},files={kind}" for kind in files.RESAVED for loader in ("forebay", "dali")),
    *(
        f"{loader},model={model}"
        for model in ("resnet18", "resnet50")
        for loader in ("forebay", "forebay,old_driver=1", "forebay,files=web", "dali,threads=8", "none")
    ),
]


def can_run(case: Case) -> bool:
    if case.loader == "dali":
        return bool(importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"))
    return case.loader != "nvjpeg" or bool(shutil.which("nvcc"))


def yardstick(photos: Path, program: Path, seconds: float) -> Figures:
    if not program.exists():
        source = Path(__file__).with_name("nvjpeg.cu")
        subprocess.run(["nvcc", "-O2", "-std=c++17", source, "-lnvjpeg", "-o", program], check=True)
    figures: Figures = json.loads(subprocess.check_output([program, photos, str(seconds)]).splitlines()[-1])
    return figures


def forked(cases: list[Case], root: Path, seconds: float) -> list[Figures]:
    return in_new_process(lambda: [measure(case, root / case.files, seconds) for case in cases]) or []


def run(
    options: argparse.Namespace, cases: dict[str, Case], root: Path, programs: Path
) -> dict[str, list[Figures]]:
    pixels = files.make(options.photos, root, options.copies, {case.files for case in cases.values()})
    # A model takes long to start, so all turns at training it share a process, one for each kind of driver.
    groups = [[name] for name, case in cases.items() if not case.model] * options.runs
    trained = {name: (case.model, case.old_driver) for name, case in cases.items() if case.model}
    for group in dict.fromkeys(trained.values()):
        groups.append([name for name in trained if trained[name] == group] * options.runs)
    runs: dict[str, list[Figures]] = {name: [] for name in cases}
    for names in groups:
        if names == ["nvjpeg"]:
            measured = [yardstick(options.photos, programs / "nvjpeg", options.seconds)]
        else:
            measured = forked([cases[name] for name in names], root, options.seconds)
        for name, figures in zip(names, measured, strict=False):
            runs[name].append(
                figures | {"megapixels/s": figures["images/s"] * pixels[cases[name].files] / 1e6}
            )
    return runs


def peer_of(name: str, medians: dict[str, Figures]) -> str:
    """Training without a loader, else DALI's best setting on the same job, else the last case."""
    case, cases = Case.parse(name), {other: Case.parse(other) for other in medians}
    # DALI has no heavy recipe, so its plain one stands in.
    recipe = "train" if case.recipe == "heavy" else case.recipe
    job = ("none" if case.model else "dali", case.model, recipe, case.device == "cpu")
    peers = [
        key
        for key, each in cases.items()
        if (each.loader, each.model, each.recipe, each.device == "cpu") == job
    ]
    # Where the peer has not read the same files, its rate on the photos stands in.
    kind = case.files if any(cases[key].files == case.files for key in peers) else "photos"
    peers = [key for key in peers if cases[key].files == kind]
    last = [key for key, each in cases.items() if each.model == case.model][-1]
    return max(peers, key=lambda peer: medians[peer]["images/s"], default=last)


def print_table(runs: dict[str, list[Figures]]) -> None:
    columns = {"images/s": 0, "megapixels/s": 0, "cores": 1, "first batch, s": 2, "GPU MiB": 0}
    medians = {
        name: {key: statistics.median(each[key] for each in figures) for key in figures[0]}
        for name, figures in runs.items()
    }
    print(
        f"\n{'case':36}",
        *(f"{column:>14}" for column in [*columns, "ratio"]),
        " to, and images/s of each run",
    )
    for name, median in medians.items():
        peer = peer_of(name, medians)
        cells = [
            f"{median[column]:.{digits}f}" if column in median else "" for column, digits in columns.items()
        ]
        cells.append(f"{median['images/s'] / medians[peer]['images/s']:.3f}")
        rates = (f"{each['images/s']:.0f}" for each in runs[name])
        print(f"{name:36}", *(f"{cell:>14}" for cell in cells), "", peer, *rates)
    for name, median in medians.items():
        if kernels := [f"{key[:-4]} {took:.3f}" for key, took in median.items() if key.endswith(", ms")]:
            print(f"{name}, ms a batch:", ", ".join(kernels))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument(
        "cases",
        nargs="*",
        default=ALL,
        help="by default those of docs/performance.md on a GPU, and other formats",
    )
    parser.add_argument("--copies", type=int, default=200, help="of each photo")
    parser.add_argument("--seconds", type=float, default=2, help="of each run, after half as long a warm-up")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", type=Path, help="a file for every run's figures, which chart.py draws")
    options = parser.parse_intermixed_args()
    cases = {}
    for name in options.cases:
        try:
            case = Case.parse(name)
        except (AttributeError, ValueError) as error:
            parser.error(f"cannot read the case {name}: {error}")
        if case.loader not in [*LOADERS, "command", "nvjpeg"]:
            parser.error(f"there is no loader {case.loader}")
        if case.files not in files.KINDS:
            parser.error(f"there are no files {case.files}; the kinds are {', '.join(files.KINDS)}")
        if can_run(case):
            cases[name] = case
        else:
            print(f"skipping {name}: {'nvcc' if case.loader == 'nvjpeg' else 'DALI'} is not installed")

    with tempfile.TemporaryDirectory(dir="/dev/shm") as root, tempfile.TemporaryDirectory() as programs:
        runs = run(options, cases, Path(root), Path(programs))
    if options.json:
        options.json.write_text(json.dumps(runs))
    print_table({name: figures for name, figures in runs.items() if figures})
    if failed := [name for name, figures in runs.items() if len(figures) < options.runs]:
        sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
