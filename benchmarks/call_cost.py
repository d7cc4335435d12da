"""Time an allocation and a free, called from C++, under each allocator."""

import argparse
import statistics
from ctypes import c_int64
from functools import partial
from typing import NamedTuple

import torch

import native_library
from allocators import SETTINGS, Allocators
from report import MIB, Report, add_selection

WARM_UP_ROUNDS, TIMED_ROUNDS = 2, 5
MIN_SPEED, MAX_GROWTH = 6, 1.3


class Load(NamedTuple):
    """As `Load` in native/call_cost.cpp."""

    threads: int = 1  # Each has its own stream and its own blocks.
    pairs: int = 10_000  # For each thread in each round.
    min_bytes: int = 512  # Sizes are log-uniform.
    max_bytes: int = 16 * MIB
    live_blocks: int = 64
    random_order: bool = False  # Free any block, and not the first 64 in turn.
    record_stream: bool = False  # Record each block on a second stream.


# These share a process, so those with fewer streams come first.
MIXED = {
    "1-thread": Load(),
    "record_stream": Load(record_stream=True),
    "8-threads": Load(threads=8, pairs=3_000),
}
AGAINST_NATIVE = {
    f"{row}-{sizes}": variant
    for row, load in MIXED.items()
    for sizes, variant in (
        ("mixed", load),
        ("1MiB", load._replace(min_bytes=MIB, max_bytes=MIB)),
        ("8MiB", load._replace(min_bytes=8 * MIB, max_bytes=8 * MIB)),
    )
}
# Which of the live blocks are replaced: 64 in turn, or any, whose record is then not in the cache.
ORDERS = ("64", "any")
MANY_BLOCKS = {
    f"{order} of {count:,}": Load(
        pairs=30_000, max_bytes=64 * 1024, live_blocks=count, random_order=order == "any"
    )
    for order in ORDERS
    for count in (10_000, 100_000)
}


def nanoseconds_per_pair(loads: dict[str, Load]) -> dict[str, float]:
    native_library.start()
    results = {}
    for row, load in loads.items():
        times = (c_int64 * (WARM_UP_ROUNDS + TIMED_ROUNDS))()
        native_library.call("time_calls", (c_int64 * len(load))(*load), len(times), times)
        results[row] = statistics.median(times[WARM_UP_ROUNDS:]) / (load.threads * load.pairs)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
    return results


def show(report: Report, rows: dict[str, Load], results: dict[str, dict[str, float]]) -> None:
    print(f"\n{'':22}" + "".join(f"  {name:>8}" for name in results))
    for row in rows:
        report.record(row, **{name: {"pair_ns": times[row]} for name, times in results.items()})
        cells = (f"  {times[row]:{max(len(name), 8)}.0f}" for name, times in results.items())
        print(f"  {row:20}" + "".join(cells))


def compare_with_native(allocators: Allocators, report: Report, loads: dict[str, Load]) -> None:
    results = allocators.run(partial(nanoseconds_per_pair, loads))
    show(report, loads, results)
    if "keel" in results and "native" in results:
        for row in loads:
            speed = results["native"][row] / results["keel"][row]
            target = f"{row}, at least {MIN_SPEED} x native's speed"
            report.check(target, speed >= MIN_SPEED, f"{speed:.1f}")


def compare_block_counts(allocators: Allocators, report: Report) -> None:
    names = "native", "expandable_segments", "keel"
    results = allocators.run(partial(nanoseconds_per_pair, MANY_BLOCKS), names)
    show(report, MANY_BLOCKS, results)
    for order in ORDERS if "keel" in results else ():
        growth = results["keel"][f"{order} of 100,000"] / results["keel"][f"{order} of 10,000"]
        target = f"{order}, at most {MAX_GROWTH} x the time per call"
        report.check(target, growth <= MAX_GROWTH, f"{growth:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, "--only", SETTINGS)
    add_selection(parser, "--rows", [*AGAINST_NATIVE, "live-blocks"])
    arguments = parser.parse_args()
    allocators, report = Allocators(arguments.only), Report(__file__)
    native_library.require()

    print(f"Wall time in ns over all pairs of calls; the median of {TIMED_ROUNDS} rounds.")
    if loads := {row: load for row, load in AGAINST_NATIVE.items() if row in arguments.rows}:
        compare_with_native(allocators, report, loads)
    if "live-blocks" in arguments.rows:
        compare_block_counts(allocators, report)
    report.finish(allocators.failures)


if __name__ == "__main__":
    main()
