"""Fixtures. A test whose backend is absent is skipped, unless FOREBAY_REQUIRE names that backend."""

import os
import uuid
from pathlib import Path

import pytest
from support import absent, photo_folder

import forebay as fb

# JAX would otherwise take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def present(backend):
    if not any(found.id.startswith(backend) for found in fb.devices()):
        absent(backend)
    return backend


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Keeps shards' indexes out of the user's own cache."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{uuid.uuid4()}"
    monkeypatch.setenv("FOREBAY_CACHE", str(folder))
    return folder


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
    return photo_folder(tmp_path)
