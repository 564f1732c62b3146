"""A transform without a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _checks, _inputs, _native, _spec
from ._errors import ArgumentError
from ._runner import Runner
from ._trace import Transform, trace


class Pipeline(Runner[_native.Pipeline]):
    """Runs `transform` on batches that the caller supplies, for serving and debugging.

    `inputs` gives the type of each field: "bytes", "text" or a `Spec`. The other arguments are those
    of `Loader`. Random values are keyed by `seed` and by how many samples were run before.
    """

    def __init__(
        self,
        transform: Transform,
        inputs: Mapping[str, _spec.Spec | str] = {"image": "bytes"},
        *,
        device: Any = "auto",
        framework: str | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        if (
            not isinstance(inputs, Mapping)
            or not inputs
            or any(name != _checks.printable(name) for name in inputs)
        ):
            raise ArgumentError(
                f'inputs must map at least one name to its type, as in {{"image": "bytes"}}, not {inputs!r}'
            )
        traced = trace(transform, [(name, _spec.to_native(name, spec)) for name, spec in inputs.items()])
        super().__init__(
            lambda options: _native.Pipeline(traced.graph, options), traced, device, framework, seed, threads
        )

    def run(self, inputs: Mapping[str, Any]) -> Any:
        """Makes one batch. Each input is a list of samples, or an array whose first axis counts them."""
        if not isinstance(inputs, Mapping):
            raise ArgumentError(
                f"run takes a dict with a list of samples for each input, not {type(inputs).__name__}"
            )
        specs = dict(self._native.inputs())
        lists = [
            (name, _inputs.batch(name, specs[_checks.choice("input", name, specs)], samples))
            for name, samples in inputs.items()
        ]
        return self._deliver(self._native.run(lists))
