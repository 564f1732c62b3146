"""Which NVIDIA library is loaded, and which GPUs are left alone."""

import shutil
import subprocess
import sys

import pytest
from support import absent, script

# One GPU, unless CUDA_VISIBLE_DEVICES hides it.
DRIVER = """
#include <stdlib.h>
#include <string.h>
int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuInit(unsigned flags) { return getenv("CUDA_VISIBLE_DEVICES") ? 100 : 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int len, int device) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 8 : 6; return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 1 << 30; return 0; }
int cuGetErrorName(int error, const char **text) { *text = "CUDA_ERROR_NO_DEVICE"; return 0; }
int cuGetErrorString(int error, const char **text) { *text = "no device"; return 0; }
"""
# As the toolkit's, it answers every call with CUDA_ERROR_STUB_LIBRARY.
STUB = "".join(
    f"int {name}() {{ return 34; }}"
    for name in ["cuDriverGetVersion", "cuInit", "cuGetErrorName", "cuGetErrorString"]
)

AUTO = """
import warnings
import forebay as fb
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    device = fb.Pipeline(lambda s: s["image"]).device
print([each.description for each in fb.devices() if each.id == device], [str(w.message) for w in caught])
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a mock driver on the library path, behind the stub."""
    if sys.platform != "linux" or not shutil.which("cc"):
        absent("c")

    def compiled(version):
        for path, source in [("stubs/libcuda.so", STUB), ("driver/libcuda.so.1", DRIVER)]:
            (tmp_path / path).parent.mkdir()
            flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-DVERSION={version}"]
            subprocess.run(
                ["cc", *flags, "-xc", "-", "-o", tmp_path / path], input=source.encode(), check=True
            )

    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/stubs:{tmp_path}/driver", prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return compiled


def test_the_driver_comes_before_the_toolkits_stub(install):
    install(12040)
    code = "import forebay as fb; print(repr(fb.devices()[0]), 'stubs' in open('/proc/self/maps').read())"
    described = "Mock GPU, 1024 MiB, compute capability 8.6"
    assert script(code) == f"Device(id='cuda:0', description='{described}') False"


def test_an_old_driver_is_a_warning_unless_its_gpus_are_hidden(install, monkeypatch):
    install(11040)
    assert "supports CUDA 11.4" in script(AUTO)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert script(AUTO).endswith(" []")


@pytest.mark.parametrize("value", ["", "-1", "99", "none"])
def test_auto_leaves_hidden_gpus_alone(cuda, monkeypatch, value):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    printed = script(AUTO)
    assert "NVIDIA" not in printed and printed.endswith(" []")
