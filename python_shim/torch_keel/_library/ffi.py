"""Binds Python declarations to the entry points of libkeel.so.

The library deduces each entry point's signature from its C++ function. A declaration is bound only
if it spells the same one: the names and types of its parameters and of its result's fields. So a
disagreement stops the import on any machine, even for a call that only a GPU can make.

Calls go through ctypes and not the dispatcher, so they release the GIL and no dispatch mode sees
them. They share no state, so a finalizer or a signal handler may make one during another.
"""

import ctypes
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import torch

from torch_keel._library.codec import Buffers, Codec, Pointer, Value, codec_for, decode_str
from torch_keel._library.loader import HOW_TO_REBUILD, LIBRARY, PATH

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_ERRORS = {
    b"ValueError": ValueError,
    b"OutOfMemoryError": torch.OutOfMemoryError,
    b"AcceleratorError": torch.AcceleratorError,
    b"RuntimeError": RuntimeError,
}


class _CallResult(ctypes.Structure):
    """As in plugin/bindings/c_api/registry.cpp."""

    _fields_ = (("error", ctypes.c_char_p), ("value", Value))


class _EntryPoint(NamedTuple):
    signature: str
    address: Pointer


_list_entry_points = ctypes.CFUNCTYPE(ctypes.c_void_p)(("keel_list_entry_points", LIBRARY))
_call = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)(("keel_call", LIBRARY))
_free_result = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("keel_free_result", LIBRARY))


def _take_result(address: int | None, codec: Codec) -> Any:  # noqa: ANN401
    """Returns a call's value or raises its error, and frees the library's copy."""
    if address is None:
        raise MemoryError
    try:
        result = _CallResult.from_address(address)
        if result.error is not None:
            raise _ERRORS[result.error](decode_str(result.value))
        return codec.decode(result.value)
    finally:
        _free_result(address)


ENTRY_POINTS: dict[str, _EntryPoint] = {
    each.signature.partition("(")[0]: each
    for each in _take_result(_list_entry_points(), codec_for(list[_EntryPoint]))
}


def entry_point(declaration: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Replaces an annotated function without a body by the library's function of that name.

    Raises:
        ImportError: If the library has no such function, or it has another signature.
    """
    name, declared = declaration.__name__, inspect.signature(declaration)
    parameters = [codec_for(each.annotation) for each in declared.parameters.values()]
    result = codec_for(declared.return_annotation)
    types = ", ".join(codec.name for codec in parameters)
    expected = f"{name}({', '.join(declared.parameters)}): ({types}) -> {result.name}"
    found, address = ENTRY_POINTS.get(name, ("no such function", 0))
    if found != expected:
        raise ImportError(
            f"torch_keel expects {expected}, but {PATH} has {found}. {HOW_TO_REBUILD}"
        )
    argument_array = Value * len(parameters)

    @functools.wraps(declaration)
    def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        given = declared.bind(*args, **kwargs).args if kwargs else args
        buffers: Buffers = []
        values = [codec.encode(arg, buffers) for codec, arg in zip(parameters, given, strict=True)]
        value: _Result = _take_result(_call(address, argument_array(*values)), result)
        return value

    return call
