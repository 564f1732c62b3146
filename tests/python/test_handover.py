"""A batch is the user's: handed over without a copy, and never overwritten."""

import gc
import itertools
import time

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from support import training

import forebay as fb

MEMORY = {"cpu": "pageable", "cuda": "device", "wgpu": "pinned"}


def make(folder, device, framework, size=32, **options):
    options = {"batch_size": 6, "shuffle": True, **options}
    return fb.Loader(
        fb.image_folder(folder), lambda s: training(s, size), device=device, framework=framework, **options
    )


def images(loader):
    return (batch["image"] for _ in itertools.count() for batch in loader)


def expected(folder, count, size=32):
    return [torch.from_numpy(x) for x in itertools.islice(images(make(folder, "cpu", "numpy", size)), count)]


def test_torch_gets_the_executors_own_buffer(folder, device, place):
    samples = next(images(make(folder, device, None)))
    tensor = torch.from_dlpack(samples)
    assert (samples.shape, samples.dtype, samples.layout) == ((6, 3, 32, 32), "float32", "CHW")
    assert (tensor.data_ptr(), str(tensor.device)) == (samples.data_ptr(), samples.device)
    assert (tensor.device.type, samples.memory) == (place, MEMORY[device])
    assert_array_equal(np.asarray(samples), tensor.cpu(), strict=True)
    assert torch.from_dlpack(samples[-1]).data_ptr() == tensor[5].data_ptr()


def test_a_delivered_tensor_holds_the_loaders_memory_until_it_is_dropped(folder, device):
    loader = make(folder, device, "torch")
    tensor = next(images(loader))
    loader.close()
    assert tensor.nbytes <= loader.stats()["memory"][MEMORY[device]]["in_use"] <= 2 * tensor.nbytes
    assert torch.equal(tensor.cpu(), expected(folder, 1)[0])
    del tensor
    assert [usage["reserved"] for usage in loader.stats()["memory"].values()] == [0, 0, 0]


def test_jax_gets_the_executors_own_buffer(folder, device):
    samples = next(images(make(folder, device, None)))
    assert jax.numpy.from_dlpack(samples).unsafe_buffer_pointer() == samples.data_ptr()
    batch = next(iter(make(folder, device, "jax")))
    assert isinstance(batch["label"], jax.Array)
    assert batch["image"].device.platform == ("gpu" if device == "cuda" else "cpu")
    assert_array_equal(batch["image"], expected(folder, 1)[0])


# Masks of odd sizes, one of them empty, which lie at odd addresses when packed.
MASKS = [np.full((rows, 3), rows, np.uint8) for rows in (1, 5, 0, 3, 7)]


def masks_and_labels(device, framework, transform=lambda x: x):
    dataset = fb.arrays(mask=MASKS, label=range(5))

    def both(sample):
        return [fb.ragged(transform(sample[name].gpu() + 1)) for name in ("mask", "label")]

    return fb.Loader(dataset, both, batch_size=5, device=device, framework=framework)


def check_masks_and_labels(masks, labels):
    np.testing.assert_equal([np.asarray(mask) for mask in masks], [mask + 1 for mask in MASKS])
    assert [int(label) for label in labels] == [1, 2, 3, 4, 5]


def into_jax(sample):
    assert sample.data_ptr() % 64 == 0
    return jax.numpy.from_dlpack(sample)


def test_jax_takes_ragged_outputs(device):
    [batch] = masks_and_labels(device, "jax")
    check_masks_and_labels(*([sample + 0 for sample in samples] for samples in batch))


def test_ragged_samples_are_aligned(device):
    [batch] = masks_and_labels(device, None)
    [moved] = fb.to_device(masks_and_labels("cpu", None), "cpu" if device == "wgpu" else device)
    for lists in batch, moved:
        check_masks_and_labels(*([into_jax(sample) + 0 for sample in samples] for samples in lists))


def test_samples_taken_out_of_a_stacked_output_are_aligned(device):
    rows = np.arange(15, dtype=np.uint8).reshape(5, 3)
    [stacked] = fb.Loader(fb.arrays(x=rows), lambda s: s["x"].gpu() + 1, batch_size=5, device=device)
    [moved] = fb.to_device([stacked], "cpu")
    for samples in stacked, moved:
        assert_array_equal([into_jax(sample) + 0 for sample in samples], rows + 1)
        assert_array_equal([into_jax(samples[at]) + 0 for at in range(5)], rows + 1)
    assert stacked[0].data_ptr() == stacked.data_ptr()


