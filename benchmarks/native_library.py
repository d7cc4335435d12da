"""Calls the C++ half of the benchmarks, whose sources are in native/."""

import ctypes
import functools
import sys
from pathlib import Path

import torch

FOLDER = Path(__file__).resolve().parents[1] / "build/cmake/benchmarks"


def _path(library: str) -> Path:
    return FOLDER / f"lib{library}_bench.so"


def require(library: str = "allocator") -> None:
    if not _path(library).exists():
        sys.exit(f"{_path(library)} has not been built. Run: make bench")


@functools.cache
def _load(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(_path(library)))


def call(name: str, *arguments: object, library: str = "allocator") -> None:
    """Call `bench_<name>`, and raise its error."""
    function = getattr(_load(library), f"bench_{name}")
    function.restype = ctypes.c_char_p
    error = function(*(ctypes.c_int64(a) if isinstance(a, int) else a for a in arguments))
    if error is not None:
        text = error.decode(errors="replace")
        raise (torch.OutOfMemoryError if "out of memory" in text.lower() else RuntimeError)(text)


def start() -> None:
    """Make the context and the streams, and leave the allocator cold."""
    torch.cuda.init()
    call("start")
