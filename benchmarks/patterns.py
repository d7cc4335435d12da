"""Check the memory footprint and the driver calls under patterns that strain an allocator."""

import argparse
import gc
import resource
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import torch

from allocators import SETTINGS, Allocators
from report import MIB, Report, add_selection
from workloads import kept_outputs, synthetic

RESERVED_PATTERNS = {
    "long-lived": synthetic.long_lived,
    "growing-tensor": synthetic.growing_tensor,
    "growing-kv-cache": synthetic.growing_kv_cache,
}
DRIVER_CALLS = ("num_device_alloc", "num_device_free", "segment.all.allocated", "segment.all.freed")
KEPT_OUTPUT_LOOPS = 60
# What "bounded" allows the second 2,500 requests over the first. Steady growth would double.
MAPPING_GROWTH, HOST_GROWTH_MIB = 1.25, 8


def peak_and_reserved(pattern: Callable[[], Iterator[None]]) -> tuple[int, int]:
    free_at_start, _ = torch.cuda.mem_get_info()
    min_free = min(torch.cuda.mem_get_info()[0] for _ in pattern())
    stats = torch.cuda.memory_stats()
    # cudaMallocAsync does not count requested bytes.
    peak = stats["requested_bytes.all.peak"] or stats["allocated_bytes.all.peak"]
    # The allocator's own count covers what it gave back within a step.
    return peak, max(free_at_start - min_free, stats["reserved_bytes.all.peak"])


def mappings_and_host_memory() -> dict[int, tuple[int, int]]:
    """The live mappings and the resident bytes after every 50 requests."""
    readings = {}
    for count, _ in enumerate(islice(synthetic.varying_requests(), 5000), start=1):
        if count % 50 == 0:
            stats = torch.cuda.memory_stats()
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
            readings[count] = stats["num_device_alloc"] - stats["num_device_free"], resident
    return readings


def driver_calls_by_step() -> list[list[int]]:
    readings = (torch.cuda.memory_stats() for _ in islice(synthetic.training_steps(), 30))
    return [[stats[key] for key in DRIVER_CALLS] for stats in readings]


def last_steps_that_map() -> list[int]:
    """For each loop, among its first 20 steps."""
    last = []
    for seed in range(KEPT_OUTPUT_LOOPS):
        gc.collect()
        torch.cuda.empty_cache()
        steps = islice(kept_outputs.steps(seed), 20)
        maps = [torch.cuda.memory_stats()["num_device_alloc"] for _ in steps]
        last.append(maps.index(maps[-1]) + 1)
        del steps
    return last


def check_footprint(allocators: Allocators, report: Report, row: str) -> None:
    print(f"\n{row:22}{'peak MiB':>9}{'footprint':>10}{'/ peak':>8}")
    results = allocators.run(partial(peak_and_reserved, RESERVED_PATTERNS[row]))
    for name, (peak, footprint) in results.items():
        report.record(row, **{name: {"peak_bytes": peak, "footprint_bytes": footprint}})
        print(f"  {name:20}{peak / MIB:9.0f}{footprint / MIB:10.0f}{footprint / peak:8.3f}")
    if "keel" in results:
        peak, footprint = results["keel"]
        report.check_footprint(footprint, peak, 1.10, 64)


def check_requests(allocators: Allocators, report: Report) -> None:
    readings = allocators.run(mappings_and_host_memory, ["keel"]).get("keel")
    if readings is None:
        return
    print(f"\n{'requests, under keel':22}{'mappings':>9}{'host MiB':>10}")
    for count in (1000, 2500, 5000):
        mappings, resident = readings[count]
        report.record("requests", **{str(count): {"mappings": mappings, "host_bytes": resident}})
        print(f"  {count:<20,}{mappings:9}{resident / MIB:10.1f}")
    # The highest readings are compared, since mappings may be dropped in batches.
    early = [reading for count, reading in readings.items() if count <= 2500]
    early_mappings, early_host = map(max, zip(*early, strict=True))
    max_mappings, max_host = map(max, zip(*readings.values(), strict=True))
    report.check(
        f"aliases stay bounded (at most {MAPPING_GROWTH} x the most of the first half)",
        max_mappings <= MAPPING_GROWTH * early_mappings,
        f"{max_mappings} against {early_mappings}",
    )
    report.check(
        f"host memory stays bounded (at most {HOST_GROWTH_MIB} MiB over the first half)",
        max_host - early_host <= HOST_GROWTH_MIB * MIB,
        f"{(max_host - early_host) / MIB:.1f} MiB",
    )


def check_training(allocators: Allocators, report: Report) -> None:
    calls = allocators.run(driver_calls_by_step, ["keel"]).get("keel")
    if calls is None:
        return
    last_step = calls.index(calls[-1]) + 1
    totals = dict(zip(DRIVER_CALLS, calls[-1], strict=True))
    report.record("training", steps=len(calls), last_step=last_step, **totals)
    print(f"\n{'steps, under keel':22}{'maps':>9}{'unmaps':>9}{'creates':>9}{'releases':>9}")
    for count in (1, 5, len(calls)):
        print(f"  {count:<20}" + "".join(f"{total:9}" for total in calls[count - 1]))
    report.check(
        "no create, map, unmap or release after the fifth repeat",
        calls[4] == calls[-1],
        f"the last was in step {last_step}",
    )


def check_kept_outputs(allocators: Allocators, report: Report) -> None:
    last = allocators.run(last_steps_that_map, ["keel"]).get("keel")
    if last is None:
        return
    report.record("outputs", last_steps=last)
    print(f"\n{len(last)} loops that keep tensors into the next step, under keel")
    late = {seed: step for seed, step in enumerate(last) if step > 5}
    found = f"these seeds went on to these steps: {late}" if late else f"in step {max(last)}"
    report.check("all stop mapping by the fifth step", not late, found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, "--only", SETTINGS)
    add_selection(parser, "--rows", [*RESERVED_PATTERNS, "requests", "training", "outputs"])
    arguments = parser.parse_args()
    allocators, report = Allocators(arguments.only), Report(__file__)

    print("The footprint is the fall in free memory, or the most reserved if that is more.")
    for row in arguments.rows:
        if row == "requests":
            check_requests(allocators, report)
        elif row == "training":
            check_training(allocators, report)
        elif row == "outputs":
            check_kept_outputs(allocators, report)
        else:
            check_footprint(allocators, report, row)
    report.finish(allocators.failures)


if __name__ == "__main__":
    main()
