"""What `import torch` runs, through the `torch.backends` entry point.

It stands apart from `torch_keel` so that a program with no Keel variable loads nothing of Keel's,
and so that either package can be imported first.
"""

import functools
import importlib
import os
import sys
from types import ModuleType
from typing import Any

VARIABLES = (
    "KEEL_ALLOCATOR",
    "KEEL_ALLOC_CONF",
    "KEEL_FFT",
    "KEEL_FFT_CACHE_SIZE",
    "KEEL_FFT_CACHE_MEMSIZE",
    "KEEL_CACHE_DIR",
    "KEEL_JIT_DUMP_DIR",
    "KEEL_JIT_REPORT",
    "KEEL_LOG",
)
_BUILD_VARIABLES = ("KEEL_CUDA",)
# How the IPC handles of Keel's pages end, as in allocator/ipc/ipc_handle.cpp.
HANDLE_SUFFIX = b"keel-pages-2"


class LoadError(BaseException):
    """Keel cannot load as its variables ask.

    PyTorch would wrap an `Exception` in its own, whose advice is to turn off autoloading.
    """


def unknown_variables() -> dict[str, str]:
    """Those that are named like Keel's and are not, each with its remedy."""
    named = [name for name in os.environ if name.upper().startswith("KEEL_")]
    return {name: _remedy(name) for name in named if name not in VARIABLES + _BUILD_VARIABLES}


def _remedy(unknown: str) -> str:
    import difflib  # Only a program with such a variable pays for this.

    (meant,) = difflib.get_close_matches(unknown.upper(), VARIABLES, n=1, cutoff=0)
    return f"Unset it, or use {meant}."


@functools.cache  # Both ways of loading Keel call it.
def warn_of_unknown_variables() -> None:
    if "error" in os.environ.get("KEEL_LOG", "").lower():
        return
    for name, remedy in unknown_variables().items():
        print(f"keel warning: {name} is not one of Keel's variables. {remedy}", file=sys.stderr)


def load_sharing() -> ModuleType | None:
    """None if Keel cannot load, as beside another PyTorch than it was built for."""
    try:
        return importlib.import_module("torch_keel.memory._ipc")
    except (ImportError, OSError, RuntimeError):
        return None


def new_shared_cuda(*fields: Any) -> object:  # noqa: ANN401
    """`UntypedStorage._new_shared_cuda`, which loads Keel at the first tensor on Keel's pages.

    PyTorch's allocator opens those only with a permission that Docker and Yama deny by default.
    """
    is_keels = any(isinstance(field, bytes) and field.endswith(HANDLE_SUFFIX) for field in fields)
    if is_keels and (sharing := load_sharing()) and sharing.replaces_torch_import():
        return sharing.open_storage(*fields)
    return importlib.import_module("torch")._C.StorageBase._new_shared_cuda(*fields)


def autoload() -> None:
    """Load Keel if any of its variables is set. Loading is what applies them."""
    importlib.import_module("torch").UntypedStorage._new_shared_cuda = staticmethod(new_shared_cuda)
    warn_of_unknown_variables()
    if any(os.environ.get(name, "").strip() for name in VARIABLES):
        try:
            importlib.import_module("torch_keel")
        except Exception as error:
            raise LoadError(error) from error
