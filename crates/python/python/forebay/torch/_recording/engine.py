"""Forebay's engine for recorded batches: one set of threads and pools, and a plan for each graph."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ... import _native
from ..._array import ragged
from ..._programs import run_program
from ..._runner import Runner, Settings
from ..._trace import Sample, Traced, trace_generated
from ..._value import Value, apply
from .._translated import _SAMPLING
from .tensors.programs import Format

_MOST_PLANS = 32


def _formatted(image: Value, format: Format) -> Value:
    if format.levels is not None:
        dtype, levels = format.levels
        image = apply(
            "normalize",
            [image],
            numbers={"mean": 0, "std": 1},
            dtype=dtype,
            channels_last=format.is_interleaved,
            levels=np.frombuffer(levels, np.float32).tolist(),
        )
    elif not format.is_interleaved:
        image = image.permute(2, 0, 1)
    return ragged(image) if format.is_ragged else image


def _trace_views(mode: str, formats: tuple[Format, ...]) -> Traced:
    programs = [f"program {at}" for at in range(len(formats))]

    def transform(sample: Sample) -> list[Value]:
        # Pillow turns a TIFF upright as it loads it, and no other format. It clips 16-bit gray at 255.
        image = apply(
            "decode_image",
            [sample["file"]],
            mode=mode,
            exif_transpose=False,
            tiff_transpose=True,
            clip_gray=True,
            max_pixels=2**28,
        )
        pairs = zip(programs, formats, strict=True)
        return [_formatted(run_program(image, sample[program]), format) for program, format in pairs]

    fields = [(name, _native.Spec("bytes", 1, None)) for name in ("file", *programs)]
    return trace_generated(transform, fields)


def _borrowed(data: Any) -> _native._NumpyBytes:
    return {"owner": data, "address": data.ctypes.data, "len": data.nbytes}


class ReplayEngine(Runner):
    """`data` is a batch's files as one NumPy array of bytes, which the engine reads in place."""

    _engine: _native.FedLoader

    def __init__(self, device: str) -> None:
        upload = trace_generated(lambda sample: sample["bulk"], [("bulk", _native.Spec("uint8", 1, None))])
        self._start(
            Settings(device, "torch", 0, None, None),
            upload,
            lambda graph, options: _native.FedLoader(None, graph, _SAMPLING, options),
        )
        engine = self._engine  # The cache must not hold `self`, or dropping it would not end the threads.
        self._upload = engine.plan(upload.graph)
        self.plan = functools.lru_cache(_MOST_PLANS)(lambda *key: engine.plan(_trace_views(*key).graph))

    def start_views(self, mode: str, formats: tuple[Format, ...], data: Any, bounds: bytes) -> _native.Feed:
        return self._engine.start(self.plan(mode, formats), _borrowed(data), bounds)

    def start_upload(self, data: Any) -> _native.Feed:
        return self._engine.start(self._upload, _borrowed(data), np.array([0, len(data)], np.int64).tobytes())
