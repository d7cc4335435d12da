"""What `import torch` runs, through the `torch.backends` entry point.

It stands apart from `torch_keel` so that a program with no Keel variable loads nothing of Keel's,
and so that either package can be imported first.
"""

import functools
import importlib
import os
import re
import sys
from types import ModuleType, TracebackType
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
# The variables that switch a part of Keel on, each with the values that leave it off, as in
# plugin/settings/. The others only adjust a part that is on.
_FALSE = "(0|false|off|no)"
_OFF_VALUES = {
    "KEEL_ALLOCATOR": "native",
    "KEEL_ALLOC_CONF": rf"cpu\s*[:=]\s*{_FALSE}",
    "KEEL_FFT": _FALSE,
}
_STRATEGIES = ("paged", "round", "naive", "unpooled", "guard", "native")
_KEYS = ("limit", "page_size", "spill", "round_to", "linear_cutoff", "reserve", "pinned", "cpu")
# What people put beside a key when they make a variable of it, as in KEEL_GPU_MEMORY_LIMIT.
_MEMORY_WORDS = {"ALLOC", "ALLOCATOR", "CONF", "CUDA", "GPU", "MEM", "MEMORY", "POOL", "SIZE"}
# Keel cannot load here. A wrong setting is a ValueError instead.
_LOAD_ERRORS = (ImportError, OSError, RuntimeError)
_PREFIX = "KEEL_"
_BUILD_VARIABLES = ("KEEL_CUDA", "KEEL_BUILD_PYTHONPATH")
# How the IPC handles of Keel's pages end, as in allocator/ipc/ipc_handle.cpp.
HANDLE_SUFFIX = b"keel-pages-2"


def _value(name: str) -> str:
    return os.environ.get(name, "").strip().strip("\"'").strip()


def is_switched_on() -> bool:
    """Whether the variables ask Keel to change a program that never calls it."""
    return not all(
        re.fullmatch(f"({off})?", _value(name).lower()) for name, off in _OFF_VALUES.items()
    )


def unknown_variables() -> dict[str, str | None]:
    """Those that are named like Keel's and are not, each with what was probably meant."""
    named = [name for name in os.environ if name.upper().startswith(_PREFIX)]
    return {name: _meant_by(name) for name in named if name not in VARIABLES + _BUILD_VARIABLES}


def _words(name: str) -> set[str]:
    return set(name.upper().removeprefix(_PREFIX).split("_"))


def _meant_by(unknown: str) -> str | None:
    """Judges by its value, by its spelling and by its words, with the surest sign first."""
    import difflib  # Only a program with such a variable pays for this.

    value, words = _value(unknown), _words(unknown)
    if value.lower() in _STRATEGIES:
        return "KEEL_ALLOCATOR"
    if re.match(rf"({'|'.join(_KEYS)})\s*[:=]", value.lower()):
        return "KEEL_ALLOC_CONF"
    keys = [key for key in _KEYS if _words(key) <= words <= _words(key) | _MEMORY_WORDS]
    if keys:
        return f"KEEL_ALLOC_CONF={keys[0]}:{value.replace(' ', '') or 'VALUE'}"
    endings = [name.removeprefix(_PREFIX) for name in VARIABLES]
    close = difflib.get_close_matches(unknown.upper().removeprefix(_PREFIX), endings, n=1)
    close += [name for name in endings if words <= _words(name) or words >= _words(name)]
    return _PREFIX + close[0] if close else None


@functools.cache  # Both ways of loading Keel call it.
def warn_of_misspelt_variables() -> None:
    """Other programs are called Keel too, so a name that is like none of Keel's may be theirs."""
    for name, meant in unknown_variables().items():
        if meant:
            warning = f"{name} is not one of Keel's variables. Unset it, or use {meant}."
            print(f"keel warning: {warning}", file=sys.stderr)


def _report_in_place_of_pytorchs(error: Exception) -> None:
    """PyTorch wraps it in an error that advises to turn off autoloading, and people read that.

    Only what is no `Exception` would get past PyTorch, and that hangs a pool of workers.
    """
    report = sys.excepthook

    def hook(kind: type[BaseException], value: BaseException, trace: TracebackType | None) -> None:
        if value.__cause__ is error:
            report(type(error), error, error.__traceback__)
        else:
            report(kind, value, trace)

    sys.excepthook = hook


def load_sharing() -> ModuleType | None:
    """None if Keel cannot load, as beside another PyTorch than it was built for."""
    try:
        return importlib.import_module("torch_keel.memory._ipc")
    except _LOAD_ERRORS:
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
    """Load Keel if any of its variables is set. Loading is what applies them.

    If they switch nothing on, the program can do without a library that does not load.
    """
    importlib.import_module("torch").UntypedStorage._new_shared_cuda = staticmethod(new_shared_cuda)
    warn_of_misspelt_variables()
    if any(os.environ.get(name, "").strip() for name in VARIABLES):
        try:
            importlib.import_module("torch_keel")
        except Exception as error:
            if isinstance(error, _LOAD_ERRORS) and not is_switched_on():
                return
            _report_in_place_of_pytorchs(error)
            raise
