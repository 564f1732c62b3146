"""Imports forebay.torch as soon as the process has imported torch.

`python -m forebay.torch` puts this folder on PYTHONPATH, so that Python runs this file as it starts.
"""

import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType


class _AfterTorch:
    """A finder that finds only torch, and leaves the work to the other finders."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            execute(module)
            # The program may have started the Python of another environment.
            if module.__name__ == "torch" and importlib.util.find_spec("forebay"):
                importlib.import_module("forebay.torch")

        spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def _run_the_hidden_sitecustomize() -> None:
    """Runs the file of the same name that Python would have run in place of this one."""
    here = os.path.dirname(__file__)
    later = sys.path[sys.path.index(here) + 1 :]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [path for path in later if path != here])
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _AfterTorch())
_run_the_hidden_sitecustomize()
