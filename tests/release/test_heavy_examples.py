"""The examples whose dependencies are too heavy for CI."""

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
