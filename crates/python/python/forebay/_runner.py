"""What loaders and pipelines share."""

from __future__ import annotations

import atexit
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from . import _checks, _frameworks, _native
from ._errors import ArgumentError, DeviceError
from ._trace import Traced

Native = TypeVar("Native", _native.Loader, _native.Pipeline)
Self = TypeVar("Self", bound="Runner[Any]")

_open: weakref.WeakSet[_native.Loader | _native.Pipeline] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Ends the threads while the interpreter and the driver are still there."""
    for native in list(_open):
        native.close()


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


class Runner(Generic[Native]):
    def __init__(
        self,
        start: Callable[[_native._Options], Native],
        traced: Traced,
        device: object,
        framework: str | None,
        seed: int,
        threads: int | None,
    ) -> None:
        self._framework = _frameworks.load(framework)
        self._framework.check(traced.outputs)
        self._outputs, self._nest = traced.outputs, traced.nest
        device = _checks.printable(device)
        on_host = device == "cpu" or not self._framework.takes_gpu_tensors()
        self._native: Native = start(
            {
                "device": device,
                "seed": _checks.integer("seed", seed, 0),
                "threads": None if threads is None else _checks.integer("threads", threads, 1, 1024),
                "deliver_on_host": on_host,
            }
        )
        _open.add(self._native)
        if on_host and device.startswith("cuda") and framework != "numpy":
            self.close()
            raise DeviceError(
                f"this installation of {framework} cannot use CUDA. Install one that can, or pass "
                'device="auto" to decode on the GPU and get host tensors'
            )

    def _deliver(self, lists: Sequence[_native.TensorList]) -> Any:
        return self._framework.deliver(self._outputs, self._nest, lists)

    @property
    def device(self) -> str:
        """The device that it runs on, such as "cuda:0"."""
        return self._native.device()

    def explain(self) -> str:
        """The plan: what runs where, in which memory, and what was fused."""
        return self._native.explain()

    def stats(self) -> dict[str, Any]:
        """`["memory"][kind]` has the bytes `in_use`, `reserved` and at their `peak`, for "pageable",
        "pinned" and "device". `["decoded"]` counts the delivered images by "gpu" and "cpu"."""
        return self._native.stats()

    def close(self) -> None:
        """Ends the threads and frees all memory but that of batches which are still held."""
        self._native.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"a {type(self).__name__} owns threads and cannot be pickled; make one in each process"
        )
