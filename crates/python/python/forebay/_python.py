"""`fb.python`: the user's own function as an operator."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from . import _checks, _frameworks, _inputs, _native, _spec
from ._errors import ArgumentError, GraphError, SampleError
from ._threads import DedicatedThread, thread_of
from ._trace import Output
from ._tracer import DryRun, Tracer, current, user_location
from ._value import Value, id_of

T = TypeVar("T")
Failures: TypeAlias = list[tuple[int, Exception]] | None
"""Collects the row and the exception of each bad sample. None if the first failure should raise."""

_MAX_DRY_RUN_STEPS = 64
"""The most samples or batches to try, in search of one that reaches the function and succeeds."""


@dataclass
class UserCode:
    """A context for the user's code. Exceptions keep their type and traceback, and get `where` as a note."""

    where: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, StopIteration):
            # An unchanged StopIteration would end the epoch silently.
            raise RuntimeError(f"StopIteration was raised {self.where}") from error
        if error is not None and hasattr(error, "add_note"):
            error.add_note(f"Raised {self.where}")


@dataclass
class _Call:
    """One use of `fb.python` in a transform."""

    function: Callable[..., Any]
    inputs: list[Output]
    count: int
    batched: bool
    gpu: bool
    name: str
    specs: list[_native.Spec] | None
    keys: list[Any] | None
    """The keys of the results, if the function returns a dict."""
    threads: list[DedicatedThread]
    """The function's thread, which runs it, and then the transform's. Empty if `concurrent`.

    Holding the transform's thread keeps it alive, so that other loaders with this transform share it.
    """

    def on_thread(self, work: Callable[..., T], *arguments: Any) -> T:
        def on_worker() -> T:
            # The function may call back into Forebay, which must not mistake this thread for the training
            # thread.
            _native.DeferredMaintenance().adopt_thread()
            return work(*arguments)

        return self.threads[0].call(on_worker) if self.threads else work(*arguments)

    def arguments(self, lists: Sequence[_native.TensorList]) -> list[Any]:
        """Each input as a list of samples. For a batched function, samples of one shape are stacked."""
        framework = _frameworks.load(None if self.gpu else "numpy")
        return [
            framework.convert(
                Output("", given.dtype, given.ragged or not (self.batched and samples._is_uniform())), samples
            )
            for given, samples in zip(self.inputs, lists, strict=True)
        ]

    def call(self, arguments: Sequence[Any], on: str) -> Any:
        with UserCode(f"in {self.name}, on {on}"):
            return self.function(*arguments)

    def unpack(self, results: Any) -> Sequence[Any]:
        """What the function returned, as one result for each output."""
        if self.keys is not None:
            if not isinstance(results, Mapping) or set(results) != set(self.keys):
                found = list(results) if isinstance(results, Mapping) else results
                raise GraphError(
                    f"{self.name} must return a dict with the keys {self.keys}, not {found!r:.80}"
                )
            return [results[key] for key in self.keys]
        if self.count == 1:
            return [results]
        if not isinstance(results, (tuple, list)) or len(results) != self.count:
            raise GraphError(
                f"{self.name} has outputs={self.count}, but its function returned {results!r:.80}"
            )
        return results

    def result_name(self, at: int) -> str:
        return f"result {at if self.keys is None else repr(self.keys[at])}"

    def learn(self, lists: Sequence[_native.TensorList], index: int) -> None:
        """Sets `specs` by calling the function on the batch, or on its first sample if not `batched`."""
        arguments = [given if self.batched else given[0] for given in self.arguments(lists)]
        returned = self.call(arguments, f"sample {index}")
        if self.count == 1 and isinstance(returned, Mapping) and returned:
            self.keys = list(returned)
        results = self.unpack(returned)
        try:
            specs = [
                _inputs.spec_of(result[0] if self.batched and isinstance(result, (tuple, list)) else result)
                for result in results
            ]
            stacked = [self.batched and not isinstance(result, (tuple, list)) for result in results]
            self.specs = [
                _native.Spec(spec.dtype, max(spec.ndim - 1, 0), None) if drop else spec
                for spec, drop in zip(specs, stacked, strict=True)
            ]
        except (TypeError, ValueError, IndexError) as error:
            raise GraphError(f"{self.name} must return numbers, arrays, str or bytes, but {error}") from None

    def run(
        self,
        lists: list[_native.TensorList],
        importers: list[_native.Importer],
        indices: list[int],
        failures: Failures,
    ) -> list[_native.TensorList] | None:
        assert self.specs is not None
        arguments = self.arguments(lists)
        if not self.batched:
            return self.run_each(self.specs, arguments, importers, indices, failures)
        outputs = []
        results = self.unpack(self.call(arguments, f"the batch that starts with sample {indices[0]}"))
        for at, (result, spec, importer) in enumerate(zip(results, self.specs, importers, strict=True)):
            try:
                outputs.append(
                    _inputs.batch(
                        f"{self.result_name(at)} of {self.name}", importer, spec, result, gpu=self.gpu
                    )
                )
            except ArgumentError as error:
                raise GraphError(f"{error}. {_ADVICE}") from None
            if len(outputs[-1]) != len(indices):
                raise GraphError(
                    f"{self.result_name(at)} of {self.name} has {len(outputs[-1])} samples "
                    f"for a batch of {len(indices)}"
                )
        return outputs

    def run_one(
        self, specs: list[_native.Spec], arguments: list[Any], importers: list[_native.Importer], index: int
    ) -> list[Any]:
        """Calls the function on one sample. Copies the results, whose buffers the next call may reuse."""
        copies = []
        results = self.unpack(self.call(arguments, f"sample {index}"))
        for at, (result, spec, importer) in enumerate(zip(results, specs, importers, strict=True)):
            try:
                copies.append(_inputs.copy_sample(importer, spec, result, gpu=self.gpu))
            except (TypeError, ValueError) as error:
                reason = f"{self.result_name(at)} must be {spec}, but {error}. {_ADVICE}"
                raise SampleError(
                    f"{self.name} failed on sample {index}: {reason}", index, None, reason
                ) from None
        return copies

    def run_each(
        self,
        specs: list[_native.Spec],
        arguments: list[Any],
        importers: list[_native.Importer],
        indices: list[int],
        failures: Failures,
    ) -> list[_native.TensorList] | None:
        rows: list[list[Any]] = []
        for row, index in enumerate(indices):
            try:
                rows.append(self.run_one(specs, [given[row] for given in arguments], importers, index))
            except Exception as error:
                if failures is None:
                    raise
                failures.append((row, error))
                rows.append([])
        # Failed rows are dropped later, so any successful row can hold their place.
        filler = next(filter(None, rows), None)
        if filler is None:
            return None
        return [
            importer.gather(spec, [(row or filler)[at] for row in rows])
            for at, (importer, spec) in enumerate(zip(importers, specs, strict=True))
        ]


