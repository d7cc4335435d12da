"""Time transforms beside torch.fft, CuPy and VkFFT, directly and through the override."""

from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

import torch
from torch import Tensor

import vkfft_peer
from gpu_timing import copy_rate, microseconds, require_gpu
from report import Report, chosen_rows
from torch_keel import fft
from workloads.transform_table import AWKWARD, FURTHER, TABLE, Row


@dataclass
class Result:
    """Times are in µs."""

    row: Row
    roofline: float
    torch: float
    cupy: float | None
    vkfft: float | None
    keel: float
    override: float
    inverse: float  # Of the inverse of Keel's result, if this is a forward transform.
    error: float  # Keel's over torch's.
    passes: int
    allocates_only_output: bool

    @property
    def speed(self) -> float:
        return min(self.torch, self.cupy or self.torch) / self.keel


def by_torch(row: Row, data: Tensor) -> Tensor:
    readable = data.float() if data.dtype == torch.bfloat16 else data
    result: Tensor = getattr(torch.fft, row.function)(readable, **row.options)
    return result


def time_cupy(row: Row, data: Tensor) -> float | None:
    if data.dtype in (torch.bfloat16, torch.complex32):
        return None
    import cupy  # Only here, so that a machine with no GPU gets its own message.

    axes = "axes" if row.function[-1] in "2n" else "axis"
    options = {axes if key == "dim" else key: value for key, value in row.options.items()}
    time = microseconds(partial(getattr(cupy.fft, row.function), cupy.from_dlpack(data), **options))
    cupy.fft.config.get_plan_cache().clear()
    cupy.get_default_memory_pool().free_all_blocks()
    return time


def error_over_torchs(row: Row, data: Tensor, result: Tensor) -> float:
    """Against double precision. Where that is the input's own, the CPU's transform stands in."""
    is_double = data.dtype == torch.complex128
    wide = data.cpu() if is_double else data.to(torch.promote_types(data.dtype, torch.float64))
    exact = by_torch(row, wide).cuda()
    ours, theirs = ((each.to(exact.dtype) - exact).norm() for each in (result, by_torch(row, data)))
    return float(ours / theirs)


def bytes_allocated() -> int:
    return int(torch.cuda.memory_stats()["requested_bytes.all.allocated"])


def measure(row: Row, rate: float) -> Result:
    data = row.make_input()
    function = getattr(fft, row.function)
    function(data, **row.options)
    fft.wait_for_kernels()
    before = bytes_allocated()
    result = function(data, **row.options)
    allocated = bytes_allocated() - before
    with fft.override():
        overridden = microseconds(partial(by_torch, row, data))
    inverse = 0.0
    # An inverse that moves more bytes than its forward transform is not compared.
    is_like_for_like = data.is_complex() or row.function.startswith("rfft")
    if row.function[0] != "i" and is_like_for_like and "n" not in row.options and data.itemsize > 2:
        inverse = microseconds(partial(getattr(fft, "i" + row.function), result, **row.options))
    return Result(
        row,
        roofline=(data.nbytes + result.nbytes) / rate,
        torch=microseconds(partial(by_torch, row, data)),
        cupy=time_cupy(row, data),
        vkfft=vkfft_peer.time_vkfft(row, data, result),
        keel=microseconds(partial(function, data, **row.options)),
        override=overridden,
        inverse=inverse,
        error=error_over_torchs(row, data, result),
        passes=fft.explain(function, data, **row.options).passes,
        allocates_only_output=allocated == result.nbytes,
    )


def record(report: Report, result: Result) -> None:
    times = "roofline", "torch", "cupy", "vkfft", "keel", "override", "inverse"
    report.record(
        result.row.name,
        **{f"{name}_us": getattr(result, name) or None for name in times},
        error_over_torchs=result.error,
        passes=result.passes,
        allocates_only_output=result.allocates_only_output,
    )


def show(result: Result) -> None:
    peers = result.torch, result.cupy, result.vkfft
    times = result.roofline, *peers, result.keel, result.override, result.inverse
    print(
        f"{result.row.name:32}{''.join(f'{time:9.0f}' if time else ' ' * 9 for time in times)}"
        f"{result.passes:7}{result.speed:7.2f}{result.keel / result.roofline:7.2f}"
        f"{result.error:7.2f}"
    )


def check_each(report: Report, target: str, figures: dict[str, float], limit: float) -> None:
    """Name the rows that miss, or else the one that comes closest."""
    if figures:
        over = [name for name, figure in figures.items() if not figure <= limit]
        shown = over or [max(figures, key=figures.__getitem__)]
        found = ", ".join(f"{name} {figures[name]:.2f}" for name in shown)
        report.check(f"{target} at most {limit:.3g}", not over, found)


def judge(results: list[Result], report: Report) -> None:
    by_name = {result.row.name: result for result in results}.items()
    check_each(
        report, "time over the faster peer's", {n: 1 / r.speed for n, r in by_name}, 1 / 0.95
    )
    check_each(
        report, "time over VkFFT's", {n: r.keel / r.vkfft for n, r in by_name if r.vkfft}, 1.02
    )
    for limit in sorted({r.row.max_over_roofline for r in results if r.row.max_over_roofline}):
        ratios = {n: r.keel / r.roofline for n, r in by_name if r.row.max_over_roofline == limit}
        check_each(report, "time over the roofline", ratios, limit)
    inverses = {n: r.inverse / r.keel for n, r in by_name if r.inverse}
    check_each(report, "inverse over forward", inverses, 1.1)
    check_each(report, "error over torch's", {n: r.error for n, r in by_name}, 2)
    lean = all(result.allocates_only_output for result in results if result.passes == 1)
    report.check("one pass allocates only its output", lean)
    results = [result for result in results if result.row in TABLE]
    if len(results) < len(TABLE):
        return
    over = geometric_mean(result.keel / result.roofline for result in results)
    report.check("mean time over the roofline at most 1.35", over <= 1.35, f"{over:.3f}")
    for name, speeds, minimum in (
        ("over the faster peer", [r.speed for r in results], 1.7),
        ("at awkward lengths", [r.speed for r in results if r.row in AWKWARD], 1.5),
        ("of the override over torch", [r.torch / r.override for r in results], 1.5),
    ):
        mean = geometric_mean(speeds)
        report.check(f"mean speed {name} at least {minimum}", mean >= minimum, f"{mean:.3f}")


def main() -> None:
    rows = chosen_rows(__doc__, {row.name: row for row in TABLE + FURTHER})
    require_gpu()
    rate, vkfft = copy_rate(), vkfft_peer.version()
    report = Report(__file__, copy_bytes_per_us=round(rate), vkfft=vkfft)
    print(f"Times in µs. The roofline is a device copy's, at {rate / 1e6:.2f} TB/s.")
    print(vkfft or "pyvkfft is not installed, so VkFFT is not timed.")
    times = "".join(
        f"{name:>9}"
        for name in ("roofline", "torch", "CuPy", "VkFFT", "Keel", "override", "inverse")
    )
    print(f"{'':32}{times} passes  speed / roof  error")
    results = []
    for row in rows:
        results.append(measure(row, rate))
        record(report, results[-1])
        show(results[-1])
        torch.cuda.empty_cache()
    judge(results, report)
    report.finish(0)


if __name__ == "__main__":
    main()
