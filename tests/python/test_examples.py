"""The examples, at a small size."""

import json
import math
import re

import pytest
import torch
from support import coco_folder, example

SMALL = ["--size=32", "--batch-size=8"]


def losses(printed):
    found = [float(loss) for loss in re.findall(r"loss ([^ ,\n]+)", printed)]
    assert all(map(math.isfinite, found))
    return found


def resnet(folder, *options, **more):
    checkpoint = f"--checkpoint={folder.parent / 'state.pt'}"
    return example(
        "resnet.py", folder, folder, *SMALL, checkpoint, "--rate=0.001", "--workers=0", *options, **more
    )


def test_resnet_resumes_on_two_processes(folder):
    assert "on 42\n" in resnet(folder, "--epochs=1", "--save-every=4")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    printed = resnet(folder, "--epochs=2", launcher=launcher, CUDA_VISIBLE_DEVICES="")
    assert re.findall(r"epoch (\d).* on (\d+)", printed) == [("1", "42")]
    assert torch.load(folder.parent / "state.pt")["loader"]["epoch"] == 2


@pytest.mark.parametrize("loader", ["drop-in", "stock"])
def test_resnet_on_other_loaders(folder, loader):
    printed = resnet(
        folder,
        "--epochs=1",
        "--model=resnet18",
        f"--loader={loader}",
        PYTHONWARNINGS="error:using PyTorch's own DataLoader",
    )
    assert len(losses(printed)) == 1 and "on 42\n" in printed


def test_detection(tmp_path):
    images, document = coco_folder(tmp_path)
    (tmp_path / "all.json").write_text(json.dumps(document))
    options = ["--size=64", "--batch-size=3", "--steps=3", "--proposals=8"]
    assert len(losses(example("detection.py", images, tmp_path / "all.json", *options))) == 3


def test_multi_crop(folder):
    printed = example("multi_crop.py", folder, *SMALL, "--small-views=2")
    assert len(losses(printed)) == printed.count("over 4 views") == 5


def test_jax(folder):
    first, *_, last = losses(example("jax_loop.py", folder, *SMALL, "--epochs=20"))
    assert last < first
