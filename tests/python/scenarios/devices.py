"""torch_keel.devices."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, holds
from torch_keel import devices, memory


def in_a_thread(function):
    """Its result, once the thread has ended."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@scenario
def devices_are_listed_and_described_without_a_context():
    assert devices.ids() == list(range(devices.count()))
    description = devices.describe("cuda")
    assert devices.allocated(0) == 0
    assert list(memory.stats()) == ["cpu", "pinned"]
    assert not torch._C._cuda_hasPrimaryContext(0)

    assert devices.count() == torch.cuda.device_count()
    assert torch.cuda.get_device_name(0) in description
    free, total = devices.memory(torch.device("cuda:0"))
    assert 0 < free < total == torch.cuda.mem_get_info(0)[1]


@scenario(every_strategy=True)
def allocated_counts_what_was_asked_for():
    for sizes in ([1536], [1024], [512], [128, 256, 3, 24]):
        tensors = [block(size) for size in sizes]
        figures = memory.stats()["cuda:0"]
        assert devices.allocated(0) == figures["requested_bytes"] == sum(sizes)
        assert 512 * len(sizes) <= figures["allocated_bytes"] <= figures["reserved_bytes"]
        del tensors
    assert devices.allocated(0) == 0


@scenario
def bound_threads_take_the_devices_in_turn_and_have_streams_of_their_own():
    # More threads than PyTorch's pool has streams.
    count = 40 * devices.count()
    together = threading.Barrier(count)

    def look(_):
        context = devices.launch_context()
        together.wait(30)
        assert context is devices.launch_context()
        assert context.device.index == devices.bind_thread() == torch.cuda.current_device()
        return context.device.index, context.stream.cuda_stream

    with ThreadPoolExecutor(count, initializer=devices.bind_thread) as threads:
        indices, streams = zip(*threads.map(look, range(count)), strict=True)
    assert sorted(indices) == sorted(devices.ids() * 40)
    assert len(set(streams)) == count
    assert in_a_thread(lambda: devices.launch_context().stream.cuda_stream) in streams


@scenario
def a_launch_context_is_current_only_inside_with():
    context, other = devices.launch_context(), torch.cuda.Stream()
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    with context as entered:
        assert entered is context
        with torch.cuda.stream(other):
            with pytest.raises(KeyError), context:
                raise KeyError(torch.cuda.current_stream())
            assert torch.cuda.current_stream() == other
        assert torch.cuda.current_stream().cuda_stream == context.stream.cuda_stream
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@scenario(every_strategy=True)
def scratch_is_taken_at_first_use_and_returned_with_its_thread():
    def use_scratch():
        with devices.launch_context() as context:
            assert devices.allocated(0) == 0
            with torch.inference_mode():
                assert context.scratch is context.scratch
            assert devices.allocated(0) == context.scratch.numel() == MIB
            assert holds(context.scratch.fill_(3), 3)
            return context

    ended = in_a_thread(use_scratch)
    assert devices.allocated(0) == 0
    with pytest.raises(RuntimeError, match="thread ended"):
        ended.scratch  # noqa: B018

    held = in_a_thread(lambda: use_scratch().scratch)
    assert devices.allocated(0) == MIB
    assert holds(held, 3)
    del held
    assert devices.allocated(0) == 0


@scenario(every_strategy=True)
def a_tensor_outlives_the_thread_that_filled_it():
    def make():
        devices.bind_thread()
        with devices.launch_context() as context:
            return [filled(8 * MIB, 7), context.stream]

    def read_and_free(made):
        tensor, stream = made.pop(0), made.pop()
        stream.synchronize()
        return holds(tensor, 7)

    made = in_a_thread(make)
    assert in_a_thread(lambda: read_and_free(made))
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


@scenario
def a_graph_may_be_captured_on_a_launch_contexts_stream():
    graph = torch.cuda.CUDAGraph()
    with devices.launch_context() as context:
        data = filled(MIB, 2)
        with torch.cuda.graph(graph, stream=context.stream):
            result = data * 3
        graph.replay()
        assert holds(result, 6)
