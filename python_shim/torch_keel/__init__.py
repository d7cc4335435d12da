"""Keel: a CUDA allocator and FFT operators for PyTorch.

Importing this loads the library, which applies the `KEEL_` variables. It does not start CUDA.
"""

import importlib
import sys
from types import ModuleType
from typing import TypedDict

# `python -m torch_keel` imports this first, and its doctor must run also where loading would fail.
if sys.argv[:1] != ["-m"] or sys.orig_argv[-len(sys.argv)].removeprefix("-m") != __name__:
    import torch

    from torch_keel import _library, devices, events, fft, memory, signal

__version__ = "0.1.0"
__all__ = [
    "__version__",
    "devices",
    "events",
    "fft",
    "install",
    "library_path",
    "memory",
    "signal",
    "status",
]


class _Status(TypedDict):
    version: str
    allocator: str
    cuda: bool
    torch: str
    library: str
    kernel_cache: str


def install(strategy: str) -> None:
    """Choose the CUDA allocator by one of the names that `KEEL_ALLOCATOR` takes, in its place.

    Call it before CUDA starts. Afterwards, naming any allocator but the one in use is an error.
    """
    if not isinstance(strategy, str):
        raise TypeError(f'{strategy!r} is not a strategy. Give a name, such as "paged".')
    _library.api.install(strategy)


def status() -> _Status:
    """The allocator in use, whether this build has CUDA, the versions, and where the files are."""
    return {
        "version": __version__,
        "allocator": _library.api.strategy(),
        "cuda": _library.BUILD["cuda"],
        "torch": str(torch.__version__),
        "library": library_path(),
        "kernel_cache": _library.api.kernel_cache_folder() or "",
    }


def library_path() -> str:
    """The path of libkeel.so, as `torch.ops.load_library` takes it."""
    return str(_library.PATH)


def __getattr__(name: str) -> ModuleType:
    """`distributed` is imported on first use, since DTensors take a second to import."""
    if name != "distributed":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("torch_keel.distributed")
