"""Runs measurements under each allocator, every one in a process that has not used CUDA before.

An allocator is chosen when PyTorch is imported, and importing is slow. So each allocator has one
server, which does the imports, never starts CUDA, and forks a child for each measurement.
"""

import contextlib
import ctypes
import importlib
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar
from unittest import mock

import torch

SETTINGS = {
    "native": {},
    "expandable_segments": {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
    "cudaMallocAsync": {"PYTORCH_ALLOC_CONF": "backend:cudaMallocAsync"},
    "keel": {"KEEL_ALLOCATOR": "paged"},
}
TIME_LIMIT_SECONDS = 90

Result = TypeVar("Result")


class Failure(NamedTuple):
    cause: str


def _attempt(measure: Callable[[], object]) -> object:
    signal.alarm(TIME_LIMIT_SECONDS)
    try:
        return measure()
    except Exception:
        return Failure(traceback.format_exc())


def _attempt_in_child(measure: Callable[[], object]) -> object:
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = os.fork()
    if child == 0:
        try:
            writer.send(_attempt(measure))
        finally:
            os._exit(0)
    writer.close()
    try:
        return reader.recv()
    except EOFError:
        return Failure(f"The process crashed, or took more than {TIME_LIMIT_SECONDS} s.")
    finally:
        os.waitpid(child, 0)  # Its memory must be back before the next measurement begins.


def _driver_has_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def _serve(connection: Connection, modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    can_fork = not _driver_has_started()
    with contextlib.suppress(EOFError, BrokenPipeError):  # The benchmark has ended.
        connection.send((torch.cuda.get_allocator_backend(), can_fork))
        while can_fork:
            connection.send(_attempt_in_child(connection.recv()))
        connection.send(_attempt(connection.recv()))


class _Server:
    def __init__(self, name: str, modules: Sequence[str]) -> None:
        self.name, self._modules = name, modules
        self._start()

    def _start(self) -> None:
        dropped: tuple[str, ...] = ("PYTORCH_", "KEEL_ALLOCATOR")
        if self.name != "keel":
            dropped += ("KEEL_",)
        environment = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
        # Libraries ask on import whether there is a GPU. This way the answer starts no driver.
        environment["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._modules), daemon=True)
        with mock.patch.dict(os.environ, environment | SETTINGS[self.name], clear=True):
            self._process.start()
        theirs.close()

    def wait_until_ready(self) -> None:
        try:
            backend, self._can_fork = self._connection.recv()
        except EOFError:
            sys.exit(f"Python could not start under {self.name}. The cause is above.")
        if backend != self.name.replace("expandable_segments", "native"):
            sys.exit(f"{SETTINGS[self.name]} left the {backend} allocator in use. Run: make bench")

    def run(self, measure: Callable[[], object]) -> Any:  # noqa: ANN401
        self._connection.send(measure)
        try:
            result = self._connection.recv()
        except EOFError:
            result = Failure("The process crashed.")
        if not self._can_fork:
            print("An import started CUDA, so the imports must be repeated.", file=sys.stderr)
            self._process.join()
            self._start()
            self.wait_until_ready()
        return result


class Allocators:
    """The allocators under comparison. `modules` are imported once for each."""

    def __init__(self, names: Sequence[str], modules: Sequence[str] = ()) -> None:
        if torch.cuda.device_count() == 0:
            sys.exit("The benchmarks need a GPU, and none can be used here.")
        self.failures = 0
        self._servers = {name: _Server(name, modules) for name in names}
        for server in self._servers.values():
            server.wait_until_ready()

    def run(
        self, measure: Callable[[], Result], only: Iterable[str] = SETTINGS
    ) -> dict[str, Result]:
        """Measure under each allocator in turn. One that fails is reported and left out."""
        results = {}
        for name in filter(self._servers.__contains__, only):
            result = self._servers[name].run(measure)
            if isinstance(result, Failure):
                self.failures += 1
                print(f"FAILED under {name}: {result.cause}", flush=True)
            else:
                results[name] = result
        return results
