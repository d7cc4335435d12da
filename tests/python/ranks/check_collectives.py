"""NCCL on the allocator's memory: captured collectives, and registered pools."""

import os

import pytest
import torch
import torch.distributed as dist

MIB = 2**20


@pytest.fixture(autouse=True)
def _communicator(mesh):
    """It must exist before a pool is registered or a collective is captured."""
    backend = "native" if os.environ["KEEL_ALLOCATOR"] == "native" else "keel"
    assert torch.cuda.get_allocator_backend() == backend
    dist.all_reduce(torch.ones(1, device="cuda"))


@pytest.fixture
def graph():
    """NCCL would wait for ever to destroy a communicator that a graph still uses."""
    graph = torch.cuda.CUDAGraph()
    yield graph
    torch.cuda.synchronize()
    graph.reset()


def values_of(rank, size, step=0):
    """Integers of `size` bytes that differ by position, rank and step."""
    return torch.arange(size // 4, dtype=torch.int32, device="cuda") * (rank + 1) + step


def values_of_all_ranks(size, step=0):
    return torch.stack([values_of(rank, size, step) for rank in range(dist.get_world_size())])


def run_collectives(source, gathered):
    """Gathers `source`. Returns buffers of its own: a sum, a part of a sum and an exchange."""
    total = source * 2
    dist.all_reduce(total)
    gathering = dist.all_gather_into_tensor(gathered, source, async_op=True)
    part, exchanged = source.new_empty(len(source) // dist.get_world_size()), source.clone()
    gathering.wait()
    dist.reduce_scatter_tensor(part, source + 1)
    dist.all_to_all_single(exchanged, source)
    return total, part, exchanged


# A buffer fits in a 16 MiB page, crosses into the next on one rank only, or is larger than any.
@pytest.mark.parametrize("size", [MIB // 4, 6 * MIB, 20 * MIB])
def test_captured_collectives_replay_on_buffers_inside_and_outside_the_pool(graph, size):
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.cuda.empty_cache()
    padding = torch.empty((2 + 11 * rank) * MIB, dtype=torch.uint8, device="cuda")
    source = torch.zeros(size // 4, dtype=torch.int32, device="cuda")
    gathered = source.repeat(ranks)
    run_collectives(source, gathered)
    with torch.cuda.graph(graph):
        total, part, exchanged = run_collectives(source, gathered)
    del padding

    for step in range(3):
        torch.cuda.empty_cache()
        others = [torch.full_like(source, -1) for _ in range(4)]
        source.copy_(values_of(rank, size, step))
        graph.replay()
        want = values_of_all_ranks(size, step)
        assert gathered.equal(want.flatten())
        assert total.equal(2 * want.sum(0, dtype=want.dtype))
        assert part.equal((want + 1).sum(0, dtype=want.dtype).chunk(ranks)[rank])
        assert exchanged.equal(want.chunk(ranks, 1)[rank].flatten())
        assert all(tensor.eq(-1).all() for tensor in others)


def segments_of(pool_id):
    return {(s["address"], s["total_size"]) for s in torch.cuda.memory_snapshot(pool_id)}


def allocate_in(pool, sizes):
    with torch.cuda.use_mem_pool(pool):
        return [torch.empty(size // 4, dtype=torch.int32, device="cuda") for size in sizes]


def assert_all_reduce_sums(buffers):
    for buffer in buffers:
        dist.all_reduce(buffer.copy_(values_of(dist.get_rank(), buffer.nbytes)))
        assert buffer.equal(values_of_all_ranks(buffer.nbytes).sum(0, dtype=buffer.dtype))


@pytest.mark.parametrize("sizes", [[], [4096], [20 * MIB]], ids=["empty", "small", "large"])
def test_a_registered_pool_may_grow_and_then_be_deregistered(sizes):
    backend, pool = dist.group.WORLD._get_backend(torch.device("cuda")), torch.cuda.MemPool()
    buffers = allocate_in(pool, sizes)
    # The second round registers what the first has added.
    for _ in range(2):
        backend.register_mem_pool(pool)
        registered = segments_of(pool.id)
        buffers += allocate_in(pool, [4096, 3 * MIB, 20 * MIB])
        with torch.cuda.stream(torch.cuda.Stream()):
            buffers += allocate_in(pool, [3 * MIB])
        # PyTorch registers new segments. It would not notice one that has grown in place.
        assert registered < segments_of(pool.id)
        assert_all_reduce_sums(buffers[-4:])
        backend.deregister_mem_pool(pool)
    assert_all_reduce_sums(buffers[:2])

    pool_id = pool.id
    del buffers, pool
    torch.cuda.empty_cache()
    assert segments_of(pool_id) == set()


def test_a_registered_pool_may_be_deleted_and_another_registered():
    backend = dist.group.WORLD._get_backend(torch.device("cuda"))
    for deregisters in (False, True):
        pool = torch.cuda.MemPool()
        buffers = allocate_in(pool, [4096])
        backend.register_mem_pool(pool)
        buffers += allocate_in(pool, [20 * MIB])
        assert_all_reduce_sums(buffers)
        if deregisters:
            backend.deregister_mem_pool(pool)
        pool_id = pool.id
        del buffers, pool
        torch.cuda.empty_cache()
        assert segments_of(pool_id) == set()
