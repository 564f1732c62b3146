"""Measuring one case, in a process that has not touched the GPU before."""

import functools
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import torch
import torchvision
from cases import LOADERS, Case

Figures: TypeAlias = dict[str, float]


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function in a process that has the imports but no state of the GPU. A failure gives None."""
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)

    def child() -> None:
        sender.send(function(*arguments))
        sys.stdout.flush()
        # The peers take long to shut down, and PyTorch would report its workers' end.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(0)

    process = context.Process(target=child)
    process.start()
    sender.close()
    try:
        return results.recv()
    except EOFError:
        return None
    finally:
        process.join()


def busy_seconds() -> float:
    """The processor time that the whole machine has used, so that worker processes count."""
    user, nice, system, _idle, _waiting, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


@functools.cache
def training_step(name: str, batch_size: int) -> Callable[[Any], None]:
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.get_model(name).to("cuda", memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)
    labels = torch.randint(1000, (batch_size,), device="cuda")

    def step(images: Any) -> None:
        with torch.autocast("cuda", torch.bfloat16):
            scores = model(images.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    # The first step chooses cuDNN's kernels.
    step(torch.randn(batch_size, 3, 224, 224, device="cuda"))
    return step


def _without_python(case: Case, root: Path, seconds: float) -> Figures:
    """`forebay bench`, which leaves the batches on any GPU."""
    options = {
        "device": case.device,
        "recipe": case.recipe,
        "batch-size": case.batch_size,
        "seconds": seconds,
    }
    options |= {name: value for name in ("threads", "prefetch") if (value := getattr(case, name))}
    command = [sys.executable, "-m", "forebay", "bench", str(root), "--json"]
    report = json.loads(
        subprocess.check_output([*command, *(f"--{name}={value}" for name, value in options.items())])
    )
    kernels = {
        f"{kernel}, ms": 1e3 * took / step["batches"]
        for step in report["stats"]["operators"]
        if "decode_image" in step["name"]
        for kernel, took in step["kernels"].items()
    }
    return {
        "images/s": report["images_per_second"],
        "first batch, s": report["first_batch_seconds"],
        **kernels,
    }


def measure(case: Case, root: Path, seconds: float) -> Figures:
    if case.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: case.cores])
    if case.old_driver:
        os.environ["FOREBAY_OLD_DRIVER"] = "1"
    if case.loader == "command":
        return _without_python(case, root, seconds)
    on_gpu = case.device == "cuda"
    step = training_step(case.model, case.batch_size) if case.model else None
    torch.zeros(1, device=case.device)
    free_before = torch.cuda.mem_get_info()[0] if on_gpu else 0
    start = time.perf_counter()
    batches = LOADERS[case.loader](case, root)
    first = next(batches)
    figures = {"first batch, s": time.perf_counter() - start}
    assert (first.shape[1:], first.dtype, first.device.type) == ((3, 224, 224), torch.float32, case.device)
    del first

    looked, least_free = 0.0, free_before
    # Workers deliver in waves, so the DataLoader needs longer for a steady figure.
    seconds *= 2 if case.loader == "torch" else 1
    for duration in seconds / 2, seconds:
        start, busy, images = time.perf_counter(), busy_seconds(), 0
        for batch in batches:
            images += len(batch)
            if step:
                step(batch)
            if time.perf_counter() - start >= duration:
                break
            if on_gpu and not step and time.perf_counter() > looked + 0.1:
                looked, least_free = time.perf_counter(), min(least_free, torch.cuda.mem_get_info()[0])
        if on_gpu:
            torch.cuda.current_stream().synchronize()
        elapsed = time.perf_counter() - start
        figures |= {"images/s": images / elapsed, "cores": (busy_seconds() - busy) / elapsed}
    if on_gpu and not step:
        figures["GPU MiB"] = (free_before - least_free) / 2**20
    batches.close()
    return figures
