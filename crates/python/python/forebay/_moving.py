"""Pinning and uploading the batches of any iterable."""

import copy
import dataclasses
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, MutableMapping, MutableSequence
from typing import Any, TypeAlias

import numpy as np

from . import _checks, _devices, _frameworks, _inputs, _native
from ._errors import ArgumentError, StateError
from ._prefetch import Prefetcher, wrap
from ._spec import DTYPES

Step: TypeAlias = Callable[[Any], Any]

_DEPTH = 2
_warned = False


def map_items(function: Step, item: Any, hook: str) -> Any:
    """Applies `function` to each leaf of `item`, and rebuilds each container with its original type.

    An object that has a method named `hook` counts as a leaf, even if it is a container.
    """

    def inner(part: Any) -> Any:
        return map_items(function, part, hook)

    if isinstance(item, (str, bytes, bytearray)):
        return item
    if callable(getattr(item, hook, None)) and not isinstance(item, type):
        return function(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, (type, Mapping)):
        clone = copy.copy(item)
        for field in dataclasses.fields(item):
            if hasattr(item, field.name):
                object.__setattr__(clone, field.name, inner(getattr(item, field.name)))
        return clone
    if isinstance(item, (MutableMapping, MutableSequence)):
        container = copy.copy(item)
        for key, part in item.items() if isinstance(item, MutableMapping) else enumerate(item):
            container[key] = inner(part)
        return container
    if isinstance(item, (Mapping, tuple)):
        parts: Any = (
            {key: inner(part) for key, part in item.items()}
            if isinstance(item, Mapping)
            else tuple(map(inner, item))
        )
        kind: Any = type(item)
        try:
            return kind(*parts) if hasattr(item, "_fields") else kind(parts)
        except TypeError:
            return parts
    return function(item)


def _open(name: str, device: object) -> _native.Transfer:
    data = sys.modules.get("torch.utils.data")
    if data is not None and data.get_worker_info() is not None:
        raise StateError(
            f"{name} was copied into a DataLoader worker, but it only works in the consuming process. "
            f"Wrap the DataLoader instead of its dataset: fb.{name}(loader, ...)"
        )
    return _native.Transfer(_devices.choose(device))


def _moved(
    move: Callable[[_native.TensorList], _native.TensorList], importer: _native.Importer, leaf: Any
) -> Any:
    """Applies `move` to a Forebay tensor or a NumPy array. Returns None for any other leaf."""
    if isinstance(leaf, _native.TensorList):
        return move(leaf)
    if isinstance(leaf, _native.Tensor):
        return move(leaf._list())[0]
    if isinstance(leaf, np.ndarray) and leaf.dtype.name in DTYPES and leaf.dtype.name != "bfloat16":
        spec = _inputs.spec_of(leaf)
        return move(importer.copy_host(spec, [_inputs.host_sample(spec, leaf)]))[0]
    return None


def _adopt_thread(transfer: _native.Transfer) -> None:
    """Prepares the fetching thread, so that it breaks no CUDA graph capture and torch does not open GPU 0."""
    transfer.adopt_thread()
    torch = sys.modules.get("torch")
    if torch is not None and transfer.device() != "cpu" and torch.cuda.is_available():
        torch.cuda.set_device(transfer.device())


@dataclasses.dataclass(frozen=True)
class _Pin:
    device: object
    function: Callable[..., Any] | None

    def __call__(self) -> Step:
        global _warned
        transfer = _open("pin_memory", self.device)
        torch = sys.modules.get("torch")
        if transfer.device() == "cpu" or (torch is not None and not torch.cuda.is_available()):
            if not _warned:
                _warned = True
                warnings.warn("pin_memory found no GPU, and passes data through", stacklevel=4)
            return lambda item: item

        def pin(item: Any) -> Any:
            _adopt_thread(transfer)
            importer = transfer.importer()
            if self.function is not None:
                return (
                    self.function(item, transfer.device())
                    if _takes_device(self.function)
                    else self.function(item)
                )

            def leaf(given: Any) -> Any:
                if callable(getattr(given, "pin_memory", None)):
                    return given if _inputs.is_torch(given) and not given.is_cpu else given.pin_memory()
                pinned = _moved(transfer.pin, importer, given)
                return (
                    given
                    if pinned is None
                    else np.from_dlpack(pinned)
                    if isinstance(given, np.ndarray)
                    else pinned
                )

            return map_items(leaf, item, "pin_memory")

        return pin


