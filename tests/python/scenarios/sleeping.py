"""Tags, sleep and wake."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

import torch_keel
from scenarios.graphs import capture_doubling, replays_doubling
from scenarios.peer import spawn_peer
from scenarios.registry import scenario
from scenarios.sharing import keep, let_go
from scenarios.tools import (
    GIB,
    MIB,
    block,
    filled,
    free_on_gpu,
    holds,
    keep_busy,
    limit_to,
    move_pages,
    scribble,
)
from torch_keel import memory


def figures(tag):
    return memory.stats()["tags"][tag]


@scenario(alone=True)
def sleep_frees_the_gpu_and_wake_brings_every_bit_back():
    tensors = [*move_pages(), block(GIB), block(1000), block(3 * MIB)]
    for tensor in tensors:
        tensor.random_()
    copies, addresses = [t.cpu() for t in tensors], [t.data_ptr() for t in tensors]
    for release_host in (False, True):
        held, free = torch.cuda.memory_reserved(), free_on_gpu()
        memory.sleep()
        assert torch.cuda.memory_reserved() == 0
        assert free_on_gpu() - free >= 0.98 * held
        scribble()
        memory.wake(release_host=release_host)
        assert (figures("default")["host_bytes"] == 0) == release_host
        assert [tensor.data_ptr() for tensor in tensors] == addresses
        assert all(map(torch.equal, (tensor.cpu() for tensor in tensors), copies))


@scenario
def one_tag_is_dropped_and_another_saved_under_queued_work():
    side, sizes = torch.cuda.Stream(), (1000, 3 * MIB, 40 * MIB)
    untagged = [filled(size, 1) for size in sizes]
    with memory.tag("weights"), torch.cuda.stream(side):
        keep_busy(side)
        weights = [filled(size, 2) for size in sizes]
        with memory.tag("kv_cache"):
            cache = [filled(size, 3) for size in sizes]
    memory.sleep(["weights"])
    memory.sleep("kv_cache", keep=False)
    sleeping = {"allocated_bytes": 43 * MIB + 1024, "reserved_bytes": 0, "asleep_bytes": 50 * MIB}
    assert figures("weights") == sleeping | {"state": "saved", "host_bytes": 50 * MIB}
    assert figures("kv_cache") == sleeping | {"state": "dropped", "host_bytes": 3 * MIB + 1024}
    assert memory.stats()["cuda:0"]["asleep_bytes"] == 100 * MIB
    assert all(holds(tensor, 1) for tensor in untagged)
    scribble()

    memory.wake("weights")
    assert (figures("weights")["state"], figures("kv_cache")["state"]) == ("awake", "dropped")
    memory.wake()
    assert all(holds(tensor, 2) for tensor in weights)
    assert all(map(holds, cache, (3, 3, 0))), "only the large one is dropped"


@scenario(every_strategy=True)
def a_backward_pass_keeps_its_callers_tag_and_other_threads_do_not():
    weight = torch.ones(4 * MIB, device="cuda", requires_grad=True)
    with memory.tag("activations"):
        loss = weight.square().sum()
    with memory.tag("gradients"), ThreadPoolExecutor(1) as thread:
        loss.backward()
        elsewhere = thread.submit(block, 64 * MIB).result()
    assert figures("gradients")["allocated_bytes"] == weight.grad.nbytes
    assert figures("default")["allocated_bytes"] == weight.nbytes + elsewhere.nbytes
    weight.grad = None
    weight.square().sum().backward()
    assert figures("gradients")["allocated_bytes"] == 0


@scenario
def transforms_and_matmuls_first_called_in_a_dropped_tag_go_on_working():
    data, layer = torch.randn(4096, 1024, device="cuda"), torch.nn.Linear(1024, 64, device="cuda")
    context = torch_keel.devices.launch_context()

    def compute():
        scratch = context.scratch.fill_(1).sum()
        spectra = [torch_keel.fft.rfft(data), torch_keel.fft.fft(data[:2, :1009])]
        return [result.cpu() for result in (*spectra, data[:8] @ data.T, layer(data), scratch)]

    with memory.tag("kv_cache"):
        before = filled(21 * MIB, 1)
        expected = compute()
        after = filled(100 * MIB, 1)
    memory.sleep("kv_cache", keep=False)
    assert figures("kv_cache")["asleep_bytes"] >= 64 * MIB
    assert all(map(torch.equal, compute(), expected))
    memory.wake()
    assert all(map(torch.equal, compute(), expected))
    assert holds(before, 0)
    assert holds(after, 0)


@scenario
def cudnns_dropout_state_survives_a_dropped_tag():
    def outputs_of_two_calls(between):
        torch.manual_seed(1)
        with memory.tag("kv_cache"):
            first = network(data)[0].cpu()
        between()
        return torch.stack([first, network(data)[0].cpu()])

    def drop():
        memory.sleep("kv_cache", keep=False)
        memory.wake()

    network = torch.nn.LSTM(64, 64, 2, dropout=0.5, device="cuda").requires_grad_(False)
    data = torch.randn(16, 8, 64, device="cuda")
    assert torch.equal(outputs_of_two_calls(drop), outputs_of_two_calls(lambda: None))


@scenario
def a_graph_replays_after_its_memory_has_slept():
    data = block(64 * MIB)
    with memory.tag("graphs"):
        graph, result = capture_doubling(data)
    assert replays_doubling(graph, data, result, 1)
    for value, kept in ((2, True), (3, False)):
        memory.sleep(keep=kept)
        assert torch.cuda.memory_reserved() == 2 * MIB  # The page of the generator's state.
        others = scribble()
        memory.wake()
        assert holds(result, 2)
        assert holds(data, value - 1 if kept else 0)
        assert replays_doubling(graph, data, result, value)
        assert all(holds(tensor, 0xEE) for tensor in others)
        result.fill_(2)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        data += 1
        with pytest.raises(RuntimeError, match="being captured"):
            memory.sleep()


@scenario
def other_graphs_work_while_the_first_ones_tag_sleeps():
    data = block(MIB)
    with memory.tag("first"):
        first = capture_doubling(data)
    memory.sleep("first", keep=False)
    second = torch.cuda.CUDAGraph()
    with torch.cuda.graph(second):
        noise = torch.rand(1000, device="cuda")
    second.replay()
    assert 0.4 < noise.mean().item() < 0.6
    memory.wake()
    assert replays_doubling(first[0], data, first[1], 3)


@scenario(alone=True)
def a_wake_that_runs_out_of_memory_can_be_tried_again():
    with memory.tag("weights"):
        weights = filled(2 * GIB, 5)
    memory.sleep("weights")
    rival = block(free_on_gpu() - GIB)
    held = torch.cuda.memory_reserved()
    with pytest.raises(torch.OutOfMemoryError, match="still asleep"):
        memory.wake(release_host=True)
    assert (torch.cuda.memory_reserved(), figures("weights")["state"]) == (held, "saved")
    del rival
    limit_to(GIB)
    with pytest.raises(torch.OutOfMemoryError):
        memory.wake()
    limit_to(3 * GIB)
    memory.wake()
    assert holds(weights, 5)


@scenario(timeout=60)
def exported_memory_is_refused_until_it_is_let_go():
    with spawn_peer() as peer:
        with memory.tag("shared"):
            shared = filled(3 * MIB, 1)
        other = filled(3 * MIB, 2)
        peer(keep, shared)
        with pytest.raises(
            RuntimeError, match=r"'shared' cannot sleep: .* 3.00 MiB that was exported"
        ):
            memory.sleep(keep=False)
        assert holds(other, 2)
        peer(let_go)
        del shared
        memory.sleep()
        assert torch.cuda.memory_reserved() == 0


@scenario(timeout=60)
def a_pool_that_nccl_has_registered_is_refused():
    with tempfile.NamedTemporaryFile(delete=False) as store:
        options = {"rank": 0, "world_size": 1, "device_id": torch.device("cuda:0")}
        dist.init_process_group("nccl", f"file://{store.name}", **options)
    pool = torch.cuda.MemPool()
    with memory.tag("buffers"), torch.cuda.use_mem_pool(pool):
        buffer = filled(4 * MIB, 1)
    dist.group.WORLD._get_backend(buffer.device).register_mem_pool(pool)
    with pytest.raises(RuntimeError, match=r"'buffers' cannot sleep: .* registered with NCCL"):
        memory.sleep()
    memory.sleep("default")
    dist.all_reduce(buffer)
    assert holds(buffer, 1)
    dist.destroy_process_group()


@scenario(fallback=True)
def memory_in_segments_is_refused():
    pool = torch.cuda.MemPool(no_split=True)
    with torch.cuda.use_mem_pool(pool):
        tensor = filled(3 * MIB, 1)
    with pytest.raises(RuntimeError, match=r"no_split|virtual memory"):
        memory.sleep(keep=False)
    assert holds(tensor, 1)
