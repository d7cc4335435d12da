"""Pinned memory from Keel's pool."""

import random
import time

import torch
from torch.utils.data import DataLoader

from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, holds, keep_busy


def pinned(size, value=None):
    tensor = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    return tensor if value is None else tensor.fill_(value)


def host_stat(key):
    return torch.cuda.host_memory_stats()[key]


@scenario(every_strategy=True)
def a_pinned_buffer_holds_little_more_than_its_size():
    from torch_keel import memory

    torch.cuda.init()  # Until then PyTorch reports no statistics.
    buffer = pinned(300 * MIB, 3)
    assert buffer.is_pinned()
    assert 300 * MIB <= host_stat("allocated_bytes.current") <= 330 * MIB
    assert (
        memory.stats()["pinned"]["requested_bytes"]
        == host_stat("active_bytes.current")
        == 300 * MIB
    )
    assert host_stat("host_alloc_time.count") == host_stat("active_requests.current") == 1
    assert host_stat("host_alloc_time.total") > 0
    assert buffer.cuda()[-MIB:].cpu().eq(3).all()
    assert pinned(0).data_ptr() == 0
    del buffer
    torch._C._host_emptyCache()
    assert host_stat("allocated_bytes.current") == host_stat("active_bytes.current") == 0
    assert host_stat("num_host_free") == 1


@scenario
def pinned_batches_of_varying_size_reuse_buffers():
    sizes = random.Random(0)
    for step in range(200):
        batch = pinned(sizes.randrange(2 * MIB, 40 * MIB))
        batch[-1] = step
        assert batch.cuda(non_blocking=True)[-1].item() == step
    assert host_stat("num_host_alloc") <= 12


@scenario
def growing_pinned_batches_leave_no_trail():
    for size in range(8 * MIB, 200 * MIB, 8 * MIB):
        pinned(size).cuda(non_blocking=True)
        torch.cuda.synchronize()
    deadline = time.monotonic() + 20
    while host_stat("allocated_bytes.current") > 400 * MIB:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@scenario(alone=True)
def a_pinned_buffer_is_not_reused_under_its_copies():
    source, uploaded, side = filled(MIB, 5), block(2 * MIB), torch.cuda.Stream()
    pinned(64 * MIB), pinned(1)
    torch.cuda.synchronize()
    keep_busy(side)
    with torch.cuda.stream(side):
        uploaded[:MIB].copy_(pinned(2 * MIB, 1)[MIB:], non_blocking=True)
        # This one reaches the allocator with a storage that is not the block's.
        foreign = torch.from_numpy(pinned(2 * MIB, 1).numpy()[MIB:])
        uploaded[MIB:].copy_(foreign, non_blocking=True)
        del foreign
        source.to("cpu", non_blocking=True)
    bystanders = [pinned(size, 9) for size in (MIB, 2 * MIB, 2 * MIB)]
    assert host_stat("active_requests.current") == len(bystanders) + 3
    torch.cuda.synchronize()
    assert host_stat("active_requests.current") == len(bystanders)
    assert holds(uploaded, 1)
    assert all(holds(tensor, 9) for tensor in bystanders)


@scenario
def the_pinning_thread_of_a_dataloader_uses_the_pool():
    batches = [torch.full((100 + index * 37 % 400, 1024), index) for index in range(60)]
    sums = []
    for batch in DataLoader(batches, batch_size=None, num_workers=2, pin_memory=True):
        assert batch.is_pinned()
        sums.append(batch.cuda(non_blocking=True).sum())
    assert [total.item() for total in sums] == [batch.sum().item() for batch in batches]
    assert host_stat("active_requests.allocated") >= len(batches)
    assert host_stat("num_host_alloc") < len(batches) / 2


@scenario(every_strategy=True)
def a_graph_keeps_the_pinned_buffers_that_it_copies():
    earlier, data, graph = pinned(2 * MIB, 1), block(2 * MIB), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        data.copy_(earlier, non_blocking=True)
        doubled = (data + pinned(2 * MIB, 2).cuda(non_blocking=True)) * 2
        result = doubled.to("cpu", non_blocking=True)
        del earlier
    torch._C._host_emptyCache()
    bystanders = [pinned(2 * MIB, 9) for _ in range(4)]
    for _ in range(2):
        result.zero_()
        graph.replay()
        torch.cuda.synchronize()
        assert holds(result, 6)
    assert all(holds(tensor, 9) for tensor in bystanders)

    del graph, result, bystanders
    deadline = time.monotonic() + 20
    while host_stat("active_requests.current") > 0:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@scenario
def a_buffer_copied_before_a_capture_may_be_freed_during_it():
    side, graph, data = torch.cuda.Stream(), torch.cuda.CUDAGraph(), filled(MIB, 1)
    with torch.cuda.stream(side):
        buffer = pinned(4 * MIB)
        buffer.cuda(non_blocking=True)
    with torch.cuda.graph(graph, stream=side):
        del buffer
        torch._C._host_emptyCache()
        result = data + 1
    graph.replay()
    assert holds(result, 2)
    torch._C._host_emptyCache()
    assert host_stat("allocated_bytes.current") == 0
