"""A MemPool that brings its own allocator, as inference servers use to sleep."""

import ctypes
import tempfile
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int, c_size_t, c_void_p

import pytest
import torch
from torch.cuda import MemPool, use_mem_pool

from scenarios.c_library import compile_library
from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, history, holds, record_history, scribble, stat

ALLOCATE = ctypes.CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)
FREE = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_int, c_void_p)


class Sleeper:
    """tests/python/c/sleeper.c, and the PyTorch allocator over it."""

    def __init__(self):
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        with tempfile.TemporaryDirectory() as folder:
            path = compile_library("sleeper", folder)
            library = ctypes.CDLL(path)
            self.plugged = torch.cuda.CUDAPluggableAllocator(
                path, "sleeper_allocate", "sleeper_free"
            )
        self.allocator = self.plugged.allocator()
        self.allocate = ALLOCATE(("sleeper_allocate", library))
        self.free = FREE(("sleeper_free", library))
        self.back = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_int)(("sleeper_back", library))
        self.drop = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t)(("sleeper_drop", library))
        self.lent = ctypes.CFUNCTYPE(c_size_t)(("sleeper_lent", library))


def allocator_over(allocate, free):
    addresses = [ctypes.cast(function, c_void_p).value for function in (allocate, free)]
    return torch._C._cuda_customAllocator(*addresses)


@scenario
def segments_come_from_the_pools_allocator_and_go_back_to_it():
    sleeper = Sleeper()
    record_history()
    pool = MemPool(sleeper.allocator)
    with use_mem_pool(pool):
        tensors = [block(size) for size in (41 * MIB, 1000, 1000, 3 * MIB, 3 * MIB)]
    segments = sorted((s["address"], s["total_size"]) for s in pool.snapshot())
    assert sorted(size for _, size in segments) == [2 * MIB, 20 * MIB, 42 * MIB]
    assert not any(segment["is_expandable"] for segment in pool.snapshot())
    assert sleeper.lent() == torch.cuda.memory_reserved() == 64 * MIB

    tensors.clear()
    torch.cuda.empty_cache()
    assert sleeper.lent() == 64 * MIB
    del pool
    assert sleeper.lent() == torch.cuda.memory_reserved() == 0
    for action in ("segment_alloc", "segment_free"):
        assert sorted((entry["addr"], entry["size"]) for entry in history(action)) == segments


@scenario(every_strategy=True)
def a_pool_sleeps_and_wakes_at_the_same_addresses():
    sleeper, graph = Sleeper(), torch.cuda.CUDAGraph()
    pool = MemPool(sleeper.allocator)
    with use_mem_pool(pool):
        weights, bias = filled(48 * MIB, 3), filled(512, 4)
        idle_address = block(64 * MIB).data_ptr()
    with torch.cuda.graph(graph):
        result = weights[-512:] + bias

    def segments():
        return sorted((segment["address"], segment["total_size"]) for segment in pool.snapshot())

    awake = segments()
    for naps in (1, 2):
        saved = [(tensor, tensor.cpu() + 1) for tensor in (weights, bias)]
        torch.cuda.synchronize()
        assert [sleeper.drop(*segment) for segment in awake] == [0, 0, 0]
        torch.cuda.empty_cache()
        assert all(holds(tensor, 0xEE) for tensor in scribble())
        assert segments() == awake

        assert [sleeper.back(*segment, 0) for segment in awake] == [0, 0, 0]
        for tensor, contents in saved:
            tensor.copy_(contents)
        graph.replay()
        assert holds(result, 7 + 2 * naps)
        with use_mem_pool(pool):
            assert filled(64 * MIB, 1).data_ptr() == idle_address
    assert sleeper.lent() == 114 * MIB


@scenario
def an_allocator_in_python_may_wait_for_a_thread_that_allocates():
    sleeper, other_thread, answers = Sleeper(), ThreadPoolExecutor(1), []

    def use_the_allocator():
        # memory_stats keeps the GIL while it asks Keel.
        tensor = block(24 * MIB * (len(answers) + 1))
        return stat("allocated_bytes.all.current") >= len(tensor)

    def after_the_other_thread(function):
        def callback(*arguments):
            answers.append(other_thread.submit(use_the_allocator).result())
            return function(*arguments)

        return callback

    allocate = ALLOCATE(after_the_other_thread(sleeper.allocate))
    free = FREE(after_the_other_thread(sleeper.free))
    pool = MemPool(allocator_over(allocate, free))
    with use_mem_pool(pool):
        tensors = [filled(32 * MIB, value) for value in range(3)]
    assert all(holds(tensor, value) for value, tensor in enumerate(tensors))

    # One segment goes with the pool, and two in empty_cache.
    tensors.pop()
    del pool
    tensors.clear()
    torch.cuda.empty_cache()
    assert answers == [True] * 6
    assert sleeper.lent() == 0


@scenario
def an_allocator_that_refuses_is_out_of_memory():
    allocate, free = ALLOCATE(lambda *_: None), FREE(lambda *_: None)
    pool = MemPool(allocator_over(allocate, free))
    with use_mem_pool(pool), pytest.raises(torch.OutOfMemoryError, match="Tried to allocate"):
        block(32 * MIB)
    assert pool.snapshot() == []
    assert holds(filled(32 * MIB, 1), 1)


@scenario
def another_allocator_can_replace_keels_before_cuda_starts():
    sleeper = Sleeper()
    torch.cuda.change_current_allocator(sleeper.plugged)
    tensor = filled(4 * MIB, 7)
    assert torch.cuda.get_allocator_backend() == "pluggable"
    assert sleeper.lent() > 0
    assert tensor.cpu().eq(7).all()


@scenario
def no_allocator_can_replace_keels_once_cuda_has_started():
    tensor = filled(MIB, 7)
    with pytest.raises(RuntimeError, match="already initialized"):
        torch.cuda.change_current_allocator(Sleeper().plugged)
    assert torch.cuda.get_allocator_backend() == "keel"
    assert holds(tensor, 7)