_ADVICE = "The type is that of the first sample, unless outputs= gives it as an fb.Spec"


def _dry_run_function(
    tracer: Tracer, call: _Call, inputs: list[_native.Id], location: str
) -> Exception | None:
    """Runs the graph so far on real samples, until the function has returned and so shown its types.

    Returns the first error that a sample raised on the way, if any.
    """
    flag = _native.Spec("bool", 0, None)

    def learn(
        lists: list[_native.TensorList], importers: list[_native.Importer], indices: list[int], _: Failures
    ) -> list[_native.TensorList]:
        if call.specs is None:
            call.on_thread(call.learn, lists, indices[0])
        return [importers[0].copy_host(flag, [((), b"\1")])]

    graph = tracer.graph.copy()
    value = graph.call(
        {"name": "python", "run": learn, "inputs": len(inputs), "outputs": [flag], "gpu": call.gpu},
        inputs,
        location,
    )[0]
    # Merge the value out through each open conditional, so that the function never sees a sample of another
    # branch.
    for depth, (branch, when) in reversed(list(enumerate(tracer.arms))):
        graph.enter(tracer.arms[depth - 1] if depth else None)
        value = graph.merge(branch, value, (branch, 0)) if when else graph.merge(branch, (branch, 0), value)
    graph.output("reached", value, False)
    first = None
    assert tracer.run_dry is not None
    for error in itertools.islice(
        tracer.run_dry(DryRun(graph, bool(tracer.arms), call.batched)), _MAX_DRY_RUN_STEPS
    ):
        if isinstance(error, GraphError):
            raise error
        first = first or error
        if call.specs is not None:
            break
    return first


