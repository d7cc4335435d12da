"""Time unmodified spectral programs with and without the override, eager and compiled."""

import argparse
import statistics
import time
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gpu_timing import peak_extra_bytes, require_gpu
from report import MIB, Report, add_selection
from torch_keel import fft
from workloads.spectral_programs import PROGRAMS, Data, Step

ROUNDS, CALLS = 7, 10


@dataclass
class Way:
    """One copy of a program."""

    step: Step
    override: bool
    samples: list[float] = field(default_factory=list)

    def run(self) -> list[Tensor]:
        with fft.override(self.override):
            return self.step()

    def sample(self) -> None:
        """By the wall clock, since the host is what limits some programs."""
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            self.run()
        torch.cuda.synchronize()
        self.samples.append((time.perf_counter() - start) * 1e3 / CALLS)

    def error(self, exact: list[Tensor]) -> float:
        pairs = zip(self.run(), exact, strict=True)
        return max(float((got - want).norm() / want.norm()) for got, want in pairs)


def prepare(name: str) -> dict[str, Way]:
    """The four ways, each compiled. One that PyTorch cannot compile is left out."""
    ways = {}
    for label in ("stock", "keel", "stock compiled", "keel compiled"):
        compiler = torch.compile if "compiled" in label else lambda function: function
        way = Way(PROGRAMS[name](compiler, Data(torch.float32, "cuda")), "keel" in label)
        try:
            way.run()
        except RuntimeError:
            if label != "stock compiled":
                raise
        else:
            ways[label] = way
    fft.wait_for_kernels()
    return ways


def measure(name: str, ways: dict[str, Way], report: Report) -> tuple[float, float]:
    """Keel's speed over stock: in eager mode, and in the better mode of each."""
    with fft.override():  # cuFFT's C2R uses the parts of its input that it should ignore.
        exact = PROGRAMS[name](lambda function: function, Data(torch.float64, "cuda"))()
    for turn in range(ROUNDS):
        for way in list(ways.values())[:: -1 if turn % 2 else 1]:
            way.sample()
    ms = {label: statistics.median(way.samples) for label, way in ways.items()}
    extra = {label: peak_extra_bytes(way.run) for label, way in ways.items()}
    errors = {label: way.error(exact) for label, way in ways.items()}
    report.record(name, description=PROGRAMS[name].__doc__)
    for label, way in ways.items():
        figures = {"ms": ms[label], "extra_bytes": extra[label], "error": errors[label]}
        report.record(name, **{label: figures | {"samples_ms": way.samples}})
        mib = extra[label] / MIB
        print(f"{name:20}{label:16}{ms[label]:8.3f} ms{mib:7.0f} MiB{errors[label]:9.1e}")
    for stock in (label for label in ways if "stock" in label):
        keel = stock.replace("stock", "keel")
        is_met = (
            ms[stock] >= 0.98 * ms[keel]
            and extra[keel] <= extra[stock]
            and errors[keel] <= 2 * errors[stock]
        )
        report.check(
            f"{name}, {keel}: as fast, as small, and within twice the error",
            is_met,
            f"{ms[stock] / ms[keel]:.2f}",
        )
    best = [min(t for label, t in ms.items() if side in label) for side in ("stock", "keel")]
    return ms["stock"] / ms["keel"], best[0] / best[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, "--rows", PROGRAMS)
    names = parser.parse_args().rows
    report = Report(__file__)
    require_gpu()
    speeds = [measure(name, prepare(name), report) for name in names]
    eager, best = map(statistics.geometric_mean, zip(*speeds, strict=True))
    print(f"The geometric mean in eager mode is {eager:.2f}.")
    report.check("the geometric mean of the better modes is at least 2", best >= 2, f"{best:.2f}")
    report.finish(0)


if __name__ == "__main__":
    main()
