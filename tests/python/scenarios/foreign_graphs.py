"""Graphs that another library captures, and what no graph may own."""

import torch

import torch_keel
from scenarios import driver
from scenarios.registry import scenario
from scenarios.tools import (
    MIB,
    block,
    filled,
    holds,
    load_kernels,
    replay_beside_a_reader,
    scribble,
)


@scenario(fallback=True, every_strategy=True)
def a_foreign_graphs_temporaries_serve_nothing_else():
    load_kernels()
    stream, data, result = driver.foreign_stream(), filled(64 * MIB, 1), block(64 * MIB)
    with torch.cuda.stream(stream):
        result.copy_(data + 1)  # This leaves a block in the stream's cache.
        torch.cuda.synchronize()
        with driver.foreign_capture(stream) as launch:
            result.copy_(data + 2)
    torch.cuda.empty_cache()
    others = scribble()
    torch.cuda.synchronize()
    launch()
    torch.cuda.synchronize()
    assert holds(result, 3)
    assert all(holds(tensor, 0xEE) for tensor in others)


@scenario(fallback=True, native=True)
def a_capture_on_a_stream_that_pytorch_never_used_survives_its_allocator():
    load_kernels()
    streams = [torch.cuda.Stream() for _ in range(3)]
    with driver.foreign_capture(driver.foreign_stream()) as launch:
        for value, stream in enumerate(streams):
            with torch.cuda.stream(stream):
                assert holds(filled(256 * MIB, value), value)
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() == 0
    launch()


@scenario(every_strategy=True)
def a_foreign_graph_keeps_the_plans_that_it_captured():
    data = torch.randn(8, 1024)
    on_device, stream = torch.zeros(8, 1024, device="cuda"), driver.foreign_stream()
    torch_keel.fft.rfft(on_device)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), driver.foreign_capture(stream) as launch:
        spectrum = torch_keel.fft.rfft(on_device)
    torch_keel.fft.get_plan_cache().clear()
    torch.cuda.empty_cache()
    torch_keel.fft.rfft(torch.ones(8, 2048, device="cuda"))
    on_device.copy_(data)
    torch.cuda.synchronize()
    launch()
    torch.cuda.synchronize()
    torch.testing.assert_close(spectrum.cpu(), torch.fft.rfft(data), rtol=0, atol=1e-3)


@scenario(alone=True)
def a_graph_with_a_plan_and_pinned_memory_replays_while_its_stream_is_waited_for():
    data, graph = torch.randn(8, 1024, device="cuda"), torch.cuda.CUDAGraph()
    pinned = torch.randn(8, 1024).pin_memory()
    torch_keel.fft.rfft(data)
    with torch.cuda.graph(graph):
        spectrum = torch_keel.fft.rfft(data.copy_(pinned, non_blocking=True))
    replay_beside_a_reader(graph)
    torch.testing.assert_close(spectrum.cpu(), torch.fft.rfft(pinned), rtol=0, atol=1e-3)
