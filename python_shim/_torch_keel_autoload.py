"""What `import torch` runs, through the `torch.backends` entry point.

It stands apart from `torch_keel` so that a program with no Keel variable loads nothing of Keel's,
and so that either package can be imported first.
"""

import importlib
import os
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
# How the IPC handles of Keel's pages end, as in allocator/ipc/ipc_handle.cpp.
HANDLE_SUFFIX = b"keel-pages-2"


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
    if any(os.environ.get(name, "").strip() for name in VARIABLES):
        importlib.import_module("torch_keel")
