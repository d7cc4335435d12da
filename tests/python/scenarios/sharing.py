"""Tensors that other processes and other libraries use."""

from pathlib import Path

import pytest
import torch

from scenarios.peer import spawn_peer
from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, holds, limit_to, move_pages, scribble

SIZES = (1000, 1000, 3 * MIB, 40 * MIB, 40 * MIB)

# The peer's tensors, and what it is asked to do with them.
kept = []


def keep(*tensors):
    kept.extend(tensors)


def let_go():
    kept.clear()


def make(sizes):
    keep(*(filled(size, value) for value, size in enumerate(sizes)))
    return kept


def add_to_kept(amount):
    for tensor in kept:
        tensor += amount


def kept_hold(values):
    return all(holds(tensor, value) for tensor, value in zip(kept, values, strict=True))


def ranges_of_rows(matrix):
    return [matrix.amin(1).tolist(), matrix.amax(1).tolist()]


def open_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


@scenario(fallback=True, timeout=60, every_strategy=True)
def a_child_shares_its_parents_tensors():
    with spawn_peer() as peer:
        neighbour = filled(1000, 99)
        tensors = [filled(size, value) for value, size in enumerate(SIZES)]
        peer(keep, *tensors)
        assert peer(torch.cuda.get_allocator_backend) == "keel"
        assert peer(torch.cuda.memory_allocated) == 0
        assert peer(kept_hold, range(5))
        peer(add_to_kept, 10)
        assert all(holds(tensor, 10 + value) for value, tensor in enumerate(tensors))
        assert holds(neighbour, 99)

        move_pages()
        scribble()
        torch.cuda.empty_cache()
        for tensor in tensors:
            tensor += 10
        assert peer(kept_hold, range(20, 25))
        peer(let_go)


@scenario(timeout=60)
def a_child_shares_views_and_tensors_on_moved_pages():
    with spawn_peer() as peer:
        others = move_pages()
        matrix = others.pop().zero_().view(6, 16 * MIB)
        peer(keep, matrix[1, 777:], matrix[3:, ::4096])
        peer(add_to_kept, 1)
        want = torch.zeros_like(matrix)
        want[1, 777:] = want[3:, ::4096] = 1
        assert matrix.equal(want)
        peer(let_go)


def check_tensors_from_a_child(allocator, backend):
    with spawn_peer(KEEL_ALLOCATOR=allocator) as peer:
        tensors = peer(make, SIZES)
        assert peer(torch.cuda.get_allocator_backend) == backend
        assert torch.cuda.memory_allocated() == 0
        assert all(holds(tensor, value) for value, tensor in enumerate(tensors))
        torch._foreach_add_(tensors, 10)
        tensors[-1].record_stream(torch.cuda.Stream())
        assert peer(kept_hold, range(10, 15))
        tensors.clear()
        peer(let_go)
        assert peer(torch.cuda.memory_allocated) == 0


@scenario(timeout=60)
def a_parent_shares_its_childs_tensors():
    check_tensors_from_a_child("paged", "keel")


@scenario(timeout=60)
def tensors_from_pytorchs_own_allocator_can_be_opened():
    check_tensors_from_a_child("native", "native")


@scenario(timeout=60)
def a_tensor_of_more_pages_than_one_message_can_carry_is_shared():
    # Linux passes at most 253 descriptors in a message.
    rows = list(range(320))
    with spawn_peer() as peer:
        pages = block(len(rows) * 16 * MIB).view(torch.int32).view(len(rows), -1)
        pages.copy_(torch.tensor(rows, dtype=torch.int32, device="cuda")[:, None])
        assert peer(ranges_of_rows, pages) == [rows, rows]


@scenario(timeout=60)
def many_shared_tensors_take_no_more_descriptors():
    with spawn_peer() as peer:

        def share(count):
            """The descriptors of each process while the peer holds that many tensors."""
            for value in range(count):
                peer(keep, filled((4096, 3 * MIB, 20 * MIB)[value % 3], value))
            descriptors = open_descriptors(), peer(open_descriptors)
            assert peer(kept_hold, range(count))
            peer(let_go)
            torch.cuda.ipc_collect()
            return descriptors

        share(3)
        before = share(3)
        for _ in range(2):
            assert share(100) == pytest.approx(before, abs=16)
        assert torch.cuda.memory_allocated() == 0


@scenario(fallback=True, timeout=60)
def shared_memory_is_reused_only_after_the_consumer_lets_go():
    with spawn_peer() as peer:
        limit_to(200 * MIB)
        peer(keep, filled(128 * MIB, 5))
        assert torch.cuda.memory_allocated() == 128 * MIB
        torch.cuda.empty_cache()
        with pytest.raises(torch.OutOfMemoryError):
            filled(128 * MIB, 6)
        assert peer(kept_hold, [5])
        peer(let_go)

        peer(keep, filled(128 * MIB, 7))
        assert peer(kept_hold, [7])
        peer(let_go)
        torch.cuda.ipc_collect()
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() == 0


@scenario(timeout=60)
def tensors_from_a_pool_are_shared():
    with spawn_peer() as peer:
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            tensors = [filled(size, value) for value, size in enumerate(SIZES)]
        peer(keep, *tensors)
        peer(add_to_kept, 10)
        assert all(holds(tensor, 10 + value) for value, tensor in enumerate(tensors))
        del tensors, pool
        torch.cuda.empty_cache()
        scribble()
        assert peer(kept_hold, range(10, 15))
        peer(let_go)


@scenario(timeout=60)
def dlpack_lends_tensors_to_cupy_and_borrows_its_arrays():
    cupy = pytest.importorskip("cupy")
    tensor = filled(40 * MIB, 1)
    array = cupy.from_dlpack(tensor)
    array += 1
    torch.cuda.synchronize()
    assert holds(tensor, 2)
    del tensor
    scribble()
    assert torch.cuda.memory_allocated() == 40 * MIB
    assert (array.get() == 2).all()
    del array
    assert torch.cuda.memory_allocated() == 0

    array = cupy.zeros(MIB, dtype=cupy.uint8)
    borrowed = torch.from_dlpack(array).add_(3)
    borrowed.record_stream(torch.cuda.Stream())
    assert torch.cuda.memory_allocated() == 0
    del borrowed
    torch.cuda.empty_cache()
    assert (array.get() == 3).all()
