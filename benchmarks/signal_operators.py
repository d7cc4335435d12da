"""Time the signal operators beside stock PyTorch, and weigh the memory that each takes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gpu_timing import copy_rate, microseconds, peak_extra_bytes, require_gpu
from report import MIB, Report, chosen_rows
from workloads.signal_table import TABLE, Function, Row


def step_of(
    function: Function, inputs: Sequence[Tensor], gradient: Tensor | None
) -> Callable[[], Sequence[Tensor]]:
    def step() -> Sequence[Tensor]:
        result = function(*inputs)
        if gradient is None:
            return [result]
        learned = [tensor for tensor in inputs if tensor.requires_grad]
        return result.detach(), *torch.autograd.grad(result, learned, gradient)

    return step


def measure(row: Row, rate: float, report: Report) -> None:
    inputs = row.make_inputs()
    gradient = torch.randn_like(row.keel(*inputs)) if row.backward else None
    inputs[0].requires_grad_(row.backward)
    stock, keel = (step_of(function, inputs, gradient) for function in (row.stock, row.keel))
    results = keel()
    pairs = zip(results, stock(), strict=True)
    error = float(torch.stack([(got - want).norm() / want.norm() for got, want in pairs]).max())
    output = sum(result.nbytes for result in results)
    roofline = (sum(tensor.nbytes for tensor in inputs) + output) / rate
    stock_time, time = microseconds(stock), microseconds(keel)
    stock_extra, extra = peak_extra_bytes(stock), peak_extra_bytes(keel)

    report.record(
        row.name,
        roofline_us=roofline,
        output_bytes=output,
        error=error,
        stock={"us": stock_time, "extra_bytes": stock_extra},
        keel={"us": time, "extra_bytes": extra},
    )
    print(
        f"{row.name}: {time:.0f} µs against {stock_time:.0f}, with a roofline of {roofline:.0f}; "
        f"{extra / MIB:.0f} MiB against {stock_extra / MIB:.0f}"
    )
    max_error = max(2e-6, torch.finfo(results[0].dtype).eps)
    report.check("the same result", error < max_error, f"{error:.1e}")
    if row.min_speed:
        speed = stock_time / time
        report.check(f"speed at least {row.min_speed}", speed >= row.min_speed, f"{speed:.2f}")
    for name, figure, limit in (
        ("time over the roofline", time / roofline, row.max_over_roofline),
        ("memory over the output", extra / output, row.max_outputs),
        ("memory over torch's", extra / stock_extra, 0.5 if row.backward else None),
    ):
        if limit:
            report.check(f"{name} at most {limit}", figure <= limit, f"{figure:.2f}")


def main() -> None:
    rows = chosen_rows(__doc__, {row.name: row for row in TABLE})
    require_gpu()
    rate = copy_rate()
    report = Report(__file__, copy_bytes_per_us=round(rate))
    for row in rows:
        measure(row, rate, report)
    report.finish(0)


if __name__ == "__main__":
    main()
