"""Ranks, saved state, and what earlier versions stored."""

import json
import logging
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support import columns, needs_unix, script, training

import forebay as fb

HERE = Path(__file__).parent


def numbers(count):
    return fb.arrays(x=np.arange(count))


@pytest.mark.parametrize(
    ("count", "last_batch", "sizes"),
    [
        (26, "partial", [[6, 1]] * 4),
        (26, "pad", [[6, 6]] * 4),
        (26, "drop", [[6]] * 4),
        (29, "partial", [[6, 2], [6, 1], [6, 1], [6, 1]]),
        (3, "partial", [[1]] * 4),
    ],
)
def test_four_ranks_take_equal_steps(count, last_batch, sizes):
    options = {"batch_size": 6, "shuffle": True, "last_batch": last_batch, "framework": "numpy"}
    loaders = [fb.Loader(numbers(count), rank=rank, world_size=4, **options) for rank in range(4)]
    ranks = [list(loader) for loader in loaders]
    assert [[len(batch["x"]) for batch in batches] for batches in ranks] == sizes
    assert {len(loader) for loader in loaders} == {len(sizes[0])}
    seen = [x for batches in ranks for batch in batches for x in batch["x"][batch["valid"]]]
    assert len(seen) == len(set(seen)) == (24 if last_batch == "drop" else count)


def test_the_rank_comes_from_the_environment(monkeypatch, caplog):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with caplog.at_level(logging.INFO, "forebay"):
        assert columns(numbers(8), batch_size=2)["x"] == [2, 3, 6, 7]
    assert "rank 1 of 2" in caplog.text
    assert columns(numbers(4), world_size=1)["x"] == [0, 1, 2, 3]
    assert columns(fb.from_python({"x": x} for x in range(3)))["x"] == [0, 1, 2]
    monkeypatch.delenv("RANK")
    for options, cause in ({}, "which this is"), ({"rank": 2}, "from 0 to 1"):
        with pytest.raises(fb.ArgumentError, match=cause):
            next(iter(fb.Loader(numbers(8), batch_size=2, **options)))
    with pytest.raises(fb.ArgumentError, match="from 0 to 1"):
        fb.Loader(numbers(8), batch_size=2, rank=2, world_size=2)


def test_the_ranks_are_those_that_hold_at_an_epochs_first_batch(monkeypatch):
    # Lightning sets WORLD_SIZE alone, and makes the process group later.
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = fb.Loader(numbers(8), lambda s: s["x"], batch_size=2, framework="numpy")
    batches = iter(loader)
    assert len(loader) == 2
    monkeypatch.setenv("RANK", "1")
    assert next(batches).tolist() == [2, 3]
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert (len(loader), loader.rank, [x.tolist() for x in batches]) == (1, 1, [[6, 7]])
    assert [x.tolist() for x in loader] == [[2, 3]]


GROUPS = {
    "torch": """
        import torch.distributed as group
        group.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
    """,
    "jax": """
        import jax
        address = f"127.0.0.1:{port}"
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_cpu_collectives_implementation", None)
        jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    """,
}


