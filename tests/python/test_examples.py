"""The examples, at a small size."""

import json
import math
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
import videos
from PIL import Image
from servers import Files, no_settings  # noqa: F401
from support import coco_folder, example, jpeg, pixels, tar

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


@pytest.fixture
def in_process(monkeypatch, capsys):
    """As `example`, without importing the frameworks again."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[2] / "examples/python" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_clip(tmp_path, in_process):
    for shard in range(2):
        pairs = [[(f"{at}.jpg", jpeg(40, 50, at)), (f"{at}.txt", b"photo %d" % at)] for at in range(9)]
        (tmp_path / f"{shard:05}.tar").write_bytes(tar(member for pair in pairs for member in pair))
        (tmp_path / f"{shard:05}_stats.json").write_text('{"count": 10, "successes": 9}')
    with Files(tmp_path) as server:
        printed = in_process(
            "clip.py", f"{server.url}/{{00000..00001}}.tar", *SMALL, "--width=64", "--layers=1", "--steps=3"
        )
    assert len(losses(printed)) == 3


def test_diffusion(tmp_path, in_process):
    import diffusers

    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    model = diffusers.UNet2DModel(block_out_channels=[8, 8], layers_per_block=1, norm_num_groups=4, **blocks)
    model.save_pretrained(tmp_path / "model")
    for at, size in enumerate([(40, 40), (30, 61), (50, 49), (62, 30), (33, 64)]):
        (tmp_path / f"{at}.jpg").write_bytes(jpeg(*size))
    printed = in_process(
        "diffusion.py", tmp_path, tmp_path / "model", "--size=16", "--batch-size=2", "--epochs=1"
    )
    assert len(losses(printed)) == 3
    assert sorted(re.findall(r"on (.*)", printed)) == ["1 of 22 x 12", "2 of 12 x 22", "2 of 16 x 16"]


def test_segmentation(tmp_path, in_process):
    (tmp_path / "images").mkdir()
    for at in range(8):
        (tmp_path / f"images/00{at}.jpg").write_bytes(jpeg(40 + at, 50))
        Image.fromarray(pixels(40 + at, 50)[..., 0] % 3).save(tmp_path / f"mask {at}.png")
    (tmp_path / "train.csv").write_text("id,mask\n" + "".join(f"00{at},mask {at}.png\n" for at in range(8)))
    assert (
        len(
            losses(in_process("segmentation.py", tmp_path / "train.csv", *SMALL, "--classes=3", "--epochs=2"))
        )
        == 2
    )


def test_video(tmp_path):
    root = videos.folder_of(tmp_path, [videos.made("*h264"), videos.made("vp9")] * 2)
    printed = example("video.py", root, root, "--epochs=1", "--size=32", "--frames=4", "--batch-size=2")
    assert len(losses(printed)) == 1 and "on 4\n" in printed
