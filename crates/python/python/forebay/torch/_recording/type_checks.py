"""Finding code that can tell a recording tensor from a real one.

The class of a recording tensor passes `isinstance` and `==`, but Python lets nothing pass `is`. A dataset
with `if type(x) is torch.Tensor` would silently take the other branch, so such a program gets real tensors.
"""

from __future__ import annotations

import dis
import functools
import gc
import itertools
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch

from .state import EagerNote, is_users

_IS = dis.opmap["IS_OP"]
_REASON = "`type(x) is Tensor` would be false for a tensor that records. Use isinstance there"


def _is_tensor_class(value: object) -> bool:
    """Only these classes have recording counterparts."""
    module = sys.modules.get("torchvision.tv_tensors")
    kinds = (torch.Tensor, module.Image, module.Mask, module.Video) if module else (torch.Tensor,)
    return any(value is kind for kind in kinds)


def _line_of_check(code: CodeType, namespace: dict[str, Any]) -> int | None:
    """The line of an `is` that has a class of tensors on its right, or on its left before `type(...)`."""
    if _IS in code.co_code[::2]:
        lines = dict(dis.findlinestarts(code))
        value, line, line_of_left_operand = None, code.co_firstlineno, None
        for step in dis.get_instructions(code):
            line = lines.get(step.offset) or line
            if step.opname == "EXTENDED_ARG":
                continue
            if _is_tensor_class(value) and step.argval == "type":
                line_of_left_operand = line
            if step.opcode == _IS and (_is_tensor_class(value) or line == line_of_left_operand):
                return line
            if not step.opname.startswith("LOAD_") or step.opname == "LOAD_CONST":
                value = None
            elif step.argval == "Tensor":  # By its name, as the function may import torch itself.
                value = torch.Tensor
            elif step.opname == "LOAD_ATTR":
                value = vars(value).get(step.argval) if type(value) is ModuleType else None
            else:
                value = namespace.get(step.argval)
    nested = (_line_of_check(each, namespace) for each in code.co_consts if type(each) is CodeType)
    return next(filter(None, nested), None)


def _is_own(namespace: dict[str, Any]) -> bool:
    return is_users(str(namespace.get("__name__")), str(namespace.get("__file__")))


def _named_objects() -> Iterator[object]:
    """Those of the program's modules and their classes, which the collector omits after `gc.freeze`."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and _is_own(vars(module)):
            for value in list(vars(module).values()):
                yield from list(vars(value).values()) if issubclass(type(value), type) else (value,)


def _codes_with_namespaces() -> Iterator[tuple[CodeType, dict[str, Any]]]:
    """Running code counts too, as it holds the functions that a script has yet to define."""
    yield from ((frame.f_code, frame.f_globals) for frame, _ in traceback.walk_stack(sys._getframe()))
    functions = [
        each for each in itertools.chain(gc.get_objects(), _named_objects()) if type(each) is FunctionType
    ]
    yield from ((function.__code__, function.__globals__) for function in functions)


def search() -> EagerNote | None:
    """Looks through all of the program's own functions. Which of them a dataset will call cannot be known."""
    is_own: dict[int, bool] = {}
    for code, namespace in _codes_with_namespaces():
        if (key := id(namespace)) not in is_own:
            is_own[key] = _is_own(namespace)
        if is_own[key] and (line := _line_of_check(code, namespace)):
            return EagerNote(_REASON, code.co_filename, line)
    return None


@functools.lru_cache(maxsize=1)
def _search_for(modules: int, running: frozenset[CodeType]) -> EagerNote | None:
    return search()


def identity_check() -> EagerNote | None:
    """A search walks Python's whole heap, which a loop that makes many small loaders should not repeat.

    New code comes with an import, or with a notebook's next cell, which then is running.
    """
    running = frozenset(frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return _search_for(len(sys.modules), running)
