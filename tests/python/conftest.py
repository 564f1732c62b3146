"""Fixtures. A test whose backend is absent is skipped, unless FOREBAY_REQUIRE names that backend."""

import os
from pathlib import Path

import pytest
from support import jpeg

import forebay as fb

# JAX would otherwise take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def cuda():
    if not any(found.id.startswith("cuda") for found in fb.devices()):
        if "cuda" in os.environ.get("FOREBAY_REQUIRE", "").replace(" ", "").split(","):
            pytest.fail("FOREBAY_REQUIRE names cuda, but there is no NVIDIA GPU")
        pytest.skip("no cuda")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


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
