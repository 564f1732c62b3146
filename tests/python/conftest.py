"""Fixtures. A test whose backend is absent is skipped, unless FOREBAY_REQUIRE names that backend."""

import os
from pathlib import Path

import pytest
from support import jpeg

import forebay as fb

# JAX would otherwise take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def present(backend):
    if not any(found.id.startswith(backend) for found in fb.devices()):
        if backend in os.environ.get("FOREBAY_REQUIRE", "").replace(" ", "").split(","):
            pytest.fail(f"FOREBAY_REQUIRE names {backend}, but there is no such device")
        pytest.skip(f"no {backend}")
    return backend


@pytest.fixture(params=["cuda"])
def cuda(request):
    return present(request.param)


@pytest.fixture(params=["cuda", "wgpu"])
def gpu(request):
    return present(request.param)


@pytest.fixture(params=["cpu", "cuda", "wgpu"])
def device(request):
    return present(request.param)


@pytest.fixture
def place(device):
    """Where the device's tensors arrive."""
    return "cuda" if device == "cuda" else "cpu"


@pytest.fixture(scope="session")
def corpus():
    if "FOREBAY_CORPUS" not in os.environ:
        pytest.skip("FOREBAY_CORPUS is not set")
    return Path(os.environ["FOREBAY_CORPUS"])


@pytest.fixture
def folder(tmp_path):
    """42 photos of differing sizes in three classes."""
    for index in range(42):
        path = tmp_path / "train" / f"class{index // 14}" / f"{index:02}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg(40 + index, 90 - index, seed=index))
    return tmp_path / "train"
