"""A file system that is slow to answer."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import script


@pytest.mark.skipif(sys.platform != "linux", reason="preloads a library")
def test_more_files_are_read_at_once(folder, tmp_path, monkeypatch):
    source, library = Path(__file__).with_name("slow_files.c"), tmp_path / "slow_files.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("SLOW_MICROS", "100000")
    code = """
        import ctypes, os, pathlib, sys
        import forebay as fb
        most_waiting = ctypes.c_int.in_dll(ctypes.CDLL(os.environ["LD_PRELOAD"]), "most_waiting")
        dataset, options = fb.image_folder(sys.argv[1]), {"threads": 1, "prefetch": 1, "device": "cpu"}
        first, second = fb.Loader(dataset, batch_sampler=[[0], range(42)], **options)
        print(most_waiting.value)
        os.environ["SLOW_MICROS"] = "0"
        assert second["image"] == [pathlib.Path(path).read_bytes() for path in second["path"]]
    """
    # The loader has 8 readers of its own.
    assert int(script(code, folder)) > 8
