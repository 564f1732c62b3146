"""`forebay.torch.install` and `python -m forebay.torch`."""

import json
import os
import subprocess
import sys
import textwrap

import pytest
import torch
from loader_support import Photos, assert_same, only_recorded, recipe, run
from torch.utils import data
from torchvision.datasets import ImageFolder

import forebay as fb
from forebay.torch import __main__ as launcher
from forebay.torch import install

pytestmark = pytest.mark.filterwarnings(
    "error::forebay.torch.SlowPathWarning", "ignore:.*fork", "ignore:.*pin_memory"
)


@pytest.mark.parametrize("workers", [0, 1])
def test_images_arrive_on_the_device_and_nothing_else_changes(folder, device, place, workers):
    loader = data.DataLoader(ImageFolder(folder, recipe()), 8, True, num_workers=workers, pin_memory=True)
    with install(device) as installation:
        steps = run(loader)
    assert_same(steps, run(loader))
    assert installation.stats()["samples"] == only_recorded(84)
    images, labels = steps[0][0]
    assert (images.device.type, labels.is_cpu, labels.is_pinned()) == (place, True, torch.cuda.is_available())


def test_a_loader_without_images_gets_no_warning():
    with install() as installation:
        assert [batch.tolist() for batch in data.DataLoader(range(16), 8)] == [[*range(8)], [*range(8, 16)]]
    assert installation.stats()["samples"]["eager"] == 16


def test_installations_nest_and_their_iterators_outlive_them(folder):
    loader = data.DataLoader(Photos(folder), 21)
    with install("cpu") as outer:
        with install("cpu") as inner:
            batches = iter(loader)
        next(iter(loader))
    assert len(list(batches)) == len(list(loader)) == 2
    assert (inner.stats()["samples"], outer.stats()["samples"]) == (only_recorded(42), only_recorded(21))


def test_an_unknown_device_is_refused():
    with pytest.raises(fb.ArgumentError, match="device"):
        install("gpu")


PROGRAM = """
    import json, os, subprocess, sys

    if sys.argv[1] != "child":
        facts = [__name__, sys.argv, sys.path[0], "torch" in sys.modules, sys.is_customized]
        print(json.dumps(facts), flush=True)
        sys.exit(subprocess.call([sys.executable, __file__, "child", sys.argv[1]]))

    import torch
    from PIL import Image
    from torchvision.transforms.functional import to_tensor

    class One:
        def __getitem__(self, index):
            return to_tensor(Image.open(sys.argv[2]))

    [batch] = torch.utils.data.DataLoader(One(), sampler=[0])
    [installation] = sys.modules["forebay.torch._install"]._installations
    print(json.dumps([torch.equal(batch[0], One()[0]), installation.stats()["samples"]]))
    sys.exit(7)
"""


def test_a_program_runs_unchanged_and_the_processes_that_it_starts_record(folder, tmp_path):
    program, photo = tmp_path / "train.py", str(Photos(folder).paths[0])
    program.write_text(textwrap.dedent(PROGRAM))
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("import sys; sys.is_customized = True")
    paths = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    arguments = [str(program), photo, "--device", "theirs", "-m", "--help"]
    done = subprocess.run(
        [sys.executable, "-u", "-m", "forebay.torch", "--device", "cpu", *arguments],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 7, done.stderr
    parent, child = map(json.loads, done.stdout.splitlines())
    assert parent == ["__main__", arguments, str(tmp_path), False, True]
    assert child == [True, only_recorded(1)]


@pytest.mark.skipif(sys.platform == "win32", reason="there the program is a subprocess")
@pytest.mark.parametrize(
    ("given", "command"),
    [
        ("-m forebay.torch -m train -m 1", "-m train -m 1"),
        ("-X dev -um forebay.torch train.py", "-X dev -u train.py"),
        ("-mforebay.torch --device=cpu train.py --device 2", "train.py --device 2"),
    ],
)
def test_the_command_line_is_passed_on(given, command, monkeypatch):
    commands = []
    monkeypatch.setattr(sys, "orig_argv", ["python", *given.split()])
    monkeypatch.setattr(sys, "argv", ["__main__.py", *given.partition("forebay.torch")[2].split()])
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "execv", lambda _, arguments: commands.append(arguments))
    launcher._main()
    assert commands == [[sys.executable, *command.split()]]
