"""Recording equals each Pillow that it accepts, and not only the one with which the other tests run."""

import os
import subprocess
import sys

import pytest
from installing import ROOT

# The first release that each Python has wheels for.
OLDEST = {(3, 10): "10.0.0", (3, 11): "10.0.0", (3, 12): "10.0.0", (3, 13): "10.4.0"}


@pytest.mark.parametrize("version", [OLDEST.get(sys.version_info[:2], "11.3.0"), "11.*", "12.0.0", "12.*"])
def test_recording_equals_an_older_pillow(version, tmp_path):
    install = ["pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", f"--target={tmp_path}"]
    subprocess.run([sys.executable, "-m", *install, f"pillow=={version}"], check=True)
    paths = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
    options = {"cwd": ROOT, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}, "text": True}
    found = subprocess.check_output([sys.executable, "-c", "import PIL; print(PIL.__version__)"], **options)
    assert found.startswith(version.rstrip("*"))
    tests = sorted(ROOT.glob("tests/python/test_recording_pillow*.py"))
    subprocess.run([sys.executable, "-m", "pytest", *tests, "-k", "not wgpu"], check=True, **options)
