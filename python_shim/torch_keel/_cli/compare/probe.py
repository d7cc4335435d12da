"""Measures a process from inside, and writes a record beside this file when it exits.

A copy of this file is the `sitecustomize` of each run. So Python itself starts the script, exactly
as it would otherwise, and the workers that the script starts are measured too. It imports neither
Keel, which the stock side must not load, nor PyTorch, before which a script may set variables.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import importlib.util
import json
import os
import runpy
import sys
import threading
import time
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDER = Path(__file__).parent
PROFILER = FOLDER / "transform_profile.py"  # It is there only in a profiled run.
POLL_SECONDS = 0.002


class Probe:
    """Adds no work to any operator, and never starts CUDA or makes a context."""

    def __init__(self, torch: ModuleType) -> None:
        self._torch = torch
        self._pid = os.getpid()
        self._start = time.monotonic()  # One clock for all processes, on Linux.
        self._peaks = {"allocated_bytes": 0, "reserved_bytes": 0}
        self._profile: Any = None
        for name in ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"):
            if hasattr(torch._C, name):
                setattr(torch._C, name, self._keeping_peaks(getattr(torch._C, name)))
        torch.cuda._lazy_call(self._on_cuda_start)
        # Handlers run last to first, so this one precedes Keel's wait for its compiler.
        atexit.register(self._write_record)

    def _devices(self) -> list[int]:
        """The GPUs that the process has used."""
        if not self._torch.cuda.is_initialized():
            return []
        count = self._torch.cuda.device_count()
        return list(filter(self._torch._C._cuda_hasPrimaryContext, range(count)))

    def _on_cuda_start(self) -> None:
        self._start = time.monotonic()
        threading.Thread(target=self._restart_clock_at_first_context, daemon=True).start()
        # The profiler belongs to the thread that starts it, and the main thread has to stop it.
        if PROFILER.exists() and threading.current_thread() is threading.main_thread():
            profile = runpy.run_path(str(PROFILER))["TransformProfile"]
            self._profile = profile(self._devices)

    def _restart_clock_at_first_context(self) -> None:
        """Making a context is the slow and noisy end of CUDA's start, and PyTorch has no hook."""
        while not self._devices():
            time.sleep(POLL_SECONDS)
        self._start = time.monotonic()

    def _read_peaks(self) -> None:
        for device in self._devices():
            stats = self._torch.cuda.memory_stats_as_nested_dict(device)
            for name, peak in self._peaks.items():
                self._peaks[name] = max(peak, stats[name]["all"]["peak"])

    def _keeping_peaks(self, reset: Callable[..., None]) -> Callable[..., None]:
        def read_and_reset(*arguments: object) -> None:
            with contextlib.suppress(RuntimeError):  # A pluggable allocator has no statistics.
                self._read_peaks()
            reset(*arguments)

        return read_and_reset

    def _write_record(self) -> None:
        if os.getpid() != self._pid:  # A forked child inherits the handler.
            return
        devices = self._devices()
        # An error here would bury the script's own, such as an illegal memory access.
        with contextlib.suppress(RuntimeError):
            for device in devices:
                self._torch.cuda.synchronize(device)
        end = time.monotonic()
        with contextlib.suppress(RuntimeError):
            self._read_peaks()
        record = {
            "start": self._start,
            "end": end,
            "rank": os.environ.get("RANK", ""),
            "gpu": self._torch.cuda.get_device_name(devices[0]) if devices else None,
            "keel_loaded": "torch_keel" in sys.modules,
            "transforms": self._profile and self._profile.finish(),
            **self._peaks,
        }
        # A worker may outlive the run and its folder, or still be writing when that is read.
        with contextlib.suppress(FileNotFoundError):
            draft = FOLDER / f"{self._pid}.draft"
            draft.write_text(json.dumps(record))
            draft.rename(draft.with_suffix(".json"))


class TorchImportHook:
    """A finder for `sys.meta_path` that starts a probe once `import torch` has finished."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_probe(module: ModuleType) -> None:
            execute(module)
            # Not before now: libraries look for torch without importing it.
            sys.meta_path.remove(self)
            Probe(module)

        spec.loader.exec_module = execute_and_probe  # type: ignore[method-assign]
        return spec


def _run_hidden_sitecustomize() -> None:
    """Runs the environment's own, which this one stands in front of."""
    sys.path[:] = [entry for entry in sys.path if Path(entry) != FOLDER]
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, TorchImportHook())
    _run_hidden_sitecustomize()
