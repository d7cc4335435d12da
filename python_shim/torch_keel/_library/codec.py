"""Converts between Python's values and the C API's, as a type annotation directs.

plugin/bindings/c_api/value.h is the other half, and lists each type's layout.
"""

import ctypes
import functools
import os
import typing
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NewType, NoReturn

Pointer = NewType("Pointer", int)
"""An address that only C code may follow. 0 is the null pointer."""


class Value(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int64), ("data", ctypes.c_void_p))


# An encoder appends what its Value points to. The caller keeps the list until the call returns.
Buffers = list[object]


def _unsupported(*_: object) -> NoReturn:
    raise TypeError("The C API cannot pass this type in this direction.")


class Codec(NamedTuple):
    name: str  # As the library spells the type in a signature.
    encode: Callable[[Any, Buffers], Value] = _unsupported
    decode: Callable[[Value], Any] = _unsupported


def _encode_int(number: int, _: Buffers) -> Value:
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"{number} does not fit in 64 bits.")
    return Value(number)


def _encode_array(array: "ctypes.Array[Any]", buffers: Buffers) -> Value:
    buffers.append(array)
    return Value(len(array), ctypes.addressof(array))


def _encode_bytes(data: bytes, buffers: Buffers) -> Value:
    return _encode_array((ctypes.c_char * len(data)).from_buffer_copy(data), buffers)


def _encode_str(text: str, buffers: Buffers) -> Value:
    if "\0" in text:
        raise ValueError(f"{text!r} contains a null character.")
    return _encode_bytes(os.fsencode(text), buffers)


def decode_str(value: Value) -> str:
    return os.fsdecode(ctypes.string_at(value.data, value.number))


def _items(value: Value) -> Sequence[Value]:
    return (Value * value.number).from_address(value.data)[:] if value.number else []


def _list_codec(item: Codec) -> Codec:
    def encode(items: Sequence[object], buffers: Buffers) -> Value:
        encoded = [item.encode(each, buffers) for each in items]
        return _encode_array((Value * len(encoded))(*encoded), buffers)

    return Codec(f"list[{item.name}]", encode, lambda value: list(map(item.decode, _items(value))))


def _optional_codec(item: Codec) -> Codec:
    def decode(value: Value) -> object:
        return item.decode(_items(value)[0]) if value.number else None

    return Codec(f"{item.name} | None", decode=decode)


def _record_codec(record: Callable[..., object]) -> Codec:
    fields = {name: codec_for(hint) for name, hint in record.__annotations__.items()}

    def decode(value: Value) -> object:
        pairs = zip(fields.values(), _items(value), strict=True)
        return record(*[codec.decode(item) for codec, item in pairs])

    names = ", ".join(f"{name}: {codec.name}" for name, codec in fields.items())
    return Codec(f"{{{names}}}", decode=decode)


_SCALARS: dict[object, Codec] = {
    None: Codec("None", decode=lambda value: None),
    bool: Codec("bool", lambda flag, _: Value(bool(flag)), lambda value: value.number != 0),
    int: Codec("int", _encode_int, lambda value: value.number),
    Pointer: Codec("Pointer", _encode_int, lambda value: value.number),
    str: Codec("str", _encode_str, decode_str),
    bytes: Codec("bytes", _encode_bytes),
}


@functools.cache
def codec_for(annotation: Any) -> Codec:  # noqa: ANN401
    """The codec of a scalar type, `list[T]`, `T | None` or a NamedTuple."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is list:
        return _list_codec(codec_for(arguments[0]))
    if arguments[1:] == (type(None),):
        return _optional_codec(codec_for(arguments[0]))
    if hasattr(annotation, "_fields"):
        return _record_codec(annotation)
    raise TypeError(f"The C API has no type for {annotation!r}.")
