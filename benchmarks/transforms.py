"""Time Keel's transforms beside torch.fft, on 256 MiB of input, and compare their errors."""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import torch_keel

INPUT_BYTES = 256 * 2**20
NAMES = ("fft", "ifft", "rfft", "irfft")
LENGTHS = tuple(2**power for power in range(4, 14))
# The least speed over torch.fft.
TARGETS = {
    (name, length): target
    for name, target in zip(NAMES, (0.95, 1.8, 0.95, 2.5), strict=True)
    for length in (1024, 4096)
}


def microseconds(action: Callable[[], object], rounds: int = 7, calls: int = 20) -> float:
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


def make_input(name: str, length: int) -> Tensor:
    if name in ("fft", "ifft"):
        return torch.randn(INPUT_BYTES // 8 // length, length, dtype=torch.cfloat, device="cuda")
    signal = torch.randn(INPUT_BYTES // 4 // length, length, device="cuda")
    return signal if name == "rfft" else torch.fft.rfft(signal)


def relative_error(transform: Callable[[Tensor], Tensor], name: str, data: Tensor) -> float:
    sample = data[:256]
    exact = getattr(torch.fft, name)(sample.cpu().to(torch.promote_types(data.dtype, torch.double)))
    return float((transform(sample).cpu() - exact).norm() / exact.norm())


def measure(name: str, length: int, copy_rate: float) -> bool:
    """Print one row, and say whether it meets its target."""
    data = make_input(name, length)
    theirs, ours = getattr(torch.fft, name), getattr(torch_keel.fft, name)
    floor = (data.nbytes + ours(data).nbytes) / copy_rate
    their_time, our_time = microseconds(partial(theirs, data)), microseconds(partial(ours, data))
    speed, target = their_time / our_time, TARGETS.get((name, length))
    met = target is None or speed >= target
    errors = relative_error(ours, name, data) / relative_error(theirs, name, data)
    verdict = "" if target is None else f"{target} {'met' if met else 'MISSED'}"
    print(
        f"{name:6}{length:6}{floor:8.0f}{their_time:8.0f}{our_time:8.0f}{speed:8.2f}"
        f"{errors:8.2f}   {verdict}"
    )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    lengths = parser.parse_args().lengths
    if not torch.cuda.is_available():
        sys.exit("The benchmarks need a GPU, and none can be used here.")

    source = make_input("rfft", 1024)
    copy_rate = 2 * source.nbytes / microseconds(partial(torch.empty_like(source).copy_, source))
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"Times in µs. The floor is a device copy's, at {copy_rate / 1e6:.2f} TB/s.")
    print("Speed and error are Keel's over torch's.")
    print(f"{'':6}{'n':>6}{'floor':>8}{'torch':>8}{'Keel':>8}{'speed':>8}{'error':>8}   target")
    results = [measure(name, length, copy_rate) for name in NAMES for length in lengths]
    if not all(results):
        sys.exit(f"Targets missed: {results.count(False)}")


if __name__ == "__main__":
    main()
