"""CUDA graphs that PyTorch captures for the program."""

import copy

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, NO_POOL, history, holds, pool_of, record_history, scribble


class TwoParts(torch.nn.Module):
    def __init__(self, between=lambda: None):
        super().__init__()
        self.first, self.second = torch.nn.Linear(64, 256), torch.nn.Linear(256, 64)
        self.between = between

    def forward(self, batch):
        hidden = self.first(batch).tanh()
        self.between()
        return self.second(hidden).tanh()


def train(model):
    generator, losses = torch.Generator().manual_seed(0), []
    for _ in range(6):
        torch.compiler.cudagraph_mark_step_begin()
        batch = torch.randn(32, 64, generator=generator).cuda()
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= parameter.grad
        model.zero_grad()
        losses.append(loss.item())
        scribble()
        torch.cuda.empty_cache()
    return losses


def compile_with_graphs(function):
    # Starting a pool of compilers would take longer than these few kernels do.
    import torch._inductor.config

    torch._inductor.config.compile_threads = 1
    return torch.compile(function, mode="reduce-overhead")


def graph_tree():
    from torch._dynamo.utils import counters
    from torch._inductor.cudagraph_trees import get_manager

    assert counters["inductor"]["cudagraph_skips"] == 0
    return get_manager(0, create_if_none_exists=False)


@scenario(timeout=60, every_strategy=True)
def graphed_callables_train_as_eager_does():
    eager = TwoParts().cuda()
    sample = torch.zeros(32, 64, device="cuda")
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(eager), (sample,))
    assert train(graphed) == pytest.approx(train(eager), rel=1e-4)
    assert pool_of(graphed(sample)) != NO_POOL


@scenario(timeout=120, every_strategy=True)
def reduce_overhead_trains_across_a_graph_break_as_eager_does():
    eager = TwoParts(torch._dynamo.graph_break).cuda()
    compiled = compile_with_graphs(copy.deepcopy(eager))
    assert train(compiled) == pytest.approx(train(eager), rel=1e-4)
    # Each part has a graph forwards and one backwards.
    assert graph_tree().new_graph_id().id >= 4


@scenario(timeout=120, every_strategy=True)
def branches_of_the_graph_tree_restore_checkpoints():
    trunk = compile_with_graphs(lambda data: (data + 1, data[:256] * 2))
    left = compile_with_graphs(lambda large, small: large[:256] + small)
    right = compile_with_graphs(lambda large: large * 3)

    def walk(path, value):
        torch.compiler.cudagraph_mark_step_begin()
        large, small = trunk(torch.full((6 * MIB,), float(value), device="cuda"))
        results = [(large, value + 1)]
        if "left" in path:
            results.append((left(large, small), 3 * value + 1))
        # So that the checkpoint has a block which has since died.
        del small
        if "right" in path:
            results.append((right(large), 3 * value + 3))
        scribble()
        assert all(holds(tensor, want) for tensor, want in results), (path, value)

    # A path warms up, is recorded and then replays. Leaving a replay restores its checkpoint.
    paths = [["left"], ["right"], ["left", "right"]]
    for value, path in enumerate([path for path in paths for _ in range(3)] + paths * 2):
        walk(path, value)
        torch.cuda.empty_cache()
    assert graph_tree().debug_checkpointing_counter >= 3


@scenario(timeout=60)
def history_names_the_compiled_region():
    data = torch.ones(1000, device="cuda")
    double = torch.compile(lambda tensor: tensor * 2, backend="eager")
    double(data)
    record_history(compile_context=True)
    double(data)
    data.clone()
    inside, outside = [entry["compile_context"] for entry in history("alloc")]
    assert inside.startswith("Torch-Compiled Region")
    assert not outside.startswith("Torch-Compiled Region")
