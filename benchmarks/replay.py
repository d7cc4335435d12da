"""Replay memory snapshots under each allocator, on an empty GPU and on one with little room."""

import argparse
import statistics
import sys
from ctypes import byref, c_int64
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

import native_library
import snapshots
from allocators import SETTINGS, Allocators
from report import MIB, Report, add_selection, positive
from snapshots import Trace

FACTOR, EXTRA_MIB = 1.03, 64
MAX_SLOWDOWN = 1.1
RIVAL = "cudaMallocAsync"


class Pass(NamedTuple):
    milliseconds: float
    footprint_bytes: int
    device_waits: int
    device_allocs: int
    device_frees: int


def timed_pass(trace: Trace, room: int | None = None) -> Pass | None:
    """From a cold allocator, with only `room` bytes free if given. None if memory runs out."""
    native_library.start()
    time, free_at_end = c_int64(), c_int64()
    try:
        if room is not None:
            native_library.call("leave_free", room)
        free_at_start, _ = torch.cuda.mem_get_info()
        events = trace.events, trace.event_count, trace.block_count
        native_library.call("time_replay", *events, byref(time), byref(free_at_end))
    except torch.OutOfMemoryError:
        if room is None:
            raise
        return None
    stats = torch.cuda.memory_stats()
    counts = (stats[f"num_{key}"] for key in ("sync_all_streams", "device_alloc", "device_free"))
    return Pass(time.value / 1e6, free_at_start - free_at_end.value, *counts)


def roomy_pass(trace: Trace) -> Pass:
    """A timed pass, and then one that watches for memory that is given back before the end."""
    native_library.start()
    free_at_start, _ = torch.cuda.mem_get_info()
    timed = timed_pass(trace)
    assert timed is not None
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    min_free = c_int64()
    events = trace.events, trace.event_count, trace.block_count
    native_library.call("watch_replay", *events, byref(min_free))
    return timed._replace(
        footprint_bytes=max(timed.footprint_bytes, free_at_start - min_free.value)
    )


def repeat(
    allocators: Allocators, name: str, trace: Trace, room: int | None, repeats: int
) -> Pass | None:
    """The median pass, with the most waits of any. None unless every one finishes."""
    passes = []
    for _ in range(repeats):
        done = allocators.run(partial(timed_pass, trace, room), [name]).get(name)
        if done is None:
            return None
        passes.append(done)
    return sorted(passes)[repeats // 2]._replace(
        milliseconds=statistics.median(done.milliseconds for done in passes),
        device_waits=max(done.device_waits for done in passes),
    )


def print_row(name: str, peak: int, roomy: Pass, tight: Pass | None) -> None:
    row = f"  {name:20}{roomy.footprint_bytes / MIB:9.0f}{roomy.footprint_bytes / peak:8.3f}"
    row += f"{roomy.milliseconds:10.1f}"
    if tight is None:
        row += "  did not finish"
    else:
        row += f"{tight.milliseconds:10.1f}{'-' if name == RIVAL else tight.device_waits:>7}"
        if name == "keel":
            row += f"   {tight.device_allocs} device allocs, {tight.device_frees} frees"
    print(row)


def compare_cold(allocators: Allocators, report: Report, trace: Trace, repeats: int) -> None:
    names = "native", "keel"
    turns = [allocators.run(partial(timed_pass, trace), names) for _ in range(repeats)]
    times = [[done.milliseconds for turn in turns if (done := turn.get(name))] for name in names]
    if all(times):
        theirs, ours = map(statistics.median, times)
        report.record(trace.name, cold_ms={"native": theirs, "keel": ours})
        target = f"on an empty GPU, at most {MAX_SLOWDOWN} x native's time"
        report.check(target, ours <= MAX_SLOWDOWN * theirs, f"{ours:.1f} against {theirs:.1f} ms")


def compare(allocators: Allocators, report: Report, trace: Trace, repeats: int) -> None:
    print(f"\n{trace.name}: peak {trace.peak / MIB:.0f} MiB, streams {trace.stream_count}")
    print(f"{'footprint':>31}{'/ peak':>8}{'roomy ms':>10}{'tight ms':>10}{'waits':>7}")
    room = int(FACTOR * trace.peak) + EXTRA_MIB * MIB
    report.record(
        trace.name,
        streams=trace.stream_count,
        peak_bytes=trace.peak,
        predicted_bytes=trace.predicted,
        room_bytes=room,
    )
    roomy, tight = allocators.run(partial(roomy_pass, trace)), {}
    for name in roomy:
        failures = allocators.failures
        tight[name] = repeat(allocators, name, trace, room, repeats)
        ran_out = tight[name] is None and allocators.failures == failures
        figures = {"roomy": roomy[name], "tight": tight[name], "out_of_memory": ran_out}
        report.record(trace.name, **{name: figures})
        print_row(name, trace.peak, roomy[name], tight[name])
    if "keel" not in roomy:
        return

    report.check_footprint(roomy["keel"].footprint_bytes, trace.peak, FACTOR, EXTRA_MIB)
    compare_cold(allocators, report, trace, repeats)
    error = trace.predicted / roomy["keel"].footprint_bytes - 1
    found = f"{trace.predicted / MIB:.0f} MiB, {error:+.2%}"
    report.check("the prediction without a GPU is within 1%", abs(error) <= 0.01, found)
    keel = tight["keel"]
    finished = keel is not None and keel.device_waits == 0
    report.check("with only that much free, finishes with no device-wide wait", finished)
    if keel is None or RIVAL not in roomy:
        return
    rival, target = tight[RIVAL], f"no slower than {RIVAL}"
    if rival is None:
        rival = repeat(allocators, RIVAL, trace, None, repeats) or roomy[RIVAL]
        target += " on an empty GPU (it did not finish in that room)"
    ours, theirs = keel.milliseconds, rival.milliseconds
    report.check(target, ours <= theirs, f"{ours:.1f} against {theirs:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot", type=Path, nargs="+", help="a snapshot, or a folder of them")
    parser.add_argument("--rows", help="some of the files' names, without suffixes")
    parser.add_argument("--repeats", type=positive, default=3, help="cold runs of each timed pass")
    add_selection(parser, "--only", SETTINGS)
    arguments = parser.parse_args()
    try:
        files = snapshots.find(arguments.snapshot)
        if arguments.rows is not None:
            rows, names = arguments.rows.split(","), [snapshots.name_of(file) for file in files]
            if not set(rows) <= set(names):
                parser.error(f"argument --rows: choose among {','.join(names)}")
            files = [file for file in files if snapshots.name_of(file) in rows]
        traces = [snapshots.load(file) for file in files]
    except snapshots.SnapshotError as error:
        sys.exit(str(error))

    allocators = Allocators(arguments.only)
    report = Report(__file__, repeats=arguments.repeats)
    native_library.require()
    print(f"The footprint is the driver's. Tight leaves {FACTOR} x peak + {EXTRA_MIB} MiB free.")
    for trace in traces:
        compare(allocators, report, trace, arguments.repeats)
    report.finish(allocators.failures)


if __name__ == "__main__":
    main()
