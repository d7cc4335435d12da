"""Run real models under each allocator, and compare their results, time and memory."""

import argparse
import gc
import importlib
import statistics
import time
from functools import partial
from typing import NamedTuple

import torch

from allocators import Allocators
from report import MIB, Report, add_selection, positive
from workloads.repeatable import make_repeatable

MODULES = {
    "llama": "workloads.llama_finetune",
    "convnext": "workloads.convnext_training",
    "bert": "workloads.bert_serving",
}
MAX_FOOTPRINT_OVER_PEAK = {"llama": 1.10, "convnext": 1.10, "bert": 1.5}


class Run(NamedTuple):
    results: list[float]
    first_seconds: float
    timed_seconds: list[float]
    peak_bytes: int
    reserved_bytes: int
    footprint_bytes: int
    streams_busy: float | None

    @property
    def seconds(self) -> float:
        return statistics.median(self.timed_seconds)


def measure(module: str, passes: int) -> Run:
    make_repeatable()
    # The collector's walks over the imported modules would land in some passes and not in others.
    gc.freeze()
    workload = importlib.import_module(module).Workload()
    results, times = [], []
    for _ in range(1 + passes):
        torch.cuda.synchronize()
        began = time.perf_counter()
        results += workload.run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)

    # The footprint is what the driver gets back from the allocator, which leaves out the libraries'
    # code, plus the allocator's own count of what it gave back earlier or still keeps.
    stats, (free_at_end, _) = torch.cuda.memory_stats(), torch.cuda.mem_get_info()
    streams_busy = getattr(workload, "streams_busy", None)
    del workload
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    returned = torch.cuda.mem_get_info()[0] - free_at_end
    peak, reserved = stats["requested_bytes.all.peak"], stats["reserved_bytes.all.peak"]
    unseen = reserved - stats["reserved_bytes.all.current"] + torch.cuda.memory_reserved()
    footprint = max(returned + unseen, reserved)
    return Run(results, times[0], times[1:], peak, reserved, footprint, streams_busy)


def print_table(row: str, runs: dict[str, Run]) -> None:
    print(
        f"\n{row:22}{'peak MiB':>9}{'reserved':>10}{'footprint':>11}{'/ peak':>8}"
        f"{'first s':>9}{'median s':>10}{'spread':>8}"
    )
    for name, run in runs.items():
        spread = (max(run.timed_seconds) - min(run.timed_seconds)) / run.seconds
        print(
            f"  {name:20}{run.peak_bytes / MIB:9.0f}{run.reserved_bytes / MIB:10.0f}"
            f"{run.footprint_bytes / MIB:11.0f}{run.footprint_bytes / run.peak_bytes:8.3f}"
            f"{run.first_seconds:9.2f}{run.seconds:10.3f}{spread:8.1%}"
            + ("" if run.streams_busy is None else f"   {run.streams_busy:.1f} streams busy")
        )


def record(report: Report, row: str, runs: dict[str, Run]) -> None:
    for name, run in runs.items():
        figures = run._asdict()
        results = figures.pop("results")
        if "native" in runs:
            figures["same_results"] = results == runs["native"].results
        report.record(row, **{name: figures})


def check(report: Report, row: str, runs: dict[str, Run]) -> None:
    keel = runs["keel"]
    if native := runs.get("native"):
        same = sum(a == b for a, b in zip(keel.results, native.results, strict=True))
        count = len(native.results)
        report.check("same results as native", same == count, f"{same} of {count}")
        share = keel.seconds / native.seconds
        report.check("time within 1% of native or better", share <= 1.01, f"{share:.4f}")
    if rival := runs.get("expandable_segments"):
        found = f"{keel.footprint_bytes / MIB:.0f} against {rival.footprint_bytes / MIB:.0f} MiB"
        report.check(
            "a footprint no larger than under expandable_segments",
            keel.footprint_bytes <= rival.footprint_bytes,
            found,
        )
    if keel.streams_busy is not None:
        report.check("the streams overlap", keel.streams_busy >= 2, f"{keel.streams_busy:.1f}")
    if row in MAX_FOOTPRINT_OVER_PEAK:
        report.check_footprint(keel.footprint_bytes, keel.peak_bytes, MAX_FOOTPRINT_OVER_PEAK[row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, "--only", ["native", "expandable_segments", "keel"])
    add_selection(parser, "--rows", MODULES)
    parser.add_argument("--passes", type=positive, default=3, help="timed, after the first")
    arguments = parser.parse_args()
    allocators = Allocators(arguments.only, [MODULES[row] for row in arguments.rows])
    report = Report(__file__, passes=arguments.passes)

    print("Reserved is the allocator's count. The footprint is the driver's, less libraries' code.")
    for row in arguments.rows:
        runs = allocators.run(partial(measure, MODULES[row], arguments.passes))
        record(report, row, runs)
        print_table(row, runs)
        if "keel" in runs:
            check(report, row, runs)
    report.finish(allocators.failures)


if __name__ == "__main__":
    main()
