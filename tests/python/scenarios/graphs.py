"""CUDA graphs that the program captures itself."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import (
    MIB,
    NO_POOL,
    block,
    fail_a_capture,
    filled,
    holds,
    limit_to,
    min_reserved,
    move_pages,
    pool_of,
    reserved_by,
    scribble,
    stat,
    use_only_cufft,
)


def capture_doubling(data, **options):
    """A graph with a temporary as large as `data`, and its small result."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = (data * 2)[-512:].clone()
    return graph, result


def replays_doubling(graph, data, result, value):
    data.fill_(value)
    graph.replay()
    return holds(result, 2 * value)


@scenario(fallback=True, every_strategy=True)
def replays_survive_empty_cache_and_heavy_allocation():
    data = block(64 * MIB)
    graph, result = capture_doubling(data)
    assert pool_of(result) == graph.pool() != NO_POOL
    for value in (1, 2, 3):
        torch.cuda.empty_cache()
        move_pages()
        others = scribble()
        with torch.cuda.stream(torch.cuda.graph.default_capture_stream):
            others += scribble()
        torch.cuda.synchronize()
        assert replays_doubling(graph, data, result, value)
        assert all(holds(tensor, 0xEE) for tensor in others)
        others.clear()


@scenario(fallback=True, every_strategy=True)
def a_deleted_graph_gives_its_memory_back():
    data = block(64 * MIB)
    graph, result = capture_doubling(data)
    assert replays_doubling(graph, data, result, 4)
    del data
    torch.cuda.empty_cache()
    assert reserved_by(graph.pool()) == 64 * MIB + min_reserved()
    del graph
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == min_reserved()
    assert holds(result, 8)
    del result
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


@scenario(every_strategy=True)
def graphs_that_share_a_pool_share_their_temporaries():
    data, pool = block(64 * MIB), torch.cuda.graph_pool_handle()
    first, first_result = capture_doubling(data, pool=pool)
    second, second_result = capture_doubling(data, pool=first.pool())
    assert reserved_by(pool) == 64 * MIB + min_reserved(2)
    assert replays_doubling(first, data, first_result, 1)
    assert replays_doubling(second, data, second_result, 2)
    del first, first_result
    torch.cuda.empty_cache()
    assert reserved_by(pool) == 64 * MIB + min_reserved(2)
    assert replays_doubling(second, data, second_result, 3)


@scenario(fallback=True, every_strategy=True)
def a_capture_may_fork_streams_and_record_them():
    data, outsider = block(32 * MIB), block(32 * MIB)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    outsider.record_stream(torch.cuda.Stream())
    with torch.cuda.graph(graph):
        main, early = torch.cuda.current_stream(), data + 1
        side.wait_stream(main)
        with torch.cuda.stream(side):
            torch.cuda._sleep(50_000_000)
            late = early * 2
        early.record_stream(side)
        del early, outsider
        hundreds = filled(32 * MIB, 100)
        main.wait_stream(side)
        result = late + hundreds
    for value in (1, 2):
        data.fill_(value)
        graph.replay()
        assert holds(result, (value + 1) * 2 + 100)
    del graph, data, late, hundreds, result
    torch.cuda.empty_cache()
    assert stat("active.all.current") == torch.cuda.memory_reserved() == 0


@scenario(every_strategy=True)
def another_thread_may_allocate_during_a_capture():
    data, graph = filled(32 * MIB, 3), torch.cuda.CUDAGraph()
    own, recorded = torch.cuda.Stream(), torch.cuda.Stream()

    def allocate():
        with torch.cuda.stream(own):
            for size in (512, 3 * MIB, 40 * MIB, 80 * MIB):
                filled(size, 1).record_stream(recorded)
            return filled(32 * MIB, 7)

    with (
        ThreadPoolExecutor(1) as thread,
        torch.cuda.graph(graph, capture_error_mode="thread_local"),
    ):
        result = (data + 1) * 2
        theirs = thread.submit(allocate).result()
        result = result + data
    torch.cuda.synchronize()
    graph.replay()
    assert (pool_of(result), pool_of(theirs)) == (graph.pool(), NO_POOL)
    assert holds(result, 11)
    assert holds(theirs, 7)


