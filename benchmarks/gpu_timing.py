"""Timing of work on the GPU."""

import statistics
import sys
from collections.abc import Callable
from functools import partial

import torch

from torch_keel import fft


def require_gpu() -> None:
    if not torch.cuda.is_available():
        sys.exit("The benchmarks need a GPU, and none can be used here.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    fft.override(False)  # Under KEEL_FFT=1, the peer would be Keel too.


def microseconds(action: Callable[[], object], rounds: int = 5, calls: int = 10) -> float:
    """The median over the rounds of the time of one call, once its kernels are warm."""
    action()
    fft.wait_for_kernels()
    times = []
    for _ in range(1 + rounds):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        action()  # Keeps the GPU busy while the host gets ahead.
        start.record()
        for _ in range(calls):
            action()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / calls)
    return float(statistics.median(times[1:]))


def copy_rate() -> float:
    """The bytes that a device copy reads and writes in a µs."""
    source = torch.empty(2**26, device="cuda")
    return 2 * source.nbytes / microseconds(partial(torch.empty_like(source).copy_, source))


def peak_extra_bytes(action: Callable[[], object]) -> int:
    """The most that a call holds at once, with its result."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    action()
    return int(torch.cuda.memory_stats()["requested_bytes.all.peak"] - before)
