"""Wraps Inductor's entry point as it is imported, so that `torch.compile` follows the override.

Importing Inductor takes seconds, so nothing here does that.
"""

import contextlib
import functools
import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from torch_keel import _compat
from torch_keel._compile import operators  # noqa: F401  (It registers them.)
from torch_keel._compile.report import Report

_collecting = threading.RLock()

enabled = False
"""Whether the override is on. Compiled functions check this at each call."""
explaining = False
"""Whether `fft.explain` is running. They check this too, and compile a copy for it."""
explained: list[list[Report]] = []
"""For each call of such a copy, the reports of its forward graph and its backward graph."""


@contextlib.contextmanager
def collecting_reports() -> Iterator[list[Report]]:
    """The list is filled at the end, with those of the graphs that ran."""
    global explaining
    reports: list[Report] = []
    with _collecting:
        explaining = enabled
        try:
            yield reports
        finally:
            explaining = False
            reports += dict.fromkeys(report for each in explained for report in each)
            explained.clear()


def _wrap_compile_fx(module: ModuleType) -> None:
    compile_fx = module.compile_fx

    @functools.wraps(compile_fx)
    def compile_with_keel(*arguments: Any, **options: Any) -> object:  # noqa: ANN401
        passes = importlib.import_module("torch_keel._compile.passes")
        return passes.compile_graph(compile_fx, *arguments, **options)

    module.compile_fx = compile_with_keel  # type: ignore[attr-defined]


class _WrappingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _wrap_compile_fx(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _compat.COMPILE_FX_MODULE:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None:
            spec.loader = _WrappingLoader(name, spec.origin)
        return spec


def install(override_is_on: bool) -> None:
    global enabled
    enabled = override_is_on
    if _compat.COMPILE_FX_MODULE in sys.modules:
        _wrap_compile_fx(importlib.import_module(_compat.COMPILE_FX_MODULE))
    else:
        sys.meta_path.insert(0, _Finder())
