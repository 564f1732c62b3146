"""Finding code that can tell a recording tensor from a real one.

The class of a recording tensor passes `isinstance` and `==`, but Python lets nothing pass `is`. A dataset
with `if type(x) is torch.Tensor` would silently take the other branch, so such a program gets real tensors.
"""

from __future__ import annotations

import dis
import gc
import sys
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


def identity_check() -> EagerNote | None:
    """Looks through the program's own functions. Which of them a dataset will call cannot be known."""
    functions = [each for each in gc.get_objects() if type(each) is FunctionType]
    namespaces = {id(function.__globals__): function.__globals__ for function in functions}
    own = {
        key
        for key, namespace in namespaces.items()
        if is_users(str(namespace.get("__name__")), str(namespace.get("__file__")))
    }
    for function in functions:
        if id(function.__globals__) in own and (
            line := _line_of_check(function.__code__, function.__globals__)
        ):
            return EagerNote(_REASON, function.__code__.co_filename, line)
    return None
