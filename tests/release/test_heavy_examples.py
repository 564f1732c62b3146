"""The examples whose dependencies are too heavy for CI."""

import re
import subprocess
from pathlib import Path

import torch
from support import example, photo_folder


def test_ray_train(tmp_path):
    options = ["--size=32", "--batch-size=8", "--epochs=2", f"--output={tmp_path / 'results'}"]
    # The second variable keeps Ray on loopback, on Linux too.
    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    printed = example("ray_train.py", photo_folder(tmp_path), *options, **environment)
    assert "'samples': 42" in printed.partition("finished:")[2]
    states = [torch.load(path)["loader"] for path in sorted(tmp_path.glob("results/*/checkpoint*/state.pt"))]
    assert [(state["epoch"], state["position"]) for state in states] == [(1, 0), (2, 0)]


def test_lightning_shards_the_drop_in(tmp_path):
    options = ["--size=32", "--batch-size=5", "--epochs=2", "--devices=2"]
    environment = {"PYTHONWARNINGS": "error:samples were made on the CPU"}
    assert "finished after 8 steps" in example(
        "lightning_module.py", photo_folder(tmp_path), *options, **environment
    )


def test_candle(tmp_path):
    root = Path(__file__).parents[2]
    places = [f"--manifest-path={root}/examples/candle/Cargo.toml", f"--target-dir={root}/target/candle"]
    printed = subprocess.check_output(["cargo", "run", *places, "--", photo_folder(tmp_path)], text=True)
    first, *_, last = map(float, re.findall(r"loss (\S+)", printed))
    assert last < first
