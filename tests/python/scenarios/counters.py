"""The statistics, through torch.cuda and torch.accelerator."""

import re
from importlib.util import find_spec

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, block, stat


@scenario
def statistics_count_requested_rounded_and_held_bytes():
    small, large = block(1000), block(40 * MIB)
    stats = torch.cuda.memory_stats()
    assert stats["allocation.all.current"] == stats["active.all.current"] == 2
    assert stats["requested_bytes.all.current"] == 1000 + 40 * MIB
    assert stats["active_bytes.all.current"] == 1024 + 40 * MIB
    assert stats["allocated_bytes.small_pool.current"] == 1024
    assert stats["reserved_bytes.small_pool.current"] == 2 * MIB
    assert stats["reserved_bytes.large_pool.current"] == 48 * MIB
    assert stats["segment.small_pool.current"] == 1
    assert stats["segment.large_pool.current"] == 3
    assert stats["inactive_split.all.current"] == 2
    assert stats["inactive_split_bytes.large_pool.current"] == 8 * MIB
    assert small.data_ptr() % 512 == large.data_ptr() % 512 == 0

    del large
    torch.cuda.empty_cache()
    nested = torch.cuda.memory_stats_as_nested_dict()
    assert nested["segment"]["all"] == {"current": 1, "peak": 4, "allocated": 4, "freed": 3}
    assert nested["num_device_alloc"] > nested["num_device_free"] > 0
    for abbreviated in (False, True):
        summary = torch.cuda.memory_summary(abbreviated=abbreviated)
        assert re.search(r"GPU reserved memory +\| +2048 KiB \| +51200 KiB", summary)


def check_peaks_and_totals(module):
    kept = block(1000)
    block(40 * MIB)
    assert module.memory_allocated() == 1024
    assert module.max_memory_allocated() == 1024 + 40 * MIB
    assert module.memory_reserved() == 50 * MIB
    module.empty_cache()
    assert module.memory_reserved() == 2 * MIB
    assert module.max_memory_reserved() == 50 * MIB

    module.reset_peak_memory_stats()
    assert module.max_memory_allocated() == 1024
    assert module.max_memory_reserved() == 2 * MIB
    assert module.memory_stats()["allocated_bytes.all.freed"] == 40 * MIB
    module.reset_accumulated_memory_stats()
    stats = module.memory_stats()
    assert stats["allocated_bytes.all.allocated"] == stats["allocated_bytes.all.freed"] == 0
    assert stats["requested_bytes.all.current"] == kept.numel()


@scenario
def torch_cuda_reads_and_resets_peaks_and_totals():
    check_peaks_and_totals(torch.cuda)


@scenario
def torch_accelerator_reads_and_resets_peaks_and_totals():
    check_peaks_and_totals(torch.accelerator)
    free, total = torch.accelerator.get_memory_info()
    assert 0 < free < total == torch.cuda.mem_get_info()[1]


@scenario
def the_deprecated_names_still_answer():
    for reset in (torch.cuda.reset_max_memory_allocated, torch.cuda.reset_max_memory_cached):
        block(32 * MIB)
        with pytest.warns(FutureWarning):
            cached = torch.cuda.memory_cached(), torch.cuda.max_memory_cached()
        assert cached == (32 * MIB, 32 * MIB)
        torch.cuda.empty_cache()
        with pytest.warns(FutureWarning):
            reset()
        assert torch.cuda.max_memory_allocated() == torch.cuda.max_memory_reserved() == 0


@scenario
def pinned_memory_is_counted_apart():
    tensor = block(MIB)
    pinned = torch.ones(4 * MIB, dtype=torch.uint8, pin_memory=True)
    tensor.copy_(pinned[:MIB], non_blocking=True)
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] >= 4 * MIB
    assert stat("allocated_bytes.all.peak") == MIB
    assert tensor.cpu().equal(pinned[:MIB])


@scenario
def pinned_peaks_and_totals_can_be_reset():
    def held():
        return torch.cuda.host_memory_stats_as_nested_dict()["allocated_bytes"]

    block(MIB)
    kept = torch.empty(4 * MIB, dtype=torch.uint8, pin_memory=True)
    torch.empty(64 * MIB, dtype=torch.uint8, pin_memory=True)
    torch._C._host_emptyCache()
    size = kept.numel()
    assert held() == {"current": size, "peak": 68 * MIB, "allocated": 68 * MIB, "freed": 64 * MIB}
    torch.cuda.reset_peak_host_memory_stats()
    assert held() == {"current": size, "peak": size, "allocated": 68 * MIB, "freed": 64 * MIB}
    torch.cuda.reset_accumulated_host_memory_stats()
    assert held() == {"current": size, "peak": size, "allocated": 0, "freed": 0}


@scenario
def the_gpus_processes_are_listed():
    tensor = block(64 * MIB)
    # PyTorch asks NVML, and says so where its bindings are missing.
    assert torch.cuda.list_gpu_processes().startswith("GPU:" if find_spec("pynvml") else "pynvml")
    assert stat("allocated_bytes.all.current") == tensor.numel()
