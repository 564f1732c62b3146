"""Where the drop-in's batches are made, where they arrive, and moving them there."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .. import _checks, _devices, _frameworks, _moving, _native
from .._errors import DeviceError


@dataclass(frozen=True)
class Placement:
    runs_on: str
    """The device of Forebay's engine."""
    arrives_on: str
    """The device of torch's tensors."""


def check_device(device: object) -> None:
    if not re.fullmatch(r"auto|cpu|(cuda|wgpu)(:\d+)?", _devices.name_of(device)):
        _checks.choice("device", device, ("auto", "cpu", "cuda", "cuda:N", "wgpu", "wgpu:N"))


def place(device: object) -> Placement:
    name = _devices.name_of(device)
    if not name.startswith(("auto", "cuda")) or not torch.cuda.is_available():
        if name.startswith("cuda"):
            raise DeviceError(f'torch cannot use {name}. The device "cpu" needs no GPU')
        return Placement(name, "cpu")
    if name in ("auto", "cuda"):
        name = f"cuda:{_devices.choose_for_torch()}"
    # With ROCm, torch calls AMD's GPUs "cuda".
    return Placement(name if torch.version.hip is None and _is_usable(name) else "cpu", name)


@functools.cache
def _is_usable(gpu: str) -> bool:
    """An old GPU or driver is not."""
    try:
        _native.Transfer(gpu)
    except DeviceError:
        return False
    return True


class Arrival:
    """Moves the host tensors of a batch on the calling thread. They are finished when it returns."""

    def __init__(self, placement: Placement) -> None:
        self._device = placement.arrives_on
        transfer = _native.Transfer(self._device if placement.runs_on == self._device else "cpu")
        self._uploader = _moving.Uploader(transfer, _frameworks.load("torch"), self._device)

    def __call__(self, batch: Any) -> Any:
        importer = self._uploader.transfer.importer()

        def move(leaf: Any) -> Any:
            if isinstance(leaf, torch.Tensor):
                return self._uploader.move(importer, leaf) if leaf.is_cpu else leaf
            # PyTorch leaves arrays as they are. An object such as a graph or an encoding moves itself.
            moves_itself = callable(getattr(leaf, "to", None)) and not isinstance(leaf, (np.ndarray, type))
            return leaf.to(self._device) if moves_itself and self._device != "cpu" else leaf

        return _moving.map_items(move, batch, "to")
