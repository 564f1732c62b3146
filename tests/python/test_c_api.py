"""C programs against the C library, whose folder FOREBAY_C_LIBRARY_DIR names."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import MEAN, STD, absent, jpeg, opened
from torchvision.transforms import functional as F

import forebay as fb

ROOT = Path(__file__).parents[2]
FILES = [jpeg(40, 50), jpeg(61, 33, 1)]


@pytest.fixture
def build(tmp_path, monkeypatch):
    library = os.environ.get("FOREBAY_C_LIBRARY_DIR")
    if not library or sys.platform == "win32":
        absent("c")
    library = Path(library).resolve()
    monkeypatch.chdir(tmp_path)
    # DLPack's own header, which PyTorch ships.
    Path("dlpack").mkdir()
    shutil.copy(Path(torch.__file__).parent / "include/ATen/dlpack.h", "dlpack")
    for at, file in enumerate(FILES):
        Path(f"{at}.jpg").write_bytes(file)

    def compiled(source):
        flags = [
            "-std=c11",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-g",
            "-pthread",
            "-I.",
            f"-I{ROOT}/crates/capi/include",
        ]
        linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lforebay_c"]
        subprocess.run(["cc", *flags, ROOT / source, *linking, "-o", "program"], check=True)
        return "./program"

    return compiled


def image(sample):
    return fb.normalize(fb.center_crop(fb.decode_image(sample["image"]), 24), MEAN, STD)


def run_checks(build, device, *launcher):
    def transform(sample):
        return {"image": image(sample), "doubled": fb.ragged(sample["numbers"] * 2), "name": sample["name"]}

    inputs = {"image": "bytes", "numbers": fb.Spec("int32", 1), "name": "text"}
    Path("pipeline.json").write_text(fb.Pipeline(transform, inputs, device="cpu").serialize())
    subprocess.run([*launcher, build("tests/python/c_api.c"), device], check=True)
    expected = [F.normalize(F.to_tensor(F.center_crop(opened(file), 24)), MEAN, STD) for file in FILES]
    np.testing.assert_array_equal(np.fromfile("image.bin", np.float32), torch.stack(expected).ravel())


def test_use_and_misuse(build, device):
    run_checks(build, device)


def test_valgrind_finds_no_error_or_leak(build):
    if not shutil.which("valgrind"):
        absent("valgrind")
    leaks = [
        "--leak-check=full",
        "--show-leak-kinds=definite,indirect",
        "--errors-for-leak-kinds=definite,indirect",
    ]
    run_checks(build, "cpu", "valgrind", "--quiet", "--error-exitcode=9", *leaks)


def test_the_example(build):
    Path("pipeline.json").write_text(
        fb.Pipeline(lambda s: {"pixel-values": image(s)}, device="cpu").serialize()
    )
    command = [build("examples/c/serve.c"), "pipeline.json", "0.jpg", "1.jpg"]
    assert subprocess.check_output(command, text=True) == "pixel-values: 2 3 24 24\n"


def test_the_header_is_also_cpp(build):
    header = ROOT / "crates/capi/include/forebay.h"
    assert not subprocess.run(["c++", "-Wall", "-Werror", "-fsyntax-only", "-xc++", header]).returncode
