"""Handing batches to PyTorch, JAX and NumPy. A framework is imported only when it is asked for."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _checks, _native
from ._errors import ArgumentError, GraphError
from ._trace import Output


@dataclass(frozen=True)
class Framework:
    name: str | None
    from_dlpack: Callable[[Any], Any]
    takes_gpu_tensors: Callable[[], bool]

    def check(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            if self.name == "numpy" and output.dtype == "bfloat16":
                raise GraphError(
                    f"{output.name} is bfloat16, which NumPy lacks; choose another dtype or framework"
                )

    def convert(self, output: Output, samples: _native.TensorList) -> Any:
        if output.dtype == "bytes":
            return samples._strings()
        if output.dtype == "text":
            # This is how Python itself decodes a file name that is not UTF-8.
            return [text.decode(errors="surrogateescape") for text in samples._strings()]
        if output.ragged:
            return [self.from_dlpack(sample) for sample in samples]
        return self.from_dlpack(samples)


def load(name: object) -> Framework:
    if name is None:
        return Framework(None, lambda samples: samples, lambda: True)
    name = _checks.choice("framework", name, ("torch", "jax", "numpy"))
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        raise ArgumentError(
            f"framework={name!r} needs that package, which cannot be imported: {error}"
        ) from error
    if name == "torch":
        return Framework(name, module.from_dlpack, module.cuda.is_available)
    if name == "jax":
        return Framework(name, module.numpy.from_dlpack, lambda: module.default_backend() == "gpu")
    return Framework(name, module.from_dlpack, lambda: False)