def _takes_device(function: Callable[..., Any]) -> bool:
    """Whether the user's pinning function takes the device as its second argument."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return False
    positional = [
        each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    return len(positional) > 1 and (
        positional[1].default is positional[1].empty or positional[1].name == "device"
    )


class Uploader:
    """Moves items to a device. Each pass has its own uploader."""

    def __init__(self, transfer: _native.Transfer, framework: _frameworks.Framework, device: str) -> None:
        self.transfer = transfer
        self.device = device
        """Passed to an object's own `to()`: the transfer's device, or a GPU that only torch can use."""
        self.framework = framework
        self.side_stream: Any = None

    def __call__(self, item: Any) -> Any:
        _adopt_thread(self.transfer)
        importer = self.transfer.importer()
        return map_items(lambda leaf: self.move(importer, leaf), item, "to")

    def move(self, importer: _native.Importer, leaf: Any) -> Any:
        jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
        if jax is not None and isinstance(leaf, jax.Array):
            return jax.device_put(
                leaf, jax.devices("cpu" if importer.ordinal is None else "gpu")[importer.ordinal or 0]
            )
        if (
            torch is not None
            and type(leaf) is torch.Tensor
            and importer.ordinal is not None
            and _is_dense_on_host(leaf)
        ):
            return self.upload(torch, leaf)
        if callable(getattr(leaf, "to", None)):
            return leaf.to(self.device)
        if isinstance(leaf, np.ndarray) and importer.ordinal is None and self.framework.name is None:
            return leaf
        moved = _moved(self.transfer.to_device, importer, leaf)
        if moved is None and isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc":
            raise ArgumentError(f"to_device cannot move a NumPy array of {leaf.dtype}; convert it first")
        return leaf if moved is None else self.framework.from_dlpack(moved)

    def upload(self, torch: Any, tensor: Any) -> Any:
        """Copies on a side stream into Forebay's pool. The result is safe to use and drop on any stream."""
        self.side_stream = self.side_stream or torch.cuda.Stream(self.device)
        with torch.cuda.stream(self.side_stream):
            # Not pin_memory(), which refuses an expanded tensor.
            staged = tensor if tensor.is_pinned() else torch.empty_like(tensor, pin_memory=True).copy_(tensor)
            strides = torch.empty_like(staged, device="meta").stride()
            memory = torch.from_dlpack(self.transfer.allocate(staged.nbytes))
            moved = (
                memory.view(staged.dtype).as_strided(staged.shape, strides).copy_(staged, non_blocking=True)
            )
            arrived = torch.cuda.Event(blocking=True)
            arrived.record()
        arrived.synchronize()
        return moved


def _is_dense_on_host(tensor: Any) -> bool:
    special = (
        tensor.requires_grad
        or tensor.is_quantized
        or tensor.is_nested
        or str(tensor.layout) != "torch.strided"
    )
    return bool(tensor.is_cpu and not special and tensor.numel())


@dataclasses.dataclass(frozen=True)
class _Upload:
    device: object
    framework: str | None

    def __call__(self) -> Step:
        transfer = _open("to_device", self.device)
        return Uploader(transfer, _frameworks.load(self.framework), transfer.device())


def pin_memory(
    iterable: Iterable[Any], device: Any = None, fn: Callable[..., Any] | None = None
) -> Prefetcher[Any]:
    """Copies each item's tensors and arrays into pinned memory, two items ahead, on a thread.

    Dicts, lists, tuples, namedtuples and dataclasses keep their types, and strings are left alone.
    An object's own `pin_memory()` is honoured. `fn(item)` or `fn(item, device)` replaces all that.
    Without a GPU, data passes through and there is one warning.
    """
    if fn is not None and not callable(fn):
        raise ArgumentError(f"fn must be a function of one item, not {fn!r}")
    return wrap(iterable, _DEPTH, _Pin(device, fn))


def to_device(iterable: Iterable[Any], device: Any, *, framework: str | None = None) -> Prefetcher[Any]:
    """Puts each item's tensors on `device`, two items ahead, on a thread and a stream of its own.

    Containers keep their types, as do PyTorch's and JAX's tensors, and an object's own `to(device)`
    is honoured. NumPy arrays become tensors of `framework`, or on a GPU without one, `Tensor`s.
    """
    _frameworks.load(_checks.choice("framework", framework, ("torch", "jax")) if framework else None)
    return wrap(iterable, _DEPTH, _Upload(device, framework))
