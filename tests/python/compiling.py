"""Compiles with Inductor's passes, and then interprets the graph, which needs no C++ or Triton."""

import pytest
import torch
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx
from torch._inductor.fx_passes.post_grad import post_grad_passes
from torch._inductor.virtualized import V

from support import assert_same_with_gradients
from torch_keel._compile.graph import is_complex

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def real(*shape, device="cpu"):
    return torch.randn(shape, device=device)


def complex_(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.complex64, device=device)


def targets(backend):
    return {str(node.target) for graph in backend.graphs for node in graph.nodes}


class Interpreter:
    """A backend for torch.compile, which keeps each graph as the passes left it."""

    def __init__(self):
        self.graphs = []

    def __call__(self, module, inputs):
        with torch._inductor.config.patch(force_disable_caches=True):
            return compile_fx.compile_fx(module, inputs, inner_compile=self._finish)

    def _finish(self, module, inputs, is_inference=False, **_):
        compile_fx.view_to_reshape(module)
        with torch.no_grad(), V.set_fake_mode(compile_fx.fake_tensor_prop(module, inputs)):
            post_grad_passes(module, is_inference)
        self.graphs.append(module.graph)
        return make_boxed_func(module.forward)

    def operators(self):
        """The names of those that take or give complex values, apart from views."""
        return [
            str(node.target)
            for graph in self.graphs
            for node in graph.nodes
            if isinstance(node.target, torch._ops.OpOverload) and not node.target.is_view
            if node.target.namespace == "keel"
            or any(map(is_complex, (node, *node.all_input_nodes)))
            if node.target.namespace != "keel_inductor"
        ]


def interpreted(function, *inputs):
    """The backend, once the function has given eager mode's results and gradients through it."""
    backend = Interpreter()
    compiled = torch.compile(function, backend=backend, fullgraph=True)
    if any(tensor.requires_grad for tensor in inputs):
        assert_same_with_gradients(compiled, function, *inputs)
    else:
        torch.testing.assert_close(compiled(*inputs), function(*inputs), atol=1e-4, rtol=1e-4)
    return backend


def assert_survives_overwriting(function, *inputs):
    """Compiled by Inductor itself, which takes out the copies that it sees no need for."""
    leaves = [tensor.requires_grad_() for tensor in inputs]
    want = torch.autograd.grad(function(*leaves).abs().sum(), leaves)
    result = torch.compile(function, fullgraph=True)(*leaves)
    with torch.no_grad():
        for leaf in leaves:
            leaf.zero_()
    got = torch.autograd.grad(result.abs().sum(), leaves)
    torch.testing.assert_close(got, want, atol=1e-3, rtol=1e-4)
