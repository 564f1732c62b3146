"""groups= and batch_sampler=."""

import json

import numpy as np
import pytest
import torch
from support import indices, numbering

import forebay as fb

GROUPS = np.random.default_rng(0).choice([-5, 0, 7, 10**12], 103, p=[0.6, 0.3, 0.08, 0.02])
DATASET = fb.arrays(group=GROUPS)


def ranks_of(world_size, state=None, **options):
    options = {"shuffle": True, "groups": GROUPS, "world_size": world_size, **options}
    loaders = [numbering(DATASET, "group", rank=rank, **options) for rank in range(world_size)]
    for loader in loaders if state else []:
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


@pytest.mark.parametrize("last_batch", ["partial", "pad", "drop"])
@pytest.mark.parametrize("world_size", [1, 3])
def test_each_batch_holds_one_group(last_batch, world_size):
    loaders, epochs = ranks_of(world_size, batch_size=4, last_batch=last_batch), []
    for _ in range(2):
        by_rank = [list(loader) for loader in loaders]
        assert {len(batches) for batches in by_rank} == {len(loaders[0])}
        batches = [batch for batches in by_rank for batch in batches]
        assert all(len(set(group)) == 1 for *_, group in batches)
        assert last_batch == "partial" or all(len(index) == 4 for index, *_ in batches)
        epochs.append([number for index, valid, _ in batches for number in index[valid]])
        full = sum(count // 4 for count in np.unique(GROUPS, return_counts=True)[1])
        assert (
            len(set(epochs[-1]))
            == len(epochs[-1])
            == (full // world_size * world_size * 4 if last_batch == "drop" else 103)
        )
    assert epochs[0] != epochs[1]


def test_without_shuffling_a_group_keeps_its_order():
    assert indices(numbering(fb.arrays(x=range(7)), groups=[0, 1, 1, 0, 0, 1, 2], batch_size=2)) == [
        [1, 2],
        [0, 3],
        [4],
        [5],
        [6],
    ]


def test_resuming_on_other_ranks_gives_the_same_batches():
    [alone] = ranks_of(1, batch_size=4)
    epoch, following = indices(alone), indices(alone)
    for steps in range(1, len(epoch) // 2):
        before = ranks_of(2, batch_size=4)
        indices(before[1], steps)
        after = ranks_of(3, before[1].state_dict(), batch_size=4)
        rest = [batch for step in zip(*map(indices, after), strict=True) for batch in step if batch]
        assert rest == epoch[2 * steps :]
    assert indices(after[0], 1) == following[:1]


def test_resuming_with_other_batch_sizes_gives_each_sample_once():
    seen, state = [], None
    for batch_size, steps in [(4, 5), (7, 2), (7, 1), (30, 2), (3, None)]:
        [loader] = ranks_of(1, state, batch_size=batch_size)
        batches = indices(loader, steps)
        assert all(len(set(GROUPS[batch])) == 1 for batch in batches)
        seen, state = seen + [index for batch in batches for index in batch], loader.state_dict()
    assert sorted(seen) == list(range(103)) and state["epoch"] == 1


def test_a_state_within_an_epoch_needs_the_same_groups():
    [loader] = ranks_of(1, batch_size=4)
    indices(loader, 1)
    for groups in GROUPS[::-1], None:
        with pytest.raises(fb.ArgumentError, match="groups differ"):
            ranks_of(1, loader.state_dict(), batch_size=4, groups=groups)
    with pytest.raises(fb.ArgumentError, match="do not end at its position"):
        ranks_of(1, loader.state_dict() | {"position": 9}, batch_size=4)
    # An earlier epoch runs into the loaded one, which then starts from its beginning.
    [other] = ranks_of(1, loader.state_dict() | {"epoch": 1}, batch_size=4)
    other.set_epoch(0)
    assert [sum(map(len, indices(other))) for _ in range(2)] == [103, 103]


@pytest.mark.parametrize("choice", ["groups", "batch_sampler"])
def test_a_stand_in_is_of_the_same_group(choice):
    dataset = fb.table(
        {"group": [row % 4 for row in range(40)], "x": [None if row < 4 else row for row in range(40)]}
    )
    options = {"groups": dataset.column("group"), "batch_size": 5}
    options = (
        options if choice == "groups" else {"batch_sampler": [range(first, 40, 4) for first in range(4)]}
    )
    loader = numbering(dataset, "group", "x", on_error="replace", max_error_rate=0.1, **options)
    assert all(len(set(group)) == 1 for _, _, group, _ in loader)
    assert sorted(error.index for error in loader.errors) == [0, 1, 2, 3]


def test_a_batch_sampler_names_the_batches():
    batches = [[5, 5, 0], np.int32([102]), torch.tensor([-1, 3]), range(2)]
    loader = numbering(DATASET, batch_sampler=batches)
    assert indices(loader) == indices(loader) == [[5, 5, 0], [102], [102, 3], [0, 1]]
    assert (len(loader), loader.batch_size, loader.batch_sampler) == (4, None, batches)

    sampler = torch.utils.data.DistributedSampler(range(103), num_replicas=2, rank=1)
    batches = torch.utils.data.BatchSampler(sampler, 8, drop_last=False)
    loader = numbering(DATASET, batch_sampler=batches)
    loader.set_epoch(3)
    assert sampler.epoch == 3 and indices(loader) == list(batches)

    once = numbering(DATASET, batch_sampler=iter([[1], [2], [3]]))
    assert indices(once, 1) + indices(once) == [[1], [2], [3]]
    with pytest.raises(fb.StateError, match="used up"):
        indices(once)


def test_each_place_in_a_batch_sampler_draws_its_own_values():
    loader = fb.Loader(
        DATASET,
        lambda _: fb.random.uniform(0, 1),
        batch_sampler=[[0, 0], [0]],
        device="cpu",
        framework="numpy",
    )
    assert len({value for _ in range(2) for batch in loader for value in batch}) == 6


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"batch_size": 2, "groups": [1]}, "1 groups for 103 samples"),
        ({"batch_size": 2, "groups": GROUPS / 2}, "groups must be a sequence of integers"),
        ({"batch_size": 2, "groups": GROUPS, "weights": np.ones(103)}, "groups cannot go with weights"),
        ({"batch_size": 100, "groups": GROUPS, "last_batch": "drop"}, "leaves none"),
        ({}, "either batch_size or batch_sampler"),
        ({"batch_sampler": [[0]], "shuffle": True}, "shuffle cannot go with it"),
        ({"batch_sampler": [[103]]}, "no sample 103 among 103"),
        ({"batch_sampler": [[]]}, "at least one sample"),
        ({"batch_sampler": [0, 1]}, "each batch of batch_sampler must be a sequence"),
    ],
)
def test_mistakes(options, why):
    with pytest.raises(fb.ArgumentError, match=why):
        indices(numbering(DATASET, **options))
