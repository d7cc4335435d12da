"""Memory that passes between streams."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from scenarios import driver
from scenarios.graphs import capture_doubling, replays_doubling
from scenarios.registry import scenario
from scenarios.tools import GIB, MIB, block, filled, holds, keep_busy, limit_to, load_kernels, stat


@scenario(alone=True, fallback=True)
def recorded_stream_holds_a_freed_block_back():
    source, copy, side = filled(8 * MIB, 1), block(8 * MIB), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    keep_busy(side)
    with torch.cuda.stream(side):
        copy.copy_(source)
    source[100:].record_stream(side)
    del source
    overwriters = [filled(8 * MIB, 9) for _ in range(4)]
    assert stat("allocation.all.current") == len(overwriters) + 1
    assert stat("active.all.current") == len(overwriters) + 2
    torch.cuda.synchronize()
    assert stat("active.all.current") == len(overwriters) + 1
    assert holds(copy, 1)


def hand_blocks_to_a_slow_stream(size, count):
    """Each must arrive whole, with no memory given back to make room."""
    samples, side = filled(count * 512, 255).view(count, 512), torch.cuda.Stream()
    for index in range(count):
        tensor = filled(size, index)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(2 * 10**7)
            samples[index].copy_(tensor[-512:])
        tensor.record_stream(side)
        del tensor
    assert not side.query()
    assert stat("num_alloc_retries") == stat("num_sync_all_streams") == 0
    torch.cuda.synchronize()
    assert samples.tolist() == [[index] * 512 for index in range(count)]


@scenario(alone=True)
def recorded_blocks_come_back_under_a_limit():
    limit_to(GIB)
    hand_blocks_to_a_slow_stream(400 * MIB, 8)


@scenario(alone=True)
def a_host_that_runs_ahead_holds_a_bounded_amount():
    hand_blocks_to_a_slow_stream(256 * MIB, 40)
    assert torch.cuda.max_memory_reserved() < 2 * GIB
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


@scenario(alone=True)
def memory_moves_to_another_stream_only_after_its_work():
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(first):
        ones, copy = filled(256 * MIB, 1), block(256 * MIB)
        keep_busy(first)
        copy.copy_(ones)
        del ones
    with torch.cuda.stream(second):
        filled(256 * MIB, 9)
    assert torch.cuda.memory_reserved() == 768 * MIB
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        block(512 * MIB)
    assert torch.cuda.memory_reserved() == 768 * MIB
    assert holds(copy, 1)


@scenario(alone=True)
def idle_streams_keep_no_memory_from_others():
    for value in range(12):
        with torch.cuda.stream(torch.cuda.Stream()):
            filled(512 * MIB, value)
        torch.cuda.synchronize()
    assert torch.cuda.max_memory_reserved() == 512 * MIB


@scenario(alone=True, fallback=True, native=True)
def a_stream_that_the_allocator_never_saw_may_still_read_a_freed_block():
    load_kernels()
    for reader in (torch.cuda.Stream(), driver.foreign_stream()):
        source, copy = filled(64 * MIB, 1), block(64 * MIB)
        torch.cuda.synchronize()
        keep_busy(reader)
        with torch.cuda.stream(reader):
            copy.copy_(source)
        del source
        with torch.cuda.stream(torch.cuda.Stream()):
            overwriters = [filled(64 * MIB, 9) for _ in range(4)]
        assert not reader.query()
        torch.cuda.synchronize()
        assert holds(copy, 1)
        del overwriters


# It gives up after some seconds.
RECEIVE = """
extern "C" __global__ void receive(volatile char* flag) {
  for (const long long start = clock64(); !flag[0] && clock64() - start < 10000000000;) {}
  flag[1] = flag[0] ? 1 : 2;
}
"""


@scenario(alone=True, native=True)
def no_stream_waits_for_one_that_is_waiting_for_it():
    cupy = pytest.importorskip("cupy")
    load_kernels()
    flag, receiver = filled(512, 0), driver.foreign_stream()
    streams = [torch.cuda.Stream() for _ in range(4)]  # Making PyTorch's pool waits for the GPU.
    torch.cuda.synchronize()
    with cupy.cuda.ExternalStream(receiver.cuda_stream):
        cupy.RawKernel(RECEIVE, "receive")((1,), (1,), (cupy.uint64(flag.data_ptr()),))
    for stream in streams:
        with torch.cuda.stream(stream):
            filled(GIB, 1)
            filled(GIB, 2).record_stream(receiver)
    with torch.cuda.stream(stream):
        flag.fill_(1)
    receiver.synchronize()
    assert holds(flag, 1)


@scenario
def an_external_stream_may_be_destroyed():
    block(1)
    stream = driver.foreign_stream()
    with torch.cuda.stream(stream):
        tensor = filled(64 * MIB, 1)
    driver.call("cuStreamDestroy_v2", driver.handle_of(stream))
    del tensor
    assert holds(filled(64 * MIB, 2), 2)
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


@scenario(alone=True)
def memory_goes_on_passing_between_streams_beside_pytorchs_graphs():
    data = block(MIB)
    graphs = [capture_doubling(data) for _ in range(3)]
    assert all(replays_doubling(graph, data, result, 1) for graph, result in graphs)
    before = torch.cuda.memory_reserved()
    for value in range(4):
        with torch.cuda.stream(torch.cuda.Stream()):
            filled(512 * MIB, value)
        torch.cuda.synchronize()
    assert torch.cuda.memory_reserved() - before == 512 * MIB


@scenario(fallback=True, every_strategy=True)
def threads_and_streams_keep_their_own_data():
    limit_to(4 * GIB)

    def work(number):
        sizes = torch.randint(1, 40 * MIB, (200,), generator=torch.Generator().manual_seed(number))
        live = []
        with torch.cuda.stream(torch.cuda.Stream()):
            wrong = torch.zeros((), dtype=torch.bool, device="cuda")
            for step, size in enumerate(sizes.tolist()):
                live.append(filled(size >> step % 3 * 4 or 1, number))
                if len(live) > 4:
                    wrong |= (live.pop(step % 5) != number).any()
                if step % 67 == number:
                    torch.cuda.empty_cache()
            return bool(wrong)

    with ThreadPoolExecutor(6) as threads:
        assert not any(threads.map(work, range(6)))
    assert torch.cuda.memory_allocated() == 0
