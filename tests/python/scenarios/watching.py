"""The profiler, out-of-memory observers and GPUTrace."""

import json
import tempfile
from pathlib import Path

import pytest
import torch
from torch.cuda import _gpu_trace

from scenarios.registry import scenario
from scenarios.tools import GIB, MIB, block, limit_to, record_history


@scenario
def the_profiler_sees_blocks_totals_and_failures():
    kept = block(1000)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        address = block(3 * MIB).data_ptr()
        with pytest.raises(torch.OutOfMemoryError):
            kept.new_empty(2**50)
    assert 3 * MIB in [event.device_memory_usage for event in profile.events()]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        profile.export_chrome_trace(str(path))
        events = json.loads(path.read_text())["traceEvents"]

    def on_gpu(name, *fields):
        found = sorted((e for e in events if e.get("name") == name), key=lambda e: e["ts"])
        return [[e["args"][f] for f in fields] for e in found if e["args"]["Device Type"] == 1]

    assert on_gpu("[memory]", "Addr", "Bytes", "Total Allocated", "Total Reserved") == [
        [address, 3 * MIB, 3 * MIB + 1024, 18 * MIB],
        [address, -3 * MIB, 1024, 18 * MIB],
    ]
    assert on_gpu("[OutOfMemory]", "Bytes", "Total Allocated") == [[2**50, 1024]]


@scenario(fallback=True, every_strategy=True)
def an_observer_may_take_a_snapshot_of_the_failure():
    record_history()
    limit_to(GIB)
    kept, seen = block(512 * MIB), []
    torch._C._cuda_attach_out_of_memory_observer(
        lambda *figures: seen.append((figures, torch.cuda.memory._snapshot()))
    )
    with pytest.raises(torch.OutOfMemoryError):
        block(600 * MIB)
    (((device, size, allowed, free), snapshot),) = seen
    total = torch.cuda.mem_get_info()[1]
    assert (device, size, allowed) == (0, 600 * MIB, GIB)
    assert 0 < free < total
    assert sum(segment["allocated_size"] for segment in snapshot["segments"]) == len(kept)
    (failure,) = [entry for entry in snapshot["device_traces"][0] if entry["action"] == "oom"]
    assert failure["size"] == 600 * MIB
    assert 0 < failure["device_free"] < total


@scenario
def gpu_trace_callbacks_see_each_block_and_may_call_the_allocator():
    torch.cuda.init()
    seen = []

    def watcher(kind):
        return lambda address: seen.append((kind, address, torch.cuda.memory_reserved() > 0))

    torch._C._activate_gpu_trace()
    _gpu_trace.register_callback_for_memory_allocation(watcher("made"))
    _gpu_trace.register_callback_for_memory_deallocation(watcher("freed"))
    for size in (1000, 1000, 40 * MIB):
        address = block(size).data_ptr()
        assert seen == [("made", address, True), ("freed", address, True)]
        seen.clear()