def test_the_arguments_of_a_gpu_function_are_aligned(device):
    def through_jax(x):
        return fb.python(lambda x: np.asarray(into_jax(x) + 0).astype(x.dtype), x, device="gpu")

    [batch] = masks_and_labels(device, "numpy", through_jax)
    check_masks_and_labels(*batch)


def test_numpy_is_on_the_host_and_writable(folder, device):
    array = next(images(make(folder, device, "numpy")))
    assert_array_equal(array, expected(folder, 1)[0])
    assert not array.flags.owndata
    array += 1


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_a_held_epoch_stays_unchanged(folder, device, framework):
    with make(folder, device, framework) as loader:
        batches = images(loader)
        held = list(itertools.islice(batches, 7))
        for _ in itertools.islice(batches, 21):
            pass
    del loader, batches
    gc.collect()
    for tensor, then in zip(held, expected(folder, 7), strict=True):
        assert torch.equal(torch.as_tensor(tensor).cpu(), then)


def test_dlpack_copies_only_when_asked(folder, device, place):
    samples = next(images(make(folder, device, None)))
    copy = torch.from_dlpack(samples.__dlpack__(copy=True, max_version=(1, 0)))
    assert (copy.data_ptr() != samples.data_ptr(), copy.device.type) == (True, place)
    assert "dltensor_versioned" in repr(samples.__dlpack__(max_version=(1, 0)))
    assert "dltensor_versioned" not in repr(samples.__dlpack__(copy=False))
    on_host = torch.from_dlpack(samples.__dlpack__(dl_device=(1, 0)))
    assert torch.equal(on_host, copy.cpu()) and torch.equal(on_host, expected(folder, 1)[0])

    refused = [{"stream": 0}, {"dl_device": (2, 99)}]
    refused.append({"stream": 1} if place == "cpu" else {"dl_device": (1, 0), "copy": False})
    for options in refused:
        with pytest.raises(BufferError):
            samples.__dlpack__(**options)
    for stream in [None, -1] + ([1, 2] if device == "cuda" else []):
        assert torch.from_dlpack(samples.__dlpack__(stream=stream)).data_ptr() == samples.data_ptr()


def test_slow_work_on_a_side_stream_sees_a_dropped_batch(folder, cuda):
    side, copies = torch.cuda.Stream(), []
    for tensor in itertools.islice(images(make(folder, cuda, "torch", 128)), 30):
        with torch.cuda.stream(side):
            torch.cuda._sleep(40_000_000)
            copies.append(tensor.clone())
        del tensor
    side.synchronize()
    for copy, then in zip(copies, expected(folder, 30, 128), strict=True):
        assert torch.equal(copy.cpu(), then)


def test_a_slow_upload_sees_a_dropped_pinned_batch(folder, cuda):
    side, copies = torch.cuda.Stream(), []
    for array in itertools.islice(images(make(folder, cuda, "numpy", 128)), 20):
        with torch.cuda.stream(side):
            torch.cuda._sleep(40_000_000)
            copies.append(torch.from_numpy(array).cuda(non_blocking=True))
    side.synchronize()
    for copy, then in zip(copies, expected(folder, 20, 128), strict=True):
        assert torch.equal(copy.cpu(), then)


def test_a_consumer_that_never_synchronises_does_not_grow_the_pool(folder, cuda):
    loader = make(folder, cuda, "torch", 512, prefetch=2)
    for _ in itertools.islice(images(loader), 80):
        torch.cuda._sleep(20_000_000)
    assert loader.stats()["memory"]["device"]["reserved"] < 20 * (6 * 3 * 512 * 512 * 4)


def test_a_batch_can_be_dropped_during_graph_capture(folder, cuda):
    batches = images(make(folder, cuda, "torch", 1024, prefetch=12))
    static, stream = torch.ones(8, device="cuda"), torch.cuda.Stream()
    for _ in range(5):
        # Not torch.cuda.graph, which first waits for the device and so for the prefetching.
        tensor, graph = next(batches), torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            graph.capture_begin()
            static *= 2
            del tensor
            time.sleep(0.05)
            graph.capture_end()
        graph.replay()
    assert static.tolist() == [32] * 8
    assert np.isfinite(next(batches).sum().item())
