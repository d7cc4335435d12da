"""The pool of Inductor's CUDA graph trees. Eager functions stand in for compiled ones."""

import gc

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, NO_POOL, filled, holds, record_history, scribble


def in_a_graph_tree(function, outputs):
    from torch._inductor.cudagraph_trees import cudagraphify_impl

    def boxed(arguments):
        tensors = arguments.copy()
        arguments.clear()
        return function(*tensors)

    options = {"is_backward": False, "is_inference": True, "stack_traces": [None] * outputs}
    graphed = cudagraphify_impl(boxed, [], (), device_index=0, **options)
    return lambda *tensors: graphed(list(tensors))


def tree_segments():
    return [s for s in torch.cuda.memory_snapshot() if s["segment_pool_id"] != NO_POOL]


def live_blocks():
    return sum(b["state"] == "active_allocated" for s in tree_segments() for b in s["blocks"])


@scenario(native=True, timeout=90)
def a_trees_blocks_live_as_long_as_its_outputs_and_go_when_it_is_reset():
    from torch._inductor.cudagraph_trees import get_manager, reset_cudagraph_trees

    def fan_out(data):
        shared = data + 2
        return data + 1, shared, shared[512:], data.new_empty(0)

    trunk, leaf = in_a_graph_tree(fan_out, 4), in_a_graph_tree(lambda data: (data * 3,), 1)

    def step(value, branches):
        """The number of live blocks at its end."""
        torch.compiler.cudagraph_mark_step_begin()
        alone, shared, view, empty = trunk(filled(24 * MIB, value))
        assert holds(alone, value + 1)
        assert len(empty) == 0
        if branches:
            del alone
            (tripled,) = leaf(shared)
            assert holds(tripled, 3 * (value + 2))
        scribble()
        assert holds(view, value + 2)
        return live_blocks()

    # Each path warms up, is recorded and replays. A replay does not call the allocator.
    with torch.cuda.stream(torch.cuda.Stream()):
        for value, want in enumerate([2, 2, 0] * 2):
            assert step(value, branches=value >= 3) == want, value
            assert live_blocks() == 0, value
    assert get_manager(0, create_if_none_exists=False).debug_checkpointing_counter == 2
    assert len({segment["stream"] for segment in tree_segments()}) == 1

    reset_cudagraph_trees()
    gc.collect()
    torch.cuda.empty_cache()
    assert tree_segments() == []


@scenario(native=True, timeout=90)
def a_new_step_takes_back_the_blocks_of_outputs_that_are_still_held():
    double, held = in_a_graph_tree(lambda data: (data * 2,), 1), []
    for value, want in enumerate([1, 1, 0]):
        torch.compiler.cudagraph_mark_step_begin()
        held += double(filled(3 * MIB, value))
        assert live_blocks() == want
        assert holds(held[-1], 2 * value)
    for overwritten in held[:2]:
        with pytest.raises(RuntimeError, match="overwritten by a subsequent"):
            overwritten.clone()
    del held[:2], overwritten
    scribble()
    assert holds(held[0], 4)


@scenario(native=True, timeout=90)
def a_tensor_left_in_a_trees_pool_is_reported_with_its_stack():
    cache = []

    def keeps_a_workspace(data):
        cache.append(data.clone())
        return (data + 1,)

    leaky = in_a_graph_tree(keeps_a_workspace, 1)
    record_history()
    with pytest.raises(RuntimeError, match="keeps_a_workspace") as raised:
        leaky(filled(3 * MIB, 1))
    assert str(cache[0].data_ptr()) in str(raised.value)