@scenario
def another_threads_new_cufft_plans_break_no_capture():
    use_only_cufft()
    data, graph = filled(32 * MIB, 3), torch.cuda.CUDAGraph()
    # The last takes Bluestein's algorithm.
    signals = [torch.randn(3, length, device="cuda") for length in (1024, 6000, 127, 1009)]
    own = torch.cuda.Stream()

    def transform(signal):
        with torch.cuda.stream(own):
            return torch.ops.keel.rfft(signal)

    with ThreadPoolExecutor(1) as thread:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = data + 1
            spectra = [thread.submit(transform, signal) for signal in signals]
            spectra[-2].result()
            assert not wait(spectra[-1:], timeout=0.5).done
        spectra = [spectrum.result() for spectrum in spectra]
    torch.cuda.synchronize()
    graph.replay()
    assert holds(result, 4)
    for signal, spectrum in zip(signals, spectra, strict=True):
        torch.testing.assert_close(spectrum.cpu(), torch.fft.rfft(signal.cpu()), atol=1e-3, rtol=0)


@scenario
def a_cufft_plan_that_would_break_the_callers_capture_is_refused():
    use_only_cufft()
    data, graph = filled(32 * MIB, 3), torch.cuda.CUDAGraph()
    signal, other = torch.ones(1009, device="cuda"), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        for stream in (torch.cuda.current_stream(), other):
            with torch.cuda.stream(stream), pytest.raises(RuntimeError, match="once before the"):
                torch.ops.keel.rfft(signal)
        result = data + 1
    graph.replay()
    assert holds(result, 4)
    assert torch.ops.keel.rfft(signal)[0].item() == pytest.approx(1009)


@scenario(every_strategy=True)
def running_out_does_not_spoil_a_capture():
    limit_to(256 * MIB)
    data, graph = filled(32 * MIB, 3), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = (data + 1) * 2
        with pytest.raises(torch.OutOfMemoryError):
            block(240 * MIB)
        result = result + data
    graph.replay()
    assert holds(result, 11)


@scenario(every_strategy=True)
def a_failed_capture_leaves_the_allocator_usable():
    data = block(32 * MIB)
    fail_a_capture(lambda: filled(MIB, 1))

    for stream in (torch.cuda.current_stream(), torch.cuda.graph.default_capture_stream):
        with torch.cuda.stream(stream):
            tensor = filled(256 * MIB, 5)
            assert holds(tensor, 5)
        assert pool_of(tensor) == NO_POOL
        tensor.record_stream(torch.cuda.Stream())
        del tensor
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() < 64 * MIB
    graph, result = capture_doubling(data)
    assert pool_of(result) == graph.pool()
    assert replays_doubling(graph, data, result, 6)


@scenario(timeout=60, every_strategy=True)
def keels_transforms_replay_in_a_graph():
    from torch_keel import fft

    # The second has a workspace, and constants that the GPU computes.
    signals = [torch.randn(8, length, device="cuda") for length in (1024, 20011)]
    for signal in signals:
        fft.rfft(signal)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        spectra = [fft.rfft(signal) for signal in signals]
    fft.get_plan_cache().clear()
    torch.cuda.empty_cache()
    others = scribble()
    for signal in signals:
        signal.normal_()
    graph.replay()
    for signal, spectrum in zip(signals, spectra, strict=True):
        want = torch.fft.rfft(signal.cpu())
        torch.testing.assert_close(spectrum.cpu(), want, atol=1e-2, rtol=1e-3)
    assert all(holds(tensor, 0xEE) for tensor in others)
