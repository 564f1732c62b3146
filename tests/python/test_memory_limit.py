"""A batch that fits into `memory_limit` is never passed over."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import forebay as fb

ROWS, NARROW = 24, 2**18


def loader(gpu, limit):
    """Three narrow values are alive at most, or a wide one and a narrow one."""

    def transform(sample):
        narrow = sample["x"].gpu().astype("int32")
        return narrow + (narrow + 1)

    wide = np.arange(ROWS, dtype=np.int64)[:, None].repeat(NARROW // 4, 1)
    options = {"batch_size": 1, "device": gpu, "framework": "torch", "memory_limit": limit}
    return fb.Loader(fb.arrays(x=wide), transform, **options)


def test_an_idle_block_that_is_too_large_does_not_count_against_a_batch(gpu):
    batches = iter(loader(gpu, NARROW * 7 // 2))
    assert [int(next(batches)[0, 0]) for _ in range(ROWS)] == list(range(1, 2 * ROWS, 2))


def test_what_other_threads_hold_does_not_count_against_a_batch(gpu):
    def drain(batches):
        found = []
        while True:
            try:
                found.append(int(next(batches)[0, 0]))
            except fb.OutOfMemoryError as error:
                assert "Drop some" in str(error)
            except StopIteration:
                return found

    shared = loader(gpu, NARROW * 7 // 2)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(drain, [iter(shared) for _ in range(4)]))
    assert found == [list(range(1, 2 * ROWS, 2))] * 4
