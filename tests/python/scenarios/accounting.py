"""Statistics and limits that read the same under Keel and under the native allocator."""

import random
from collections import Counter

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import GIB, MIB, block, filled, holds, limit_to, stat

SEGMENT_FIELDS = {
    "reserved_bytes": "total_size",
    "allocated_bytes": "allocated_size",
    "active_bytes": "active_size",
    "requested_bytes": "requested_size",
}
KEYS = [
    f"{figure}.{size_class}"
    for figure in (*SEGMENT_FIELDS, "allocation", "active")
    for size_class in ("all", "small_pool", "large_pool")
]


def totals_of_the_snapshot():
    totals = Counter()
    for segment in torch.cuda.memory_snapshot():
        states = [entry["state"] for entry in segment["blocks"]]
        figures = {figure: segment[field] for figure, field in SEGMENT_FIELDS.items()}
        figures["allocation"] = states.count("active_allocated")
        figures["active"] = len(states) - states.count("inactive")
        for size_class in ("all", segment["segment_type"] + "_pool"):
            totals.update({f"{figure}.{size_class}": value for figure, value in figures.items()})
    return {key: totals[key] for key in KEYS}


@scenario(native=True)
def each_size_class_agrees_with_the_snapshot_and_keeps_its_peak():
    chance, tensors, peaks = random.Random(0), [block(1)], dict.fromkeys(KEYS, 0)
    for step in range(400):
        if tensors and chance.random() < 0.4:
            del tensors[chance.randrange(len(tensors))]
        else:
            tensors.append(block(chance.randrange(chance.choice([2000, MIB, 8 * MIB, 60 * MIB]))))
        if step % 37 == 0:
            torch.cuda.empty_cache()
        resets = step % 50 == 0
        if resets:
            torch.cuda.reset_peak_memory_stats()

        stats, totals = torch.cuda.memory_stats(), totals_of_the_snapshot()
        assert {key: stats[f"{key}.current"] for key in KEYS} == totals
        assert totals["requested_bytes.all"] == sum(map(len, tensors))
        for key, current in totals.items():
            assert stats[f"{key}.allocated"] - stats[f"{key}.freed"] == current, key
            peak = stats[f"{key}.peak"]
            assert peak == current if resets else peak >= max(current, peaks[key]), key
            peaks[key] = peak


@scenario(native=True)
def every_empty_cache_counts_as_one_synchronization():
    kept = block(32 * MIB)
    block(32 * MIB)
    assert stat("num_sync_all_streams") == stat("num_device_free") == 0
    torch.cuda.empty_cache()
    assert stat("num_sync_all_streams") == 1
    assert 0 < stat("num_device_free") < stat("num_device_alloc")
    assert torch.cuda.memory_reserved() == len(kept)
    torch.cuda.empty_cache()
    assert stat("num_sync_all_streams") == 2


@scenario(native=True)
def resetting_the_totals_resets_the_counts_of_events():
    limit_to(64 * MIB)
    kept = block(32 * MIB)
    block(32 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        block(2 * len(kept))
    torch.cuda.empty_cache()
    keys = "num_ooms num_alloc_retries num_sync_all_streams num_device_alloc num_device_free"
    assert [key for key in keys.split() if stat(key) == 0] == []
    torch.cuda.reset_accumulated_memory_stats()
    assert [key for key in keys.split() if stat(key) != 0] == []


@scenario(native=True)
def the_cublas_workspace_is_counted_until_it_is_cleared():
    matrix = torch.ones(16, 16, device="cuda")
    without = torch.cuda.memory_allocated()
    for _ in range(2):
        assert holds(matrix @ matrix, 16)
        assert torch.cuda.memory_allocated() > without
        torch._C._cuda_clearCublasWorkspaces()
        assert torch.cuda.memory_allocated() == without


@scenario(native=True)
def an_impossible_request_is_described_in_pytorchs_words():
    kept = filled(MIB, 1)
    with pytest.raises(
        torch.OutOfMemoryError, match=r"allocate 3145728\.00 GiB\. GPU 0 has a total capacity of"
    ):
        block(3 * 2**50)
    with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate more than 1EB memory"):
        block(2**61)
    assert holds(kept.add_(1), 2)


@scenario(native=True)
def the_memory_fraction_reads_back_and_counts_what_is_already_reserved():
    for fraction in (1.0, 0.37, 0.0):
        torch.cuda.set_per_process_memory_fraction(fraction)
        assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(fraction)
    with pytest.raises(torch.OutOfMemoryError):
        block(1)

    limit_to(GIB)
    kept = filled(512, 1)
    block(GIB - 32 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        block(GIB)
    assert holds(kept.add_(1), 2)


@scenario(native=True)
def tensors_that_add_up_to_the_limit_fit_with_any_mix_of_segments():
    limit_to(180 * MIB)
    for expandable in ([True] * 3, [False, True, False]):
        tensors = []
        for setting in expandable:
            torch._C._accelerator_setAllocatorSettings(f"expandable_segments:{setting}")
            tensors.append(block(60 * MIB))
        with pytest.raises(torch.OutOfMemoryError):
            block(60 * MIB)
        tensors.clear()
        assert len(block(180 * MIB)) == torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
