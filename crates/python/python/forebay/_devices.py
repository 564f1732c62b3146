"""Listing devices, and the one rule that chooses a GPU."""

import sys
import threading
from dataclasses import dataclass
from types import ModuleType

from . import _checks, _native

_thread = threading.local()


@dataclass(frozen=True)
class Device:
    """A device that Forebay can use. It can be given as `device=`."""

    id: str
    description: str

    def __str__(self) -> str:
        return self.id


def devices() -> list[Device]:
    """The usable devices, the CPU last."""
    return [Device(*found) for found in _native.devices()]


def name_of(device: object) -> str:
    """The name of whatever was given as `device=`. As in PyTorch, a number is a CUDA GPU."""
    if device is None:
        return "auto"
    return f"cuda:{device}" if type(device) is int else _checks.printable(device)


def choose(device: object) -> str:
    """The id of the device to use.

    A GPU number in `device` comes first. Otherwise the GPU is the one that torch has chosen, and failing
    that, the one of the launcher's local rank.
    """
    name = name_of(device)
    return _native.choose_device(name, chosen_by_torch()) if name in ("auto", "cuda") else name


def choose_for_torch() -> int:
    """As `choose`, but among torch's GPUs, which Forebay may not be able to use."""
    chosen = chosen_by_torch()
    return _local_gpu(sys.modules["torch.cuda"]) if chosen is None else chosen


def _local_gpu(cuda: ModuleType) -> int:
    gpus: int = cuda.device_count()
    return _native.local_rank() % max(gpus, 1)


def chosen_by_torch() -> int | None:
    """The GPU that torch works on, or None if torch has not initialized CUDA."""
    if hasattr(_thread, "gpu"):
        inherited: int | None = _thread.gpu
        return inherited
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return None
    current: int = cuda.current_device()
    local = _local_gpu(cuda)
    # A program that moves its model to its rank's GPU without `set_device` leaves the current one at 0.
    is_default = current == 0 and cuda.memory_reserved(local) and not cuda.memory_reserved(0)
    return local if is_default else current


def inherit(gpu: int | None) -> None:
    """Makes a helper thread use the GPU of the thread that started it. In torch, new threads use GPU 0."""
    _thread.gpu = gpu


def knows_torch_choice() -> bool:
    """Whether `chosen_by_torch` is reliable on this thread: the main thread, or one that called `inherit`."""
    return hasattr(_thread, "gpu") or threading.current_thread() is threading.main_thread()