def _learn_specs(
    tracer: Tracer, call: _Call, values: Sequence[Value], inputs: list[_native.Id], location: str
) -> tuple[list[_native.Spec], list[Any] | None]:
    """The results' types and any keys. The first trace finds them by a dry run, for later traces too."""
    if tracer.run_dry is None:
        if not tracer.learned_specs:
            raise GraphError(f"{call.name} was not there before")
        return tracer.learned_specs.pop(0)
    error = _dry_run_function(tracer, call, inputs, location)
    specs = call.specs
    if specs is None:
        # No sample showed the types. Assume that the results have the types of the inputs, and let the
        # function's errors be raised with their batches.
        tracer.dry_run_errors.append(
            error or GraphError(f"no sample reached {call.name}; give its types as outputs=fb.Spec(...)")
        )
        alike = [_native.Spec(value.dtype, value.ndim, None) for value in values] or [
            _native.Spec("int64", 0, None)
        ]
        specs = [alike[min(at, len(alike) - 1)] for at in range(call.count)]
    tracer.learned_specs.append((specs, call.keys))
    return specs, call.keys


def python(
    fn: Callable[..., Any],
    *values: Value,
    outputs: Any = 1,
    batched: bool = False,
    device: str = "cpu",
    concurrent: bool = False,
) -> Any:
    """Runs `fn(*values)` for each sample, and gives its result, or a tuple of `outputs` results.

    If `fn` returns a dict, as tokenizers do, the result is a dict with the same keys.

    On the "cpu" it gets NumPy arrays, `str` and `bytes`. On the "gpu" it gets `Tensor`s for
    `from_dlpack`, which are on the host unless the device is CUDA, and may return any array that speaks
    DLPack. With `batched` it is called once for each batch, with stacked arrays, or with lists where
    shapes differ. Its arguments are its own, and its results are copied.

    A transform's functions run on one thread, and take turns with all other Python functions and sources.
    With `concurrent`, several batches may be inside `fn` at once, on different threads.

    The results' dtypes and ranks are found by calling `fn` on the first sample or batch to reach it, and
    are then enforced. To give them instead, make `outputs` a `Spec`, "bytes" or "text", or a list or a
    dict of them.
    """
    tracer, location = current("python"), user_location()
    if not callable(fn):
        raise GraphError(f"python takes a function first, not {fn!r}")
    inputs = [id_of("python", value) for value in values]
    keys = list(outputs) if isinstance(outputs, Mapping) else None
    listed = list(outputs.values()) if keys is not None else outputs
    given = list(listed) if isinstance(listed, (tuple, list)) else [listed]
    specs = None if isinstance(outputs, int) else [_spec.to_native("each of outputs", spec) for spec in given]
    call = _Call(
        fn,
        [Output("an input of python", value.dtype, value._ragged) for value in values],
        _checks.integer("outputs", outputs if specs is None else len(specs), 1, 1000, GraphError),
        _checks.boolean("batched", batched, GraphError),
        _checks.choice("device", device, ("cpu", "gpu"), GraphError) == "gpu",
        f"python (at {location})",
        specs,
        keys,
        []
        if _checks.boolean("concurrent", concurrent, GraphError)
        else [thread_of(fn, tracer.thread), tracer.thread],
    )
    if not call.gpu:
        _frameworks.load("numpy").check(call.inputs)
    call.specs, call.keys = (specs, keys) if specs else _learn_specs(tracer, call, values, inputs, location)
    name = _checks.printable(f"python[{getattr(fn, '__name__', type(fn).__name__)}]")
    ids = tracer.graph.call(
        {
            "name": name,
            "run": tracer.weak_callback(functools.partial(call.on_thread, call.run)),
            "inputs": len(inputs),
            "outputs": call.specs,
            "gpu": call.gpu,
        },
        inputs,
        location,
    )
    results = tuple(Value(tracer.graph, id) for id in ids)
    if call.keys is not None:
        return dict(zip(call.keys, results, strict=True))
    return results[0] if call.count == 1 else results
