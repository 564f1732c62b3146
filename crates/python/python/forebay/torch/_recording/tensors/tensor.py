"""The tensor that records, and how it becomes real.

It has a shape, strides and a dtype, but no memory. Calls from Python arrive in `__torch_function__`, which
records those that have a handler. For any other call, the very same object turns into an ordinary tensor.
Calls that bypass Python, such as TorchScript's, arrive in `__torch_dispatch__` and get real values too.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from ..state import note_eager
from .calls import Unrecordable
from .expressions import Expression
from .layouts import Layout
from .views import View

Handler: TypeAlias = Callable[[Any, Sequence[Any], Mapping[str, Any]], Any]
"""Takes a function with its arguments, and gives the result. If it raises, it has changed nothing."""

IS_SUPPORTED = hasattr(torch._C, "_swap_tensor_impl") and hasattr(torch._C, "_set_throw_on_mutable_data_ptr")

_CPU = torch.device("cpu")
_handlers: dict[Any, Handler] = {}


def handles(*functions: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _handlers.update(dict.fromkeys(functions, handler))
        return handler

    return register


def named(names: str) -> list[Any]:
    """The methods of `Tensor` and the functions of `torch` that have those names."""
    found = (getattr(owner, name, None) for name in names.split() for owner in (torch.Tensor, torch))
    return [function for function in found if callable(function)]


class _EqualToRealClass(type(torch.Tensor)):  # type: ignore[misc]
    """torchvision looks up `type(x)` in the user's dicts, as in `fill={tv_tensors.Mask: 255}`."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls._real_class

    def __hash__(cls) -> int:
        return hash(cls._real_class)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls._real_class(*args, **kwargs)


