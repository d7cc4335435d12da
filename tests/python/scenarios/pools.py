"""torch.cuda.MemPool on Keel's memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.cuda import MemPool, use_mem_pool

from scenarios.registry import scenario
from scenarios.tools import (
    GIB,
    MIB,
    NO_POOL,
    block,
    filled,
    holds,
    limit_to,
    pool_of,
    reserved_by,
    scribble,
    stat,
)


@scenario(fallback=True, every_strategy=True)
def a_pool_keeps_its_memory_until_it_is_deleted():
    outside, pool = block(32 * MIB), MemPool()
    assert (pool.use_count(), pool.snapshot()) == (1, [])
    with use_mem_pool(pool):
        assert pool.use_count() == 2
        tensor = block(64 * MIB)
    assert pool.use_count() == 1
    (segment,) = pool.snapshot()
    address = tensor.data_ptr()
    assert (segment["address"], segment["segment_pool_id"]) == (address, pool.id)
    assert segment["allocated_size"] == 64 * MIB
    assert torch.cuda.memory_allocated() == 96 * MIB

    del tensor
    assert pool_of(block(64 * MIB)) == NO_POOL
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 96 * MIB
    with use_mem_pool(pool):
        assert block(64 * MIB).data_ptr() == address
    del pool
    assert torch.cuda.memory_reserved() == len(outside)


@scenario(every_strategy=True)
def the_innermost_pool_serves_its_own_thread_only():
    outer, inner, tensors = MemPool(), MemPool(), []
    with ThreadPoolExecutor(1) as thread, use_mem_pool(outer):
        tensors.append(block(MIB))
        with use_mem_pool(inner):
            tensors.append(block(MIB))
            tensors.append(thread.submit(block, MIB).result())
        tensors.append(block(MIB))
    tensors.append(block(MIB))
    assert list(map(pool_of, tensors)) == [outer.id, inner.id, NO_POOL, outer.id, NO_POOL]


@scenario
def a_buffer_that_grows_in_a_pool_reuses_its_pages():
    limit_to(GIB)
    pool = MemPool()
    with use_mem_pool(pool):
        for size in range(512, 1000, 96):
            assert holds(filled(size * MIB, 1), 1)
    assert 992 * MIB <= reserved_by(pool.id) <= GIB


@scenario
def a_pool_takes_idle_memory_from_outside_when_it_must():
    limit_to(GIB)
    block(768 * MIB)
    pool = MemPool()
    with use_mem_pool(pool):
        tensor = filled(768 * MIB, 1)
    assert pool_of(tensor) == pool.id
    assert holds(tensor, 1)


@scenario
def only_a_pool_that_offers_it_lends_memory_on_running_out():
    limit_to(512 * MIB)
    outside = filled(192 * MIB, 1)

    def pool_with_idle_memory(**options):
        pool = MemPool(**options)
        with use_mem_pool(pool):
            block(256 * MIB)
        return pool

    pool = pool_with_idle_memory()
    with pytest.raises(torch.OutOfMemoryError):
        block(128 * MIB)
    del pool
    pool = pool_with_idle_memory(use_on_oom=True)
    assert pool_of(block(32 * MIB)) == NO_POOL
    borrowed = filled(128 * MIB, 2)
    with use_mem_pool(pool):
        own = filled(128 * MIB, 3)
    assert [holds(outside, 1), holds(borrowed, 2), holds(own, 3)] == [True] * 3


@scenario
def no_split_gives_each_block_a_segment():
    def live_blocks_in_each_segment(**options):
        pool = MemPool(**options)
        with use_mem_pool(pool):
            tensors = [block(4 * MIB) for _ in range(3)]
        starts = {tensor.data_ptr() for tensor in tensors}
        return [sum(b["address"] in starts for b in s["blocks"]) for s in pool.snapshot()]

    assert live_blocks_in_each_segment() == [3]
    assert live_blocks_in_each_segment(no_split=True) == [1, 1, 1]


@scenario(fallback=True, every_strategy=True)
def tensors_may_outlive_their_pool():
    pool = MemPool()
    with use_mem_pool(pool):
        tensors = [filled(size, 8) for size in (1000, 3 * MIB, 40 * MIB)]
    del pool
    torch.cuda.empty_cache()
    scribble()
    assert all(holds(tensor, 8) for tensor in tensors)
    tensors[-1].record_stream(torch.cuda.Stream())
    tensors.clear()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


@scenario(every_strategy=True)
def a_graph_keeps_the_pool_that_it_was_captured_in():
    pool, graph = MemPool(), torch.cuda.CUDAGraph()
    with use_mem_pool(pool):
        data = block(32 * MIB)
    with torch.cuda.graph(graph, pool=pool.id):
        result = (data + 1) * 2
    assert (pool.use_count(), pool_of(result)) == (2, pool.id)
    del pool
    torch.cuda.empty_cache()
    others = scribble()
    data.fill_(4)
    graph.replay()
    assert holds(result, 10)
    assert all(holds(tensor, 0xEE) for tensor in others)
    del graph, data, result, others
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


if torch.__version__ >= "2.13":

    @scenario
    def a_storage_can_be_resized_back_to_its_address_in_a_pool():
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            first, second = block(4 * MIB), block(4 * MIB)
            storage, address = second.untyped_storage(), second.data_ptr()
            del first
            storage.resize_(0)
            storage._resize_with_addr_(4 * MIB, address)
        assert second.data_ptr() == address
        key = f"reserved_bytes_by_private_pools.{pool.id[0]}_{pool.id[1]}.all.current"
        assert stat(key) == reserved_by(pool.id)
