"""The private C API. Most entry points need a GPU, but their declarations and types do not."""

import ctypes
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from torch.utils._python_dispatch import TorchDispatchMode

from support import run_python
from torch_keel._library import api, ffi
from torch_keel._library.codec import Pointer, Value, codec_for


def test_python_declares_exactly_the_entry_points_of_the_library():
    declared = {
        name: value.__wrapped__
        for name, value in vars(api).items()
        if hasattr(value, "__wrapped__")
    }
    assert declared.keys() == ffi.ENTRY_POINTS.keys()
    for declaration in declared.values():
        ffi.entry_point(declaration)  # Raises unless the two signatures are the same.


class SwappedMemory(NamedTuple):
    total: int
    free: int


def other_parameter_type(device: str) -> api.DeviceMemory: ...
def other_parameter_name(index: int) -> api.DeviceMemory: ...
def more_parameters(device: int, stream: int) -> api.DeviceMemory: ...
def other_field_order(device: int) -> SwappedMemory: ...
def optional_result(device: int) -> api.DeviceMemory | None: ...


@pytest.mark.parametrize(
    "declaration",
    [
        other_parameter_type,
        other_parameter_name,
        more_parameters,
        other_field_order,
        optional_result,
    ],
)
def test_a_declaration_that_differs_from_the_librarys_is_refused(declaration):
    with pytest.raises(ImportError, match="has no such function"):
        ffi.entry_point(declaration)
    declaration.__name__ = "device_memory"
    with pytest.raises(ImportError, match=r"has device_memory\(device\): \(int\) -> \{free: int, "):
        ffi.entry_point(declaration)


ECHO_SOURCE = """
#include "plugin/bindings/c_api/value.h"
using namespace keel::c_api;
static ValueStorage storage;
template <typename T> T decode(Value value) { return Codec<T>::decode(value); }
template <typename T> Value encode(T value) { return Codec<T>::encode(value, storage); }

extern "C" Value echo(const Value* given) {
  const auto record = std::tuple{
      field<"flag">(decode<bool>(given[0])), field<"number">(decode<long>(given[1])),
      field<"pointer">(decode<void*>(given[2])), field<"text">(decode<std::string>(given[3])),
      field<"data">(decode<Bytes>(given[4]).content),
      field<"items">(decode<std::vector<long>>(given[5]))};
  const auto result = std::vector{std::optional(record), {}};
  return encode(std::tuple{field<"name">(Codec<std::decay_t<decltype(result)>>::name()),
                           field<"records">(result)});
}
"""


class Record(NamedTuple):
    flag: bool
    number: int
    pointer: Pointer
    text: str
    data: str
    items: list[int]


class Echo(NamedTuple):
    name: str
    records: list[Record | None]


def test_every_type_has_the_same_name_and_layout_on_both_sides(tmp_path):
    root, library = Path(__file__).parents[2], tmp_path / "echo.so"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-I", root, "-xc++", "-", "-o", library]
    subprocess.run(command, input=ECHO_SOURCE, text=True, check=True)
    echo = ctypes.CDLL(str(library)).echo
    echo.restype = Value

    for record in (
        Record(True, -(2**63), 2**47, "π \udcff\n", "with\0null", [3, -1, 2**63 - 1]),
        Record(False, 0, 0, "", "", []),
    ):
        arguments, buffers = record._replace(data=record.data.encode()), []
        types = (bool, int, Pointer, str, bytes, list[int])
        values = [codec_for(t).encode(a, buffers) for t, a in zip(types, arguments, strict=True)]
        name, records = codec_for(Echo).decode(echo((Value * len(values))(*values)))
        assert name == codec_for(list[Record | None]).name
        assert records == [record, None]


def test_arguments_are_checked_before_the_call():
    with pytest.raises(ValueError, match="does not fit in 64 bits"):
        api.device_memory(2**64)
    with pytest.raises(ValueError, match="shorter"):
        api.device_memory()
    assert api.parse_gpu_size(text="2GiB") == 2**31


def test_a_waiting_call_releases_the_gil():
    program = """
import threading, time
from torch_keel._library import api
thread = threading.Thread(target=lambda: print(api.events_take_callbacks()))
thread.start()
time.sleep(0.1)
api.events_close_callbacks()
"""
    assert run_python("-c", program).stdout == "[]\n"


def test_no_dispatch_mode_sees_a_call():
    class Refuse(TorchDispatchMode):
        def __torch_dispatch__(self, *_, **__):
            raise AssertionError

    with Refuse():
        assert api.parse_gpu_size("1MiB") == 2**20


def test_a_call_between_any_two_steps_of_another_leaves_its_result_alone():
    """A signal handler or a finalizer can make one."""

    def interrupt(*_):
        api.device_ids()

    expected = api.strategy()
    sys.setprofile(interrupt)
    try:
        result = api.strategy()
    finally:
        sys.setprofile(None)
    assert result == expected
