"""Graphs that are captured again, chained or interrupted, as under the native allocator."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import (
    MIB,
    NO_POOL,
    block,
    filled,
    holds,
    keep_busy,
    place_of,
    pool_of,
    scribble,
    stat,
)


def pools_with_memory():
    return {segment["segment_pool_id"] for segment in torch.cuda.memory_snapshot()} - {NO_POOL}


@scenario(native=True)
def a_graph_may_be_reset_and_captured_again():
    data = filled(3 * MIB, 1)
    for keep_graph in (False, True):
        graph, results = torch.cuda.CUDAGraph(keep_graph=keep_graph), []
        for factor in (2, 3, 4):
            with torch.cuda.graph(graph):
                results.append((data + 1) * factor)
            if keep_graph:
                graph.instantiate()
                graph.instantiate()
            graph.replay()
            torch.cuda.synchronize()
            graph.reset()
        torch.cuda.empty_cache()
        scribble()
        assert list(map(holds, results, (4, 6, 8))) == [True] * 3
        results.clear()
        torch.cuda.empty_cache()
        assert not pools_with_memory()


@scenario(native=True)
def capturing_a_matmul_again_and_again_reserves_no_more():
    matrix, reserved = torch.ones(256, 256, device="cuda"), []
    matrix @ matrix
    for _ in range(20):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            product = matrix @ matrix
        graph.replay()
        assert holds(product, 256)
        reserved.append(torch.cuda.memory_reserved())
        del graph, product
    assert max(reserved[3:]) <= max(reserved[:3])


@scenario(native=True)
def a_captured_dropout_follows_the_seed_and_its_state_goes_with_the_graph():
    data, graph = torch.ones(10_000, device="cuda"), torch.cuda.CUDAGraph()
    without = torch.cuda.memory_allocated()
    with torch.cuda.graph(graph):
        dropped = torch.nn.functional.dropout(data)
    for seed in (1, 2):
        torch.cuda.empty_cache()
        scribble()
        torch.cuda.manual_seed(seed)
        graph.replay()
        torch.cuda.manual_seed(seed)
        assert dropped.equal(torch.nn.functional.dropout(data))
    del graph, dropped
    assert torch.cuda.memory_allocated() == without


@scenario(native=True)
def a_later_graph_of_a_pool_reuses_a_result_that_has_died():
    data, pool = block(3 * MIB), torch.cuda.graph_pool_handle()
    graphs = [torch.cuda.CUDAGraph() for _ in range(3)]
    with torch.cuda.graph(graphs[0], pool=pool):
        brief, lasting = data + 1, data + 2
    with torch.cuda.graph(graphs[1], pool=pool):
        left, address = brief * 3, brief.data_ptr()
        del brief
    with torch.cuda.graph(graphs[2], pool=pool):
        right = lasting * 5
    assert right.data_ptr() == address
    for value in (1, 2):
        data.fill_(value)
        for graph in graphs:
            graph.replay()
            scribble()
        assert holds(left, 3 * (value + 1))
        assert holds(right, 5 * (value + 2))


@scenario(native=True)
def graphs_with_pools_of_their_own_may_replay_at_once():
    def capture_with_a_pause(data):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            temporary = data * 2
            torch.cuda._sleep(50_000_000)
            return graph, temporary[-512:].clone()

    inputs = [filled(24 * MIB, value) for value in (1, 2)]
    graphs, results = zip(*map(capture_with_a_pause, inputs), strict=True)
    for graph in graphs:
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.replay()
    torch.cuda.synchronize()
    assert list(map(holds, results, (2, 4))) == [True] * 2


@scenario(native=True, timeout=60)
def graphed_callables_may_share_a_pool():
    pool, batch = torch.cuda.graph_pool_handle(), torch.randn(16, 48, device="cuda")
    models = [
        torch.nn.Sequential(torch.nn.Linear(48, width), torch.nn.Tanh()).cuda()
        for width in (64, 96)
    ]
    graphed = [
        torch.cuda.make_graphed_callables(copy.deepcopy(model), (batch.clone(),), pool=pool)
        for model in models
    ]
    assert pools_with_memory() == {pool}
    for pair in zip(models, graphed, strict=True):
        for model in pair:
            model(batch).square().sum().backward()
        want, got = ([parameter.grad for parameter in model.parameters()] for model in pair)
        torch.testing.assert_close(got, want)


@scenario(native=True)
def a_capture_may_begin_while_a_freed_block_waits_for_its_stream():
    data = filled(3 * MIB, 3)
    busy, capturing, forked = (torch.cuda.Stream() for _ in range(3))
    # The first round loads the kernels, which waits for the busy stream.
    for _ in range(2):
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        keep_busy(busy)
        block(3 * MIB).record_stream(busy)
        # torch.cuda.graph would wait for the device first.
        with torch.cuda.stream(capturing):
            graph.capture_begin()
            early = data + 1
            forked.wait_stream(capturing)
            with torch.cuda.stream(forked):
                late = early * 2
            capturing.wait_stream(forked)
            graph.capture_end()
        torch.cuda.synchronize()
        graph.replay()
        assert holds(late, 8)
        assert pool_of(early) == pool_of(late) == graph.pool()
        assert stat("active.all.current") == stat("allocation.all.current")


@scenario(native=True)
def a_recorded_block_is_reused_in_a_capture_only_once_every_stream_has_joined():
    torch._C._accelerator_setAllocatorSettings("graph_capture_record_stream_reuse:True")
    copies, counter = [block(32 * MIB) for _ in range(3)], filled(512, 0)
    sides, graph = [torch.cuda.Stream() for _ in copies], torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        main, source = torch.cuda.current_stream(), filled(32 * MIB, 1)
        for side, target in zip(sides, copies, strict=True):
            side.wait_stream(main)
            with torch.cuda.stream(side):
                torch.cuda._sleep(10_000_000)
                torch.add(source, 1, out=target)
            source.record_stream(side)
        address = source.data_ptr()
        del source

        main.wait_stream(sides[0])
        sides[1].wait_stream(sides[2])
        with torch.cuda.stream(sides[1]):
            torch.cuda._sleep(1000)
        counter += 1
        before_the_join = filled(32 * MIB, 8)
        main.wait_stream(sides[1])
        counter += 1
        after_the_join = filled(32 * MIB, 9)
    graph.replay()
    assert all(holds(target, 2) for target in copies)
    assert before_the_join.data_ptr() != address
    assert after_the_join.data_ptr() == address


@scenario(native=True)
def another_threads_raw_blocks_stay_out_of_a_capture():
    data, own = filled(MIB, 1), torch.cuda.Stream()

    def allocate():
        addresses = [torch.cuda.caching_allocator_alloc(n, stream=own) for n in (512, 40 * MIB)]
        torch.cuda.caching_allocator_delete(addresses.pop())
        return addresses.pop()

    for mode in ("thread_local", "relaxed"):
        graph = torch.cuda.CUDAGraph()
        with ThreadPoolExecutor(1) as thread, torch.cuda.graph(graph, capture_error_mode=mode):
            result = data + 1
            address = thread.submit(allocate).result()
            result = result * 2
        graph.replay()
        assert holds(result, 4)
        assert place_of(address)[0]["segment_pool_id"] == NO_POOL
        torch.cuda.caching_allocator_delete(address)


@scenario(native=True)
def out_of_memory_may_end_a_capture():
    data, graph = filled(3 * MIB, 1), torch.cuda.CUDAGraph()
    with pytest.raises(torch.OutOfMemoryError), torch.cuda.graph(graph):
        block(len(data + 1) << 20)
    graph.reset()
    torch.cuda.empty_cache()
    assert not pools_with_memory()
    with torch.cuda.graph(graph):
        result = data + 2
    graph.replay()
    assert holds(result, 3)
