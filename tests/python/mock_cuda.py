"""A libcuda that lists GPUs and can run nothing, for tests in a new interpreter."""

import shutil
import subprocess
import sys

from support import absent

# Any CUDA_VISIBLE_DEVICES hides all GPUs. Taking a GPU's context prints a line.
DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuInit(unsigned flags) { return getenv("CUDA_VISIBLE_DEVICES") ? 100 : 0; }
int cuDeviceGetCount(int *count) { *count = GPUS; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int len, int device) { strcpy(name, "Mock GPU"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 8 : 6; return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 1 << 30; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { dprintf(1, "context on %d\n", device); return 0; }
int cuGetErrorName(int error, const char **text) { *text = "CUDA_ERROR_MOCK"; return 0; }
int cuGetErrorString(int error, const char **text) { *text = "the mock cannot"; return 0; }
"""
# As the toolkit's, it answers every call with CUDA_ERROR_STUB_LIBRARY.
STUB = "".join(
    f"int {name}() {{ return 34; }}"
    for name in ["cuDriverGetVersion", "cuInit", "cuGetErrorName", "cuGetErrorString"]
)


def install(folder, monkeypatch, gpus=4, version=12040):
    """Puts the driver on the library path of child processes, behind the toolkit's stub."""
    if sys.platform != "linux" or not shutil.which("cc"):
        absent("c")
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-DVERSION={version}", f"-DGPUS={gpus}"]
    for path, source in [("stubs/libcuda.so", STUB), ("driver/libcuda.so.1", DRIVER)]:
        (folder / path).parent.mkdir()
        subprocess.run(["cc", *flags, "-xc", "-", "-o", folder / path], input=source.encode(), check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{folder}/stubs:{folder}/driver", prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
