"""Timing of work on the card."""

import statistics
import sys
from collections.abc import Callable

import torch


def require_card() -> None:
    if not torch.cuda.is_available():
        sys.exit("The benchmarks need a GPU, and none can be used here.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")


def microseconds(action: Callable[[], object], rounds: int = 5, calls: int = 10) -> float:
    """The median over the rounds of the time of one call, after a round to warm up."""
    times = []
    for _ in range(1 + rounds):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        action()  # Keeps the card busy while the host gets ahead.
        start.record()
        for _ in range(calls):
            action()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / calls)
    return float(statistics.median(times[1:]))
