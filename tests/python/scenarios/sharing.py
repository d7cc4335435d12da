"""Tensors that other processes and other libraries use."""

import contextlib
import pickle
import resource
import time
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import pytest
import torch

from scenarios.peer import deny_pidfd_getfd, spawn_peer
from scenarios.registry import scenario
from scenarios.tools import (
    MIB,
    block,
    filled,
    holds,
    keep_busy,
    limit_to,
    load_kernels,
    move_pages,
    scribble,
)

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


def open_descriptors(below=float("inf")):
    return sum(int(entry.name) < below for entry in Path("/proc/self/fd").iterdir())


def pickled(*tensors):
    """Handles that are in flight until the peer calls `keep_pickled`."""
    return bytes(ForkingPickler.dumps(tensors))


def keep_pickled(handles):
    """Returns the error's message, if there is one."""
    try:
        keep(*pickle.loads(handles))
    except RuntimeError as error:
        return str(error)
    return None


def kept_sum():
    return torch.cat(kept).sum().item()


@contextlib.contextmanager
def peer_in_a_container():
    """One that was started without Keel's variables, and may not trace this process."""
    with spawn_peer(keel=False) as peer:
        peer(deny_pidfd_getfd)
        assert peer(torch.cuda.get_allocator_backend) == "native"
        yield peer


@contextlib.contextmanager
def peer_without_keel():
    """PyTorch alone opens pages with pidfd_getfd, which containers and Yama may deny."""
    with spawn_peer(keel=False, TORCH_DEVICE_BACKEND_AUTOLOAD="0") as peer:
        assert peer(torch.cuda.get_allocator_backend) == "native"
        if error := peer(keep_pickled, pickled(block(1))):
            assert "pidfd" in error
            assert "not permitted" in error or "does not support" in error
            pytest.skip(error)
        peer(let_go)
        yield peer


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
def many_shared_tensors_take_no_descriptors_under_the_soft_limit():
    soft, hard = 256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with spawn_peer() as peer:

        def share(count):
            """The descriptors of each process while the peer holds that many tensors."""
            for value in range(count):
                peer(keep, filled((4096, 3 * MIB, 20 * MIB)[value % 3], value))
            descriptors = open_descriptors(below=soft), peer(open_descriptors)
            assert peer(kept_hold, range(count))
            peer(let_go)
            torch.cuda.ipc_collect()
            return descriptors

        share(3)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        before, all_before = share(3), open_descriptors()
        for _ in range(2):
            assert share(100) == pytest.approx(before, abs=16)
        assert open_descriptors() == pytest.approx(all_before, abs=16)
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (soft, hard)
        assert torch.cuda.memory_allocated() == 0


def check_thousands_of_tensors(peer):
    tensors = [filled(4096, index % 251) for index in range(3000)]
    start = time.monotonic()
    peer(keep, *tensors)
    assert peer(kept_sum) == 4096 * sum(index % 251 for index in range(3000))
    peer(let_go)
    assert time.monotonic() - start < 10


@scenario(alone=True, timeout=60)
def thousands_of_tensors_are_shared_opened_and_dropped_in_seconds():
    with spawn_peer() as peer:
        peer(make, [1])
        peer(let_go)
        check_thousands_of_tensors(peer)


@scenario(alone=True, timeout=60)
def a_process_without_keel_opens_thousands_of_tensors():
    with peer_without_keel() as peer:
        check_thousands_of_tensors(peer)


@scenario(alone=True, timeout=60)
def a_process_without_the_variables_opens_thousands_of_tensors():
    with peer_in_a_container() as peer:
        peer(keep, block(1))
        peer(let_go)
        check_thousands_of_tensors(peer)


def check_updates_in_place(peer):
    tensors = [*(block(size) for size in SIZES), move_pages().pop()]
    for value, tensor in enumerate(tensors):
        tensor.fill_(value)
    peer(keep, *tensors)
    assert peer(kept_hold, range(6))
    peer(add_to_kept, 10)
    assert all(holds(tensor, 10 + value) for value, tensor in enumerate(tensors))
    peer(let_go)


@scenario(fallback=True, timeout=60, every_strategy=True)
def a_process_without_keel_shares_tensors():
    with peer_without_keel() as peer:
        check_updates_in_place(peer)


@scenario(fallback=True, timeout=60)
def a_process_without_the_variables_needs_no_permission_to_trace():
    with peer_in_a_container() as peer:
        check_updates_in_place(peer)
        torch.cuda.ipc_collect()
        assert torch.cuda.memory_allocated() == peer(torch.cuda.memory_allocated) == 0


def read_late_and_drop_the_first():
    """Reads it behind a busy stream, and says whether the drop waited for that."""
    keep_busy(torch.cuda.current_stream())
    keep(kept.pop(0).clone())
    return torch.cuda.current_stream().query()


def refuse_to_resize_or_pass_on():
    with pytest.raises(RuntimeError, match="not resizable"):
        kept[0].untyped_storage().resize_(1)
    with pytest.raises(RuntimeError, match="received from another process"):
        pickled(kept[0])


@scenario(timeout=60)
def a_process_without_the_variables_orders_its_work_as_pytorch_does():
    load_kernels()
    with peer_in_a_container() as peer:
        peer(load_kernels)
        first, second = filled(1000, 0), filled(1000, 0)
        peer(keep, second)
        peer(refuse_to_resize_or_pass_on)
        keep_busy(torch.cuda.current_stream())
        peer.connection.send((holds, first.fill_(1), 1))
        assert peer.connection.recv()
        peer(keep, first)
        assert peer(read_late_and_drop_the_first)
        assert peer(kept_hold, [1, 0])
        peer(let_go)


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
