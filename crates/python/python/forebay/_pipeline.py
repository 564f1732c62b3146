"""`Pipeline`, which runs a transform without a dataset."""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from . import _checks, _inputs, _native, _nest, _spec, _threads
from ._array import shape
from ._errors import ArgumentError, GraphError
from ._runner import Runner, Settings, error_of
from ._trace import Traced, Transform, trace
from ._tracer import DryRun


class _NoSampleYet(BaseException):
    """Aborts a trace that needs a real sample. It is no Exception, so that transforms do not catch it."""


def _without_samples(_: DryRun) -> Iterator[Exception | None]:
    raise _NoSampleYet


class Pipeline(Runner):
    """Runs `transform` on batches that the caller supplies, for serving and debugging.

    `inputs` gives the type of each field: "bytes", "text" or a `Spec`. The other arguments are those
    of `Loader`. Random values are keyed by `seed` and by how many samples were run before. A transform
    with an `fb.python` whose types are not given is traced at the first `run`, which shows them.
    """

    _engine: _native.Pipeline
    _untraced: Transform | None = None

    def __init__(
        self,
        transform: Transform,
        inputs: Mapping[str, _spec.Spec | str] = {"image": "bytes"},
        *,
        device: Any = "auto",
        framework: str | None = None,
        seed: int = 0,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        if (
            not isinstance(inputs, Mapping)
            or not inputs
            or any(name != _checks.printable(name) for name in inputs)
        ):
            raise ArgumentError(f'inputs must map names to types, as in {{"image": "bytes"}}, not {inputs!r}')
        fields = [(name, _spec.to_native(f"the input {name!r}", spec)) for name, spec in inputs.items()]
        settings = Settings(device, framework, seed, threads, memory_limit)
        try:
            traced = trace(transform, fields, _without_samples)
        except _NoSampleYet:
            # Until the first run, a trivial pipeline keeps the device open and checks the inputs.
            self._untraced, self._tracing = transform, threading.Lock()
            traced = trace(lambda sample: shape(sample[fields[0][0]]), fields, _without_samples)
        self._start(settings, traced, _native.Pipeline)

    def run(self, inputs: Mapping[str, Any]) -> Any:
        """Makes one batch. Each input is a list of samples, or an array whose first axis counts them.

        Arrays may come from any library that speaks DLPack, on the host or on the GPU. They are copied.
        """
        if not isinstance(inputs, Mapping):
            raise ArgumentError(
                f"run takes a dict with a list of samples for each input, not {type(inputs).__name__}"
            )
        specs, importer = dict(self._engine.inputs()), self._engine.importer()
        lists = [
            (
                name,
                _inputs.batch(
                    f"the input {name!r}",
                    importer,
                    specs[_checks.choice("input", name, specs)],
                    samples,
                    gpu=True,
                ),
            )
            for name, samples in inputs.items()
        ]
        if self._untraced is not None:
            self._trace_on(lists)
        return self._deliver(_threads.wait(self._engine.start(lists, None).wait))

    def _trace_on(self, lists: list[tuple[str, _native.TensorList]]) -> None:
        """Traces the real transform, now that the first batch can show its `fb.python` result types."""
        with self._tracing:
            if self._untraced is not None:
                self._engine.start(lists, None).wait()  # Checks the inputs.
                traced = trace(self._untraced, self._engine.inputs(), functools.partial(self._run_dry, lists))
                self._start(self._settings, traced, _native.Pipeline)
                self._untraced = None

    def _run_dry(
        self, lists: list[tuple[str, _native.TensorList]], dry_run: DryRun
    ) -> Iterator[Exception | None]:
        pipeline = _native.Pipeline(dry_run.graph, {**self._settings.options, "threads": 1})
        if dry_run.batched:
            yield error_of(pipeline.start(lists, (0, 0)).wait)
        for row in range(len(lists[0][1])):
            yield error_of(
                pipeline.start([(name, samples[row]._list()) for name, samples in lists], (0, row)).wait
            )

    def explain(self) -> str:
        if self._untraced is not None:
            return f"on {self.device}\nThe plan is made at the first run, which shows fb.python's types.\n"
        return super().explain()

    def serialize(self) -> str:
        """The unplanned graph and the seed, as versioned JSON. A graph with `fb.python` is refused."""
        if self._untraced is not None:
            raise GraphError("fb.python runs your own code, which cannot be serialized")
        nest = json.dumps(_nest.to_json(self._traced.nest))
        return self._traced.graph.serialize(self._settings.options["seed"], nest)

    @classmethod
    def deserialize(
        cls,
        text: str | bytes,
        device: Any = "auto",
        *,
        framework: str | None = None,
        seed: int | None = None,
        threads: int | None = None,
        memory_limit: int | None = None,
    ) -> Pipeline:
        """Opens what `serialize` stored, on any device, with the stored seed unless one is given."""
        if not isinstance(text, (str, bytes)):
            raise ArgumentError(f"deserialize takes the text that serialize gave, not {type(text).__name__}")
        try:
            # Like json.loads, accept the UTF-16 that some Windows shells write.
            text = (
                text.decode(json.detect_encoding(text)) if isinstance(text, bytes) else text.encode().decode()
            )
        except UnicodeError as error:
            raise GraphError(f"cannot open the pipeline: it is not text: {error}") from None
        graph, stored_seed, stored_nest = _native.Graph.deserialize(text)
        names = [name for name, _, _ in graph.outputs()]
        try:
            nest = (
                {name: at for at, name in enumerate(names)}
                if stored_nest is None
                else _nest.from_json(json.loads(stored_nest))
            )
            if [at for _, at in _nest.leaves(nest)] != list(range(len(names))):
                raise ValueError("it does not hold each output once")
        except (TypeError, ValueError, KeyError) as error:
            raise GraphError(f"cannot open the pipeline: its nest is wrong: {error}") from None
        pipeline = cls.__new__(cls)
        settings = Settings(device, framework, stored_seed if seed is None else seed, threads, memory_limit)
        pipeline._start(settings, Traced(graph, nest), _native.Pipeline)
        return pipeline
