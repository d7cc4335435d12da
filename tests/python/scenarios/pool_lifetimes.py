"""What emptying the cache and deleting a MemPool release, as under the native allocator."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.cuda import MemPool, use_mem_pool

from scenarios.own_allocator import Sleeper
from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, holds, limit_to, pool_of, reserved_by


@scenario(native=True)
def empty_cache_inside_a_pool_leaves_every_threads_pool_its_memory():
    block(1)
    pools = [MemPool() for _ in range(4)]

    def use(pool):
        with use_mem_pool(pool):
            block(32 * MIB)
            torch.cuda.empty_cache()

    with ThreadPoolExecutor(len(pools)) as threads:
        list(threads.map(use, pools))
    assert [reserved_by(pool.id) for pool in pools] == [32 * MIB] * len(pools)


@scenario(native=True)
def deleting_a_pool_leaves_the_cache_outside_it():
    block(32 * MIB)
    pool = MemPool()
    with use_mem_pool(pool):
        block(64 * MIB)
    outside = torch.cuda.memory_reserved() - reserved_by(pool.id)
    del pool
    assert torch.cuda.memory_reserved() == outside == 32 * MIB


@scenario(native=True)
def a_deleted_pool_lends_nothing_on_running_out():
    limit_to(64 * MIB)
    for _ in range(4):
        pool = MemPool(use_on_oom=True)
        with use_mem_pool(pool):
            address = block(64 * MIB).data_ptr()
        borrowed = [block(32 * MIB) for _ in range(2)]
        assert list(map(pool_of, borrowed)) == [pool.id] * 2
        with pytest.raises(torch.OutOfMemoryError):
            block(32 * MIB)
        borrowed.clear()
        with use_mem_pool(pool):
            assert block(64 * MIB).data_ptr() == address
        del pool
        assert torch.cuda.memory_reserved() == 0


@scenario(native=True)
def a_pools_allocator_lives_until_its_last_tensor_has_gone():
    block(1)
    sleeper = Sleeper()
    pool = MemPool(sleeper.allocator)
    with use_mem_pool(pool):
        tensor = filled(32 * MIB, 5)
    del pool, sleeper.allocator, sleeper.plugged
    gc.collect()
    torch.cuda.empty_cache()
    assert sleeper.lent() == len(tensor)
    assert holds(tensor, 5)
    del tensor
    torch.cuda.empty_cache()
    assert sleeper.lent() == 0
