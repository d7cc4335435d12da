"""Time from the end of a kernel to a C++ callback, beside cudaLaunchHostFunc."""

import ctypes
import statistics
import time

import torch

import native_library
import torch_keel  # noqa: F401  (The benchmark's library must find this copy of Keel loaded.)
from report import Report

CALLERS = ("nobody", "Keel", "cudaLaunchHostFunc")
# Milliseconds of work before the callback, and the rounds that are timed.
ROWS = ((0.2, 500), (2, 200), (20, 40), (200, 9))


def cycles_per_millisecond() -> float:
    cycles = 200_000_000
    for _ in range(2):
        start = time.perf_counter()
        torch.cuda._sleep(cycles)
        torch.cuda.synchronize()
    return cycles / (time.perf_counter() - start) / 1e3


def time_once(caller: str, cycles: int) -> tuple[float, float]:
    """The microseconds from a kernel to the callback, and to the next kernel."""
    to_callback, to_kernel = ctypes.c_int64(), ctypes.c_int64()
    results = ctypes.byref(to_callback), ctypes.byref(to_kernel)
    native_library.call(
        "time_callback", CALLERS.index(caller), cycles, *results, library="callback"
    )
    return to_callback.value / 1e3, to_kernel.value / 1e3


def main() -> None:
    native_library.require("callback")
    report, rate = Report(__file__), cycles_per_millisecond()
    for milliseconds, rounds in ROWS:
        cycles = int(milliseconds * rate)
        times = [{name: time_once(name, cycles) for name in CALLERS} for _ in range(rounds + 1)][1:]
        called, resumed = (
            {name: statistics.median(row[name][part] for row in times) for name in CALLERS}
            for part in (0, 1)
        )
        sides = {name: {"call_us": called[name], "resume_us": resumed[name]} for name in CALLERS}
        report.record(str(milliseconds), rounds=rounds, **sides)
        print(f"After {milliseconds} ms of work, median µs to the callback and to the next kernel")
        for name in CALLERS:
            print(f"  {name:20}{called[name]:8.1f}{resumed[name]:8.1f}")
        report.check("sooner than cudaLaunchHostFunc", called["Keel"] < called[CALLERS[2]])
    report.finish(failures=0)


if __name__ == "__main__":
    main()
