"""Which NVIDIA library is loaded, and which GPUs are left alone."""

import mock_cuda
import pytest
from support import script

AUTO = """
import warnings
import forebay as fb
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    device = fb.Pipeline(lambda s: s["image"]).device
print([each.description for each in fb.devices() if each.id == device], [str(w.message) for w in caught])
"""


def test_the_driver_comes_before_the_toolkits_stub(tmp_path, monkeypatch):
    mock_cuda.install(tmp_path, monkeypatch)
    code = "import forebay as fb; print(repr(fb.devices()[0]), 'stubs' in open('/proc/self/maps').read())"
    described = "Mock GPU, 1024 MiB, compute capability 8.6"
    assert script(code) == f"Device(id='cuda:0', description='{described}') False"


def test_an_old_driver_is_a_warning_unless_its_gpus_are_hidden(tmp_path, monkeypatch):
    mock_cuda.install(tmp_path, monkeypatch, version=11040)
    assert "supports CUDA 11.4" in script(AUTO)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert script(AUTO).endswith(" []")


@pytest.mark.parametrize("value", ["", "-1", "99", "none"])
def test_auto_leaves_hidden_gpus_alone(cuda, monkeypatch, value):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    printed = script(AUTO)
    assert "NVIDIA" not in printed and printed.endswith(" []")


def test_the_gpu_is_the_local_ranks_and_is_not_opened_before_its_use(tmp_path, monkeypatch):
    mock_cuda.install(tmp_path, monkeypatch, gpus=4)
    code = """
        import os
        import forebay as fb

        for name, rank in ("OMPI_COMM_WORLD_LOCAL_RANK", "3"), ("SLURM_LOCALID", "2"), ("LOCAL_RANK", "5"):
            os.environ[name] = rank
            print(*(fb.Pipeline(lambda s: s["image"], device=d).device for d in ("auto", "cuda", "cuda:0")))
    """
    for name in "LOCAL_RANK", "SLURM_LOCALID":
        monkeypatch.delenv(name, raising=False)
    assert script(code).splitlines() == [f"cuda:{at} cuda:{at} cuda:0" for at in (3, 2, 1)]
