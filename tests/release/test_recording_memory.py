"""Recording keeps nothing for each sample."""

import multiprocessing
import os
import sys
from pathlib import Path

import pytest
import torch
from loader_support import Photos, only_recorded, recipe
from support import photo_folder

from forebay.torch import DataLoader

SAMPLES = 1_000_000


def resources():
    """The resident bytes and the open files of this process and of each of its workers."""
    processes = [os.getpid(), *sorted(worker.pid for worker in multiprocessing.active_children())]
    pages = [int(Path(f"/proc/{process}/statm").read_text().split()[1]) for process in processes]
    files = [len(os.listdir(f"/proc/{process}/fd")) for process in processes]
    return [count * os.sysconf("SC_PAGE_SIZE") for count in pages], files


@pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")
@pytest.mark.timeout(3600)
def test_memory_stays_flat_over_a_million_samples(tmp_path):
    dataset = Photos(photo_folder(tmp_path), recipe(8))
    sampler = torch.utils.data.RandomSampler(dataset, replacement=True, num_samples=SAMPLES)
    loader = DataLoader(dataset, 250, sampler=sampler, num_workers=len(os.sched_getaffinity(0)))
    (early, early_files), (late, late_files) = [
        resources() for number, _ in enumerate(loader) if number in (len(loader) // 5, len(loader) - 1)
    ]
    assert loader.stats()["samples"] == only_recorded(SAMPLES)
    # One Python object for each sample would take twice as much.
    assert all(after - before < 12 * 2**20 for before, after in zip(early, late, strict=True)), (early, late)
    assert all(after - before < 8 for before, after in zip(early_files, late_files, strict=True))
