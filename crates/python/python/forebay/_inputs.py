"""Converts users' objects to batches. Everything is copied, so no output refers to the user's memory.

The functions that take one sample raise TypeError or ValueError with a clause such as "it is str". The caller
puts that clause at the end of its own message.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _native
from ._errors import ArgumentError
from ._spec import DTYPES

_BYTES = (bytes, bytearray, memoryview)
_FOREBAY_TENSORS = (_native.Tensor, _native.TensorList)
_DLPACK_CUDA = 2


def is_plain(given: object) -> bool:
    """Whether `given` is a Python number, or a nested list of them. Such values have no dtype."""
    if isinstance(given, (tuple, list)):
        return all(map(is_plain, given))
    return isinstance(given, (int, float)) and not isinstance(given, np.generic)


def is_file_struct(names: Iterable[object]) -> bool:
    """Whether a dict or a struct with these names is how Hugging Face holds an undecoded file."""
    return set(names) == {"bytes", "path"}


def is_torch(given: object) -> bool:
    return isinstance(given, getattr(sys.modules.get("torch"), "Tensor", ()))


def gpu_of(given: Any) -> int | None:
    """The CUDA device that holds an array, if one does."""
    if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack_device__"):
        return None
    kind, ordinal = given.__dlpack_device__()
    return int(ordinal) if kind == _DLPACK_CUDA else None


def to_numpy(given: Any) -> tuple[Any, str]:
    """A host array and the name of its dtype. NumPy lacks bfloat16, so that may be stored as int16."""
    if isinstance(given, _FOREBAY_TENSORS) and given.dtype == "bfloat16":
        data, strides = given._raw()
        return np.ndarray(given.shape, np.int16, data, strides=[2 * step for step in strides]), given.dtype
    if is_torch(given):
        given = given.detach().cpu()
        if str(given.dtype) == "torch.bfloat16":
            return given.view(sys.modules["torch"].int16).numpy(), "bfloat16"
    elif hasattr(given, "__dlpack__") and (hasattr(given, "get") or not hasattr(given, "__array__")):
        given = np.from_dlpack(given) if gpu_of(given) is None else np.from_dlpack(given, device="cpu")
    array = np.asarray(given)
    if array.dtype.name == "uint64" and array.max(initial=0) < 2**63:
        # NumPy's sum of unsigned integers is uint64, which Forebay does not have.
        array = array.astype(np.int64)
    if array.dtype.name not in DTYPES:
        raise TypeError(f"it is {type(given).__name__ if array.dtype.kind in 'SUO' else array.dtype.name}")
    return array, array.dtype.name


def export(given: Any, stream: int | None) -> object:
    """A DLPack capsule of a contiguous GPU array. Its producer makes `stream` wait for pending writes."""
    guard: Any = contextlib.nullcontext()
    if is_torch(given):
        given, guard = given.detach().contiguous(), sys.modules["torch"].cuda.device(given.device)
    elif not getattr(getattr(given, "flags", None), "c_contiguous", True):
        given = given.copy(order="C")
    with guard:
        return given.__dlpack__(stream=stream)


def spec_of(given: Any) -> _native.Spec:
    if isinstance(given, (str, *_BYTES)):
        return _native.Spec("text" if isinstance(given, str) else "bytes", 1, None)
    if gpu_of(given) is not None:
        return _native.Spec(*_native.inspect_capsule(export(given, None)), None)
    array, dtype = to_numpy(given)
    return _native.Spec(dtype, array.ndim, None)


def host_sample(spec: _native.Spec, given: Any) -> _native.HostSample:
    """A copy of one sample: its shape and its bytes."""
    if isinstance(given, str if spec.dtype == "text" else _BYTES if spec.dtype == "bytes" else ()):
        data = given.encode(errors="surrogateescape") if isinstance(given, str) else bytes(given)
        return (len(data),), data
    if spec.dtype == "text":
        raise TypeError(f"it is {type(given).__name__}")

    array, dtype = to_numpy(given)
    if is_plain(given) and spec.dtype not in ("bytes", "bfloat16"):
        # Python numbers are converted to any float type, and to any other dtype that represents them exactly.
        with np.errstate(all="ignore"):
            converted = array.astype(spec.dtype)
        if converted.dtype.kind == "f" or np.array_equal(converted, array):
            array, dtype = converted, spec.dtype
    if dtype != spec.dtype.replace("bytes", "uint8") or array.ndim != spec.ndim:
        raise ValueError(f"it is {dtype} with shape {array.shape}")
    return array.shape, array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()


def _can_copy_on_gpu(importer: _native.Importer, spec: _native.Spec, given: Any) -> bool:
    """Whether `given` is on the importer's GPU, and can be copied there without a trip through the host."""
    if isinstance(given, _FOREBAY_TENSORS) and given._is_channels_last():
        return False  # The copy through NumPy makes it contiguous.
    return spec.dtype in DTYPES and importer.ordinal is not None and gpu_of(given) == importer.ordinal


def batch(
    what: str, importer: _native.Importer, spec: _native.Spec, samples: Any, *, gpu: bool
) -> _native.TensorList:
    """Copies a list of samples, or an array whose first axis runs over the samples.

    With `gpu`, samples that are on the importer's GPU stay there.
    """
    single = isinstance(samples, (str, Mapping, *_BYTES)) or getattr(samples, "ndim", 1) == 0
    is_array = hasattr(samples, "__dlpack__") and not (
        isinstance(samples, _native.TensorList) and not samples._is_uniform()
    )
    if single or not (is_array or isinstance(samples, (Iterable, _native.TensorList))):
        raise ArgumentError(f"{what} must be a list of samples, not one {type(samples).__name__}")
    row = None
    try:
        if is_array and gpu and _can_copy_on_gpu(importer, spec, samples):
            return importer.copy_gpu(spec, [export(samples, importer.stream())], True)
        samples = list(
            samples
            if not is_array or is_torch(samples) or isinstance(samples, _FOREBAY_TENSORS)
            else to_numpy(samples)[0]
        )
        if gpu and samples and all(_can_copy_on_gpu(importer, spec, given) for given in samples):
            return importer.copy_gpu(spec, [export(given, importer.stream()) for given in samples], False)
        copies = []
        for row in range(len(samples)):
            copies.append(host_sample(spec, samples[row]))
    except (TypeError, ValueError) as error:
        which = "each sample" if row is None else f"sample {row}"
        raise ArgumentError(f"{which} of {what} must be {spec}, but {error}") from None
    return importer.copy_host(spec, copies)


def copy_sample(
    importer: _native.Importer, spec: _native.Spec, given: Any, *, gpu: bool
) -> _native.HostSample | _native.TensorList:
    """A copy of one sample for `Importer.gather`. With `gpu`, a sample on the GPU stays there."""
    if gpu and _can_copy_on_gpu(importer, spec, given):
        return importer.copy_gpu(spec, [export(given, importer.stream())], False)
    return host_sample(spec, given)
