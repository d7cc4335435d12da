"""Time what surrounds a transform: centring, gradients, small calls and first calls."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch

from gpu_timing import microseconds, require_gpu
from report import Report, add_selection
from torch_keel import fft

NEW_LENGTHS = """
import time, torch, torch_keel
signals = [torch.randn(8, n, device="cuda") for n in range(3001, 3201)]
torch.cuda.synchronize()
start = time.perf_counter()
for signal in signals:
    {module}.fft.rfft(signal)
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""

# The three calls are launched long before NVRTC is done.
GENERAL_KERNELS = """
import torch
from torch_keel import fft
def microseconds(rows):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    fft.fft(rows)
    start.record()
    fft.fft(rows)
    fft.fft(rows)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 500
for n in (48, 1000, 1009, 4096, 65536):
    rows = torch.randn(2**25 // n, n, dtype=torch.cfloat, device="cuda")
    first = microseconds(rows)
    fft.wait_for_kernels()
    print(n, first, microseconds(rows))
"""


def centring(report: Report) -> None:
    for name, shape in (
        ("fft", (32768, 1024)),
        ("fft", (32768, 1001)),
        ("fft", (512, 65536)),
        ("fft2", (2048, 128, 128)),
        ("fft2", (4096, 75, 75)),
        ("ifft2", (120, 640, 368)),
        ("ifft2", (256, 315, 315)),
    ):
        transform = partial(
            getattr(fft, name), torch.randn(shape, dtype=torch.cfloat, device="cuda")
        )
        plain, centered = microseconds(transform), microseconds(partial(transform, centered=True))
        row = f"centered {name} {'x'.join(map(str, shape))}"
        report.record(row, plain_us=plain, centered_us=centered)
        report.check(
            f"centered {name} of {shape} at most 1.1 x plain",
            centered <= 1.1 * plain,
            f"{centered:.0f} against {plain:.0f} µs",
        )


def gradient(report: Report) -> None:
    signal = torch.randn(16384, 4096, device="cuda", requires_grad=True)
    upstream = torch.randn_like(signal)
    for learns in (False, True):
        weights = torch.randn(2049, dtype=torch.cfloat, device="cuda", requires_grad=learns)
        learning = [signal, weights] if learns else [signal]

        def step(module: ModuleType, w: torch.Tensor, inputs: list[torch.Tensor]) -> None:
            torch.autograd.grad(module.irfft(module.rfft(signal) * w), inputs, upstream)

        theirs, ours = (microseconds(partial(step, m, weights, learning)) for m in (torch.fft, fft))
        row = "gradient of x and w" if learns else "gradient of x"
        report.record(row, torch_us=theirs, keel_us=ours)
        found = f"{theirs / ours:.2f}, {ours:.0f} against {theirs:.0f} µs"
        if learns:
            print(f"  With the gradient of w too, which is PyTorch's work: {found}")
        else:
            report.check(
                "irfft(rfft(x) * w) + backward at least 2 x torch", theirs >= 2 * ours, found
            )


def call_time(action: Callable[[], object], calls: int = 2000) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        action()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6 / calls


def small_calls(report: Report) -> None:
    rows = torch.randn(4, 256, dtype=torch.cfloat, device="cuda")
    actions = {
        "torch": partial(torch.fft.fft, rows),
        "fft": partial(fft.fft, rows),
        "ifft": partial(fft.ifft, rows),
        "irfft": partial(fft.irfft, rows[:, :129].contiguous()),
    }
    rounds = [{name: call_time(action) for name, action in actions.items()} for _ in range(8)]
    times = {name: statistics.median(each[name] for each in rounds[1:]) for name in actions}
    theirs = times.pop("torch")
    for name, ours in times.items():
        report.record(f"small {name}", torch_us=theirs, keel_us=ours)
        report.check(
            f"a small {name} at most as long as torch.fft.fft",
            ours <= theirs,
            f"{ours:.1f} against {theirs:.1f} µs",
        )


def new_lengths(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(module: str) -> float:
            command = [sys.executable, "-c", NEW_LENGTHS.format(module=module)]
            return float(
                subprocess.check_output(command, env=os.environ | {"KEEL_CACHE_DIR": folder})
            )

        # The first run fills the driver's own cache of cuFFT's kernels.
        _, theirs, ours = map(seconds, ("torch", "torch", "torch_keel"))
    report.record("new lengths", torch_us=theirs * 1e6, keel_us=ours * 1e6)
    found = f"{ours:.2f} against {theirs:.2f} s"
    report.check("200 new lengths with an empty cache, as fast as torch", ours <= theirs, found)


def general_kernels(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", GENERAL_KERNELS]
        output = subprocess.check_output(command, env=os.environ | {"KEEL_CACHE_DIR": folder})
    for line in output.splitlines():
        n, first, later = map(float, line.split())
        report.record(f"general {n:.0f}", general_us=first, specialized_us=later)
        print(f"  fft n={n:.0f}: {first:.0f} µs at first, and {later:.0f} once specialized")


def main() -> None:
    every = centring, gradient, small_calls, new_lengths, general_kernels
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, "--rows", parts)
    chosen = parser.parse_args().rows
    report = Report(__file__)
    require_gpu()
    for name in chosen:
        parts[name](report)
    report.finish(0)


if __name__ == "__main__":
    main()
