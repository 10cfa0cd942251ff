"""Unpickle tensors and plain containers. No class or function that the pickle names is imported or called."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

import torch
from torch import Tensor

type StorageLoader = Callable[[str, torch.dtype, int], Tensor]
"""Maps a storage's key, dtype and element count to a one-dimensional tensor."""

_STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "ComplexDoubleStorage": torch.complex128,
    "ComplexFloatStorage": torch.complex64,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
    "UntypedStorage": torch.uint8,
}
_STORAGE_MODULES = ("torch", "torch.cuda", "torch.storage")


def _restore_tensor(storage: Tensor, offset: int, size: Any, stride: Any, *extras: Any) -> Tensor:
    """`extras` are `requires_grad`, the backward hooks, and flags if the view is negated or conjugated."""
    if any(extras[2:]):
        raise NotImplementedError("it holds a lazily negated or conjugated tensor")
    return Tensor.as_strided(storage, size, stride, offset)


def _restore_tensor_from_bytes(storage: Tensor, *arguments: Any) -> Tensor:
    """Dtypes without a storage class, such as uint32 and float8, are passed as the sixth argument."""
    return _restore_tensor(Tensor.view(storage, arguments[5]), *arguments[:5], *arguments[6:])


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "__builtin__.set": set,
    "_codecs.encode": lambda text, _encoding: str.encode(text, "latin-1"),  # bytes, in pickle protocol 2
    "torch.Size": torch.Size,
    "torch._utils._rebuild_tensor_v2": _restore_tensor,
    "torch._utils._rebuild_tensor_v3": _restore_tensor_from_bytes,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, _subclass, arguments, _state: rebuild(*arguments),
}


class Placeholder:
    """Replaces every other class and function. Keeps pickled attributes; discards arguments and items."""

    def __init__(self, *_: Any) -> None:
        pass

    __setitem__ = append = extend = add = __init__

    def __call__(self, *_: Any) -> "Placeholder":
        return Placeholder()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


class _Constructor:
    """Wraps a shared function, whose attributes a pickle's BUILD opcode could otherwise overwrite."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __setstate__(self, state: Any) -> None:
        raise pickle.UnpicklingError("the pickle sets attributes of a function")


class RestrictedUnpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes], load_storage: StorageLoader) -> None:
        super().__init__(stream, encoding="utf-8")
        self._load_storage = load_storage
        self.replaced_globals: list[str] = []
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module in _STORAGE_MODULES and name in _STORAGE_DTYPES:
            return _STORAGE_DTYPES[name]
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        if constructor := _CONSTRUCTORS.get(f"{module}.{name}"):
            return _Constructor(constructor)
        self.replaced_globals.append(f"{module}.{name}")
        return Placeholder

    def persistent_load(self, persistent_id: Any) -> Any:
        match persistent_id:
            case ("storage", torch.dtype() as dtype, str(key), _, int(element_count), *view) if not any(view):
                if key not in self.storages:
                    self.storages[key] = self._load_storage(key, dtype, element_count)
                return self.storages[key]
            case ("module", *_):  # how the legacy format refers to a subclass of nn.Module
                return Placeholder
        raise NotImplementedError("it holds a quantized or otherwise unknown kind of tensor storage")
