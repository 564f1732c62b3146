"""Fresh environments outside the checkout, and the job that every installation has to run."""

import os
import subprocess
import venv
from pathlib import Path

from support import photo_folder

ROOT = Path(__file__).parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")

JOB = """
import forebay as fb

def train(sample):
    x = fb.random_horizontal_flip(fb.random_resized_crop(fb.decode_image(sample["image"]), 224))
    return fb.normalize(x, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)), sample["label"]

loader = fb.Loader(fb.image_folder("train"), train, batch_size=16, shuffle=True, framework="numpy")
batches = list(loader)
print([images.shape for images, _ in batches][-1], sum(labels.sum() for _, labels in batches))
"""


def output(command, folder, **variables):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYO3"))
    }
    return subprocess.check_output(command, cwd=folder, env=environment | variables, text=True)


def check_command(program, folder):
    if not (folder / "train").exists():
        photo_folder(folder)
    assert "\ncpu " in "\n" + output([program, "devices"], folder)
    assert "42, of which 0 unusable" in output([program, "check", "train"], folder)
    assert subprocess.run([program, "check", "absent"], cwd=folder).returncode == 1


def install_and_check(requirement, folder, **variables):
    """Gives the new environment's interpreter."""
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    output([programs / "python", "-m", "pip", "install", "--quiet", requirement], folder, **variables)
    check_command(programs / "forebay", folder)
    assert output([programs / "python", "-c", JOB], folder) == "(10, 3, 224, 224) 42\n"
    installed = output([programs / "python", "-m", "pip", "list", "--format=freeze"], folder).split()
    assert {line.split("==")[0] for line in installed} - {"pip", "setuptools"} == {"forebay", "numpy"}
    return programs / "python"
