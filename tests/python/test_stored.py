"""What released versions stored opens, and gives the results that they gave. See stored/write.py."""

import hashlib
import json
import os
import shutil

import pytest
from stored import write
from stored.write import HERE

import forebay as fb

# Results that were stored a level off Pillow's, and are exact now. The changelog lists each.
CORRECTED = {
    "operators-1.pipeline.json": {
        "rotate": "uint8 413154b5241472df",
        "perspective": "uint8 01287f8611be11c7",
        "random_perspective": "uint8 1f77c8d977d7de3d",
    }
}


def load(name):
    return json.loads((HERE / name).read_text("utf-8"))


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*.pipeline.json")))
def test_a_pipeline_gives_its_results(name, device):
    pipeline = fb.Pipeline.deserialize((HERE / name).read_bytes(), device, framework="numpy")
    expected = load(name.replace("pipeline", "results")) | CORRECTED.get(name, {})
    assert write.digests(pipeline.run(write.inputs_for(name))) == expected


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*.state.json")))
def test_a_state_resumes(name):
    stored = load(name)
    loader = write.ordered_loader(name.partition("-")[0])
    loader.load_state_dict(stored["state"])
    assert write.two_epochs(loader) == stored["epochs"]


def test_a_shard_index_is_used(tmp_path, cache):
    shard = shutil.copy(HERE / "shard-1.tar", tmp_path / "shard.tar")
    os.utime(shard, (write.SHARD_TIME, write.SHARD_TIME))
    cache.mkdir()
    index = cache / f"{hashlib.sha256(os.fsencode(shard)).hexdigest()[:32]}.index"
    written = shutil.copy(HERE / "shard-1.index", index).stat()
    assert write.shard_samples(shard, cache) == load("shard-1.results.json")
    # An index that is not understood would be built again.
    assert list(cache.rglob("*.index")) == [index]
    assert (index.stat().st_ino, index.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
