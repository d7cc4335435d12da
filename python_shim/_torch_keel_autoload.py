"""What `import torch` runs, through the `torch.backends` entry point.

It stands apart from `torch_keel` so that a program with no Keel variable loads nothing of Keel's,
and so that either package can be imported first.
"""

import importlib
import os

VARIABLES = (
    "KEEL_ALLOCATOR",
    "KEEL_ALLOC_CONF",
    "KEEL_FFT",
    "KEEL_FFT_CACHE_SIZE",
    "KEEL_FFT_CACHE_MEMSIZE",
    "KEEL_CACHE_DIR",
    "KEEL_LOG",
)


def autoload() -> None:
    """Load Keel if any of its variables is set. Loading is what applies them."""
    if any(os.environ.get(name, "").strip() for name in VARIABLES):
        importlib.import_module("torch_keel")
