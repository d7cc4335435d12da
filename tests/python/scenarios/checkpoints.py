"""Checkpoints of a graph's pool, through the calls that CUDA graph trees make."""

import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, holds

SIZES = (512, MIB, 3 * MIB, 40 * MIB)


def capture(function, pool=None):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool):
        results = function()
    return graph, results


def one_of_each_size():
    return [filled(size, value) for value, size in enumerate(SIZES, 1)]


def addresses_of(tensors):
    return {tensor.data_ptr() for tensor in tensors}


def layout_of(pool):
    return [
        (entry["address"], entry["size"], entry["state"])
        for segment in torch.cuda.memory_snapshot(pool)
        for entry in segment["blocks"]
    ]


def live_in(pool):
    return {address for address, _, state in layout_of(pool) if state == "active_allocated"}


def restore(checkpoint, stale=(), owners=()):
    """The `stale` tensors lose their blocks. The `owners` get theirs, and free them as they die."""
    storages = ([tensor.untyped_storage()._cdata for tensor in each] for each in (stale, owners))
    torch._C._cuda_setCheckpointPoolState(0, checkpoint, *storages)


def tensor_at(address, size):
    """It does not own its memory."""
    storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cuda:0"), size)
    return block(0).set_(storage, 0, (size,), (1,))


def assert_released(pool):
    torch.cuda.empty_cache()
    assert layout_of(pool) == []


@scenario(native=True)
def restoring_a_fresh_checkpoint_changes_no_block():
    def rows(size, kept):
        tensors = [filled(size, index) for index in range(9)]
        return [tensors[index] for index in kept]

    for kept in ([4], [2, 7], [3, 4], [0, 8]):
        graph, results = capture(lambda kept=kept: [t for size in SIZES for t in rows(size, kept)])
        pool = graph.pool()
        layout, allocated = layout_of(pool), torch.cuda.memory_allocated()
        checkpoint = torch._C._cuda_getCheckpointState(0, pool)
        for _ in range(2):
            restore(checkpoint)
            assert layout_of(pool) == layout
            assert torch.cuda.memory_allocated() == allocated
        graph.replay()
        assert all(map(holds, results, kept * len(SIZES)))
        del graph, results
        assert_released(pool)


@scenario(native=True)
def restoring_frees_the_blocks_of_a_later_capture():
    first, earlier = capture(one_of_each_size)
    pool = first.pool()
    checkpoint = torch._C._cuda_getCheckpointState(0, pool)
    second, later = capture(one_of_each_size, pool)
    assert live_in(pool) == addresses_of(earlier + later)
    restore(checkpoint, stale=later)
    assert live_in(pool) == addresses_of(earlier)

    # The stale tensors must not free the blocks that have taken their place.
    third, newest = capture(one_of_each_size, pool)
    del later
    assert live_in(pool) == addresses_of(earlier + newest)
    del first, second, third, earlier, newest
    assert_released(pool)


@scenario(native=True)
def restoring_revives_dead_blocks_for_new_owners():
    graph, results = capture(one_of_each_size)
    pool, addresses = graph.pool(), [tensor.data_ptr() for tensor in results]
    checkpoint = torch._C._cuda_getCheckpointState(0, pool)
    del results
    assert live_in(pool) == set()
    tensors = list(map(tensor_at, addresses, SIZES))
    graph.replay()

    restore(checkpoint, owners=tensors[2:])
    assert live_in(pool) == set(addresses)
    assert all(map(holds, tensors, (1, 2, 3, 4)))
    tensors.pop()
    assert live_in(pool) == set(addresses[:3])
    tensors.clear()
    assert live_in(pool) == set(addresses[:2])
    for address in addresses[:2]:
        torch.cuda.caching_allocator_delete(address)
    assert live_in(pool) == set()
    del graph
    assert_released(pool)


@scenario(native=True)
def the_check_of_live_blocks_accepts_only_the_exact_set():
    outside = block(512)
    graph, results = capture(one_of_each_size)

    def accepts(addresses):
        return torch._C._cuda_checkPoolLiveAllocations(0, graph.pool(), addresses)

    live, stranger = addresses_of(results), addresses_of([outside])
    all_but_one = addresses_of(results[1:])
    assert accepts(live)
    assert not any(map(accepts, [set(), all_but_one, live | stranger, all_but_one | stranger]))
    results.clear()
    assert accepts(set())
    assert not accepts(live)