@pytest.mark.parametrize("group", GROUPS)
@needs_unix
def test_a_loader_that_is_made_before_the_group_shards(group, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    before = """
        import sys
        import forebay as fb
        rank, port = map(int, sys.argv[1:])
        options = {"batch_size": 2, "device": "cpu", "framework": "numpy"}
        loader = fb.Loader(fb.arrays(x=range(8)), lambda s: s["x"], **options)
        next(iter(loader))
    """
    after = """
        print([x.tolist() for x in loader])
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ThreadPoolExecutor() as pool:
        printed = pool.map(lambda rank: script(before + GROUPS[group] + after, rank, port), range(2))
    assert [text.splitlines()[-1] for text in printed] == ["[[0, 1], [4, 5]]", "[[2, 3], [6, 7]]"]


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_STEP_ID": "0"},
        {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"},
        {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "0"},
        {"PMI_SIZE": "2", "PMI_RANK": "1"},
    ],
    ids=lambda variables: next(iter(variables)),
)
def test_several_tasks_without_a_group_are_asked_for_their_ranks(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    loader = fb.Loader(numbers(4), batch_size=2)
    with pytest.raises(fb.ArgumentError, match=r"one of 2 tasks.*rank= and world_size="):
        next(iter(loader))
    assert columns(numbers(4), batch_size=2, rank=1, world_size=2)["x"] == [2, 3]
    assert columns(numbers(4), world_size=1)["x"] == [0, 1, 2, 3]
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(list(loader)) == 1


@pytest.mark.parametrize(
    "step", [{}, {"SLURM_STEP_ID": "4294967290"}, {"SLURM_STEP_NUM_TASKS": "1"}], ids=str
)
def test_one_process_in_an_allocation_of_several_tasks_is_alone(monkeypatch, step):
    for name, value in {"SLURM_NTASKS": "8", "SLURM_PROCID": "0", **step}.items():
        monkeypatch.setenv(name, value)
    assert columns(numbers(4))["x"] == [0, 1, 2, 3]


def test_each_rank_of_an_iterable_source_has_its_own_random_values(monkeypatch):
    def draws(rank, **options):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "3")
        source = fb.from_python({"x": x} for x in range(6))
        transform = lambda sample: (sample["index"], fb.random.uniform())  # noqa: E731
        [(index, values)] = fb.Loader(source, transform, batch_size=6, framework="numpy", **options)
        assert index.tolist() == list(range(6))
        return values.tolist()

    assert len({*draws(0), *draws(1), *draws(2)}) == 18
    assert draws(1) == draws(1) and draws(0) == draws(2, world_size=1)


@pytest.mark.parametrize("stop", [0, 1, 2, 3, 4])
def test_a_new_loader_goes_on_with_the_same_pixels(folder, device, stop):
    def make(seed):
        return fb.Loader(
            fb.image_folder(folder),
            training,
            batch_size=16,
            shuffle=True,
            seed=seed,
            device=device,
            framework="numpy",
        )

    def images(loader):
        return (batch["image"] for _ in range(3) for batch in loader)

    first = make(2**64 - 1)
    batches = images(first)
    for _ in range(stop):
        next(batches)
    second = make(0)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert all(np.array_equal(a, b) for a, b in zip(batches, images(second), strict=False))
    assert first.state_dict()["epoch"] == 3


def test_states_that_do_not_fit_are_refused():
    state = fb.Loader(numbers(8), batch_size=2).state_dict()
    loader = fb.Loader(numbers(9), batch_size=2)
    for given, cause in (
        (state, "8 samples"),
        (state | {"version": 7}, "version 7"),
        ({}, "not a loader's state"),
        (3, "state_dict"),
    ):
        with pytest.raises(fb.ArgumentError, match=cause):
            loader.load_state_dict(given)
    loader.load_state_dict(loader.state_dict() | {"samples": torch.tensor(9), "position": np.int64(8)})
    assert len(list(loader)) == 1


@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 2)])
@needs_unix
def test_a_killed_job_resumes_on_other_ranks(folder, tmp_path, before, after):
    def torchrun(ranks, last_step):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={port}"]
        command = [sys.executable, "-m", "torch.distributed.run", *options, HERE / "distributed_job.py"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
        done = subprocess.run(
            [*command, folder, tmp_path, str(last_step)], env=environment, capture_output=True, text=True
        )
        assert (done.returncode == 0) == (last_step < 0), done.stderr
        return json.loads((tmp_path / "checkpoint.json").read_text())

    assert len(torchrun(before, 2)["seen"]) == 2 * 4 * before
    finished = torchrun(after, -1)
    alone = fb.Loader(
        fb.image_folder(folder),
        lambda s: (s["index"], training(s, 8)["image"]),
        batch_size=42,
        shuffle=True,
        framework="numpy",
    )
    index, images = next(iter(alone))
    assert finished["seen"] == [
        list(pair) for pair in zip(index.tolist(), images.reshape(42, -1).tolist(), strict=True)
    ]
    assert sorted(index) == list(range(42)) and finished["loader"] == alone.state_dict()


def test_what_version_1_stored_still_opens():
    """These files are never regenerated: every later version has to give these results for them."""
    expected = json.loads((HERE / "stored/expected-1.json").read_text())
    loader = fb.Loader(
        numbers(1000), lambda s: (s["x"], fb.random.uniform()), batch_size=4, shuffle=True, framework="numpy"
    )
    loader.load_state_dict(json.loads((HERE / "stored/state-1.json").read_text()))
    assert [values.tolist() for values in next(iter(loader))] == expected["state"]

    pipeline = fb.Pipeline.deserialize((HERE / "stored/pipeline-1.json").read_text(), framework="numpy")
    batch = pipeline.run(
        {"image": [b"P6 16 12 255\n" + bytes(at * step % 256 for at in range(576)) for step in (3, 7, 11)]}
    )
    assert [batch["image"].tolist(), [values.tolist() for values in batch["more"]]] == expected["pipeline"]