class RecordingTensor(torch.Tensor):  # type: ignore[misc]
    """Each instance is of a subclass that stands for one real class.

    This base must not equal `torch.Tensor`, or torchvision would find a mask to be an image as it walks up.
    """

    _real_class: Any
    _view: View | None = None
    _delegate: Any = None
    """The real tensor that answers for this one, while C++ holds this one and it cannot turn real."""

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if handler := _handlers.get(function):
            # If the arguments are wrong, the real call raises the real error.
            try:
                if cls is PlainTensor and len(types) == 1:
                    return handler(function, args, kwargs)
                return _as_torchvision_would(handler, function, types, args, kwargs)
            except Exception:
                pass
        return _call_real(function, args, kwargs, made_real)

    @classmethod
    def __torch_dispatch__(
        cls, function: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # `torch.as_tensor(x, dtype=...)` comes this way, and with it `tv_tensors.Mask(image, dtype=...)`.
        if function is torch.ops.aten._to_copy.default and _is_only_a_cast(kwargs):
            with contextlib.suppress(Exception):
                return _handlers[torch.Tensor.to](torch.Tensor.to, (args[0], kwargs["dtype"]), {"copy": True})
        return _call_real(function, args, kwargs, _delegate_of)

    def as_subclass(self, kind: Any) -> Any:
        view, recording_kind = recording_view(self), _recording_class(kind)
        if view is None or recording_kind is None:
            return made_real(self, f"the class {kind.__name__}").as_subclass(kind)
        return tensor_of(view, recording_kind)

    @classmethod
    def wrap(cls, tensor: Any, like: Any, **options: Any) -> Any:
        """torchvision calls it on the class of a kernel's input, also with an output that is real."""
        return tensor.as_subclass(cls._real_class)

    # These are asked for so often that the way through __torch_function__ would show.

    @property
    def shape(self) -> Any:
        return torch.Size(self._view.layout.shape) if self._view else _delegate_of(self).shape

    @property
    def ndim(self) -> Any:
        return len(self._view.layout.shape) if self._view else _delegate_of(self).ndim

    @property
    def dtype(self) -> Any:
        return self._view.layout.dtype if self._view else _delegate_of(self).dtype


def _is_only_a_cast(options: Mapping[str, Any]) -> bool:
    unchanged = {"device": _CPU, "layout": torch.strided}
    return all(name == "dtype" or value == unchanged.get(name) for name, value in options.items())


class PlainTensor(RecordingTensor, metaclass=_EqualToRealClass):
    _real_class = torch.Tensor


# Some programs go by `type(x).__name__`.
PlainTensor.__name__ = "Tensor"


def tensor_of(view: View, kind: Any = PlainTensor) -> Any:
    shape, strides, dtype = view.layout
    tensor = torch.Tensor._make_wrapper_subclass(
        kind, shape, strides, view.offset, None, dtype, torch.strided, _CPU
    )
    # An extension that asks for the address gets an error, and not a null pointer.
    torch._C._set_throw_on_mutable_data_ptr(tensor)
    tensor._view = view
    return tensor


def new_tensor(images: list[Expression], layout: Layout | None) -> Any:
    if layout is None:
        raise Unrecordable
    return tensor_of(View.of_new(images, layout))


def recording_view(value: object) -> View | None:
    """None unless it is a tensor that is still recording."""
    view = value._view if isinstance(value, RecordingTensor) else None
    return view if view is not None and view.storage.images else None


def view_of(value: object) -> View:
    if (view := recording_view(value)) is None:
        raise Unrecordable
    return view


def _tv_classes() -> tuple[Any, ...]:
    """torchvision's subclasses that hold nothing but their values."""
    module = sys.modules.get("torchvision.tv_tensors")
    return (module.Image, module.Mask, module.Video) if module else ()


@functools.lru_cache(maxsize=64)
def _recording_class(kind: Any) -> Any:
    kind = getattr(kind, "_real_class", kind)
    if kind is torch.Tensor:
        return PlainTensor
    if kind in _tv_classes():
        return _EqualToRealClass(kind.__name__, (RecordingTensor, kind), {"_real_class": kind})
    return None


def _as_torchvision_would(
    handler: Handler, function: Any, types: Sequence[type], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """A call on one of torchvision's subclasses gives a plain tensor, with a few exceptions."""
    if not (kinds := set(types) - {torch.Tensor}):
        return handler(function, args, kwargs)
    rules = sys.modules["torchvision.tv_tensors._torch_function_helpers"]
    (kind,) = kinds
    if kind not in _tv_classes() or (rules._must_return_subclass() and handler is not _ask):
        raise Unrecordable
    result = handler(function, args, kwargs)
    if not isinstance(result, torch.Tensor):
        return result
    wanted = kind if function in rules._FORCE_TORCHFUNCTION_SUBCLASS else torch.Tensor
    return result if type(result) == wanted else result.as_subclass(wanted)  # noqa: E721


_PROPERTIES = "device layout requires_grad grad grad_fn is_leaf is_cpu is_cuda is_meta is_nested is_sparse"


@handles(
    *named("size stride storage_offset dim ndimension numel nelement element_size __len__ get_device"),
    *named("is_contiguous is_floating_point is_complex"),
    *(getattr(torch.Tensor, name).__get__ for name in f"{_PROPERTIES} is_quantized nbytes itemsize".split()),
)
def _ask(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Questions whose answers do not depend on the values."""
    view_of(args[0])
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args, **kwargs)


def _new_real(tensor: Any, cause: str) -> Any:
    """A real tensor with the same memory and layout."""
    if tensor._delegate is not None:
        return tensor._delegate.detach()
    if (view := tensor._view) is None:
        # Someone gave this class to a real tensor, as `real.as_subclass(type(recording))` does.
        with torch._C._DisableTorchDispatch():
            return tensor.detach()
    if any(image.file_bytes for image in view.storage.images):
        note_eager(f"{cause} needs the tensor's values")
    return view.made_real()


def _delegate_of(tensor: Any, cause: str = "a call") -> Any:
    if tensor._delegate is None:
        with torch._C.DisableTorchFunction():
            tensor._delegate, tensor._view = _new_real(tensor, cause), None
    return tensor._delegate


def made_real(tensor: Any, cause: str) -> Any:
    """Turns the object into an ordinary tensor and gives it back, or else gives its delegate."""
    with torch._C.DisableTorchFunction():
        if tensor._use_count() > 1 or (tensor._delegate is not None and tensor._delegate.requires_grad):
            delegate = _delegate_of(tensor, cause)
            kind = tensor._real_class
            return delegate if kind is torch.Tensor else delegate.as_subclass(kind)
        torch._C._swap_tensor_impl(tensor, _new_real(tensor, cause))
    tensor.__class__ = tensor._real_class
    for name in "_view", "_delegate":
        vars(tensor).pop(name, None)
    return tensor


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """An argument, with `replace` applied to each recording tensor in it."""
    if isinstance(value, RecordingTensor):
        return replace(value)
    if isinstance(value, (list, tuple)):
        items = [_replaced(item, replace) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return items if isinstance(value, list) else tuple(items)
    return value


def _call_real(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], real: Callable[[Any, str], Any]
) -> Any:
    name = getattr(function, "__name__", "")
    cause = f"torch's {function.__self__.__name__ if name in ('__get__', '__set__') else name}"
    found: list[tuple[Any, Any]] = []

    def replace(tensor: Any) -> Any:
        found.append((tensor, real(tensor, cause)))
        return found[-1][1]

    args, kwargs = _replaced(args, replace), {key: _replaced(value, replace) for key, value in kwargs.items()}
    # If the tensor lies in another kind of container, __torch_dispatch__ has to find it.
    with contextlib.nullcontext() if found else torch._C.DisableTorchFunctionSubclass():
        result = function(*args, **kwargs)
    # A call that gives back its argument must not give away a delegate.
    return next((given for given, used in found if used is result), result)
