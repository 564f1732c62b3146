"""What loaders and pipelines share."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

from . import _checks, _devices, _exit, _frameworks, _native, _nest, _threads
from ._errors import ArgumentError, DeviceError
from ._trace import Traced

Native: TypeAlias = _native.Loader | _native.FedLoader | _native.Pipeline
Delivered: TypeAlias = tuple[list[_native.TensorList], bool]
"""A batch's outputs, and whether all of its samples are valid."""
NextBatch: TypeAlias = Callable[[], Delivered | None]
Self = TypeVar("Self", bound="Runner")


class Settings:
    """The checked options that loaders and pipelines share."""

    def __init__(
        self,
        device: object,
        framework: str | None,
        seed: int,
        threads: int | None,
        memory_limit: int | None,
    ) -> None:
        self.framework = _frameworks.load(framework)
        self.device = device = _devices.name_of(device)
        """The device as the user named it. `options` has the one that was chosen."""
        self.options: _native._Options = {
            "device": _devices.choose(device),
            "seed": _checks.integer("seed", seed, 0),
            "threads": None if threads is None else _checks.integer("threads", threads, 1, 1024),
            "memory_limit": None
            if memory_limit is None
            else _checks.integer("memory_limit", memory_limit, 1),
            "deliver_on_host": device == "cpu" or not self.framework.takes_gpu_tensors(),
        }


class Runner:
    """The base of `Loader` and `Pipeline`. It owns the Rust engine, and converts the engine's batches."""

    _engine: Native

    def _start(
        self, settings: Settings, traced: Traced, start: Callable[[_native.Graph, _native._Options], Native]
    ) -> None:
        framework, options = settings.framework, settings.options
        framework.check(traced.outputs)
        self._settings, self._traced = settings, traced
        self._engine = start(traced.graph, options)
        _exit.engines.add(self._engine)
        if (
            settings.device == "auto"
            and not self.device.startswith("cuda")
            and (why := _native.device_warning())
        ):
            warnings.warn(f"running on {self.device}: {why}", stacklevel=3)
        if options["deliver_on_host"] and settings.device.startswith("cuda") and framework.name != "numpy":
            self.close()
            raise DeviceError(
                f"this installation of {framework.name} cannot use CUDA. Install one that can, or pass "
                'device="auto" to decode on the GPU and get host tensors'
            )

    def _deliver(self, lists: Sequence[_native.TensorList]) -> Any:
        convert, outputs = self._settings.framework.convert, self._traced.outputs
        return _nest.map_leaves(lambda at: convert(outputs[at], lists[at]), self._traced.nest)

    @property
    def device(self) -> str:
        """The device in use, such as "cuda:0"."""
        return self._engine.device()

    def explain(self) -> str:
        """The plan: what runs where, in which memory, and what was fused."""
        return self._engine.explain()

    def stats(self) -> dict[str, Any]:
        """Memory use now, and sums over the delivered batches.

        `["bottleneck"]` is one sentence on what limits the rate. `["operators"]` has the host and GPU
        seconds of each step, and `["consumer"]` the seconds that it waited and was busy. `["decoded"]`
        counts images by "gpu" and "cpu". `["memory"][kind]` has the bytes `in_use`, `reserved` and at
        their `peak`, for "pageable", "pinned" and "device".
        """
        stats: dict[str, Any] = json.loads(self._engine.stats())
        return stats

    def close(self) -> None:
        """Ends the threads and frees all memory, except for the batches that you still hold."""
        self._engine.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"a {type(self).__name__} owns threads and cannot be pickled; make one in each process"
        )


def error_of(step: Callable[[], object]) -> Exception | None:
    """Runs one step of a dry run, and returns the exception that it raised, if any."""
    try:
        _threads.wait(step)
    except Exception as error:
        return error
    return None
