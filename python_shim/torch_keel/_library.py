"""Loads libkeel.so and calls its C API."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any

import torch

PATH = Path(__file__).with_name("libkeel.so")

_REBUILD = "Rebuild it from Keel's source: pip install ."
_ERRORS = {1: ValueError, 2: torch.OutOfMemoryError, 3: RuntimeError, 4: torch.AcceleratorError}


class _Result(ctypes.Structure):
    _fields_ = (("outcome", ctypes.c_int), ("text", ctypes.POINTER(ctypes.c_char)))


def _read_build() -> dict[str, Any]:
    try:
        build: dict[str, Any] = json.loads(PATH.with_name("build.json").read_text())
    except FileNotFoundError:
        raise ImportError(f"{PATH} has not been built. {_REBUILD}") from None
    # The library checks this too, but cannot load beside a PyTorch that lacks its CUDA libraries.
    if build["torch"] != str(torch.__version__):
        raise ImportError(
            f"Keel was built for PyTorch {build['torch']}, not {torch.__version__}. {_REBUILD}"
        )
    return build


def _to_c(argument: object) -> object:
    if isinstance(argument, str):
        if "\0" in argument:
            raise ValueError(f"{argument!r} contains a null character.")
        return os.fsencode(argument)
    if isinstance(argument, int):
        if not -(2**63) <= argument < 2**63:
            raise ValueError(f"{argument} does not fit in 64 bits.")
        return ctypes.c_int64(argument)
    return argument


def call(name: str, *arguments: object) -> str:
    """Call `keel_<name>` without the GIL, and return its answer or raise its error."""
    function = getattr(_c_api, f"keel_{name}")
    function.restype = _Result
    result = function(*map(_to_c, arguments))
    if not result.text:
        raise MemoryError
    text = os.fsdecode(ctypes.string_at(result.text))
    _c_api.keel_free_text(result.text)
    if result.outcome != 0:
        raise _ERRORS[result.outcome](text)
    return text


def call_json(name: str, *arguments: object) -> Any:  # noqa: ANN401
    """The same for an answer in JSON."""
    return json.loads(call(name, *arguments))


BUILD = _read_build()
torch.ops.load_library(str(PATH))
_c_api = ctypes.CDLL(str(PATH))
call("check_loaded")
