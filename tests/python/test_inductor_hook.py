"""When Keel's pass joins a compilation, and what torch_keel._compat.inductor assumes for that."""

import pytest
import torch
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.utils import run_and_get_code

from compiling import Interpreter
from support import run_python
from torch_keel import fft

pytestmark = pytest.mark.usefixtures("fusing")


def rotate(z):
    return z * z * 2j


def sample():
    return torch.randn(8, dtype=torch.complex64)


@pytest.mark.parametrize("first", ["", "import torch._inductor.compile_fx"])
def test_the_hook_is_set_whichever_is_imported_first_and_imports_no_compiler(first):
    program = f"""
import sys, torch
{first}
import torch_keel
torch_keel.fft.override()
torch.ops.keel_inductor.with_dim_order  # A saved graph may call it.
print("torch._inductor" in sys.modules, "torch_keel._compile.passes" in sys.modules)
from torch._inductor.compile_fx import compile_fx
print(compile_fx.__code__.co_name)
"""
    assert run_python("-c", program).stdout.split() == [
        str(bool(first)),
        "False",
        "compile_with_keel",
    ]


@pytest.mark.parametrize(("variables", "is_on"), [({"KEEL_FFT": "1"}, True), ({}, False)])
def test_the_variable_switches_the_passes_on(variables, is_on):
    program = "import torch_keel; print(torch_keel._compile.hook.enabled)"
    assert run_python("-c", program, **variables).stdout == f"{is_on}\n"


def test_a_function_is_compiled_once_for_each_setting():
    backend, z = Interpreter(), sample()
    compiled = torch.compile(rotate, backend=backend)
    for enabled in (True, False, True, False):
        with fft.override(enabled):
            torch.testing.assert_close(compiled(z), rotate(z))
    assert len(backend.graphs) == 2
    assert backend.operators() == ["aten.mul.Tensor"] * 2


def test_a_function_of_real_tensors_is_compiled_once():
    backend = Interpreter()
    compiled = torch.compile(lambda x: x.sin(), backend=backend)
    for enabled in (True, False):
        with fft.override(enabled):
            compiled(torch.ones(3))
    assert len(backend.graphs) == 1


def test_the_caches_on_disk_keep_the_two_settings_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counters, z = torch._dynamo.utils.counters["aot_autograd"], sample()
    for enabled, is_cached in ((True, False), (False, False), (True, True), (False, True)):
        torch.compiler.reset()
        counters.clear()
        with fft.override(enabled):
            result, (code,) = run_and_get_code(torch.compile(rotate), z)
        torch.testing.assert_close(result, rotate(z))
        assert ("torch.ops.aten.mul.Tensor(" in code) != enabled
        assert counters["autograd_cache_hit"] == is_cached


@pytest.mark.parametrize("enabled", [True, False])
def test_a_backward_graph_has_the_setting_of_its_forward_graph(enabled):
    with torch._inductor.config.patch(force_disable_caches=True):
        with fft.override(enabled):
            loss = torch.compile(lambda z: (z * z).abs().sum())(sample().requires_grad_())
        with fft.override(not enabled):
            _, (code,) = run_and_get_code(loss.backward)
    assert ("torch.ops.aten.mul.Tensor(" in code) != enabled


class Recorder(CustomGraphPass):
    def __init__(self, identity):
        self.identity, self.products = identity, []

    def __call__(self, graph):
        products = graph.find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor)
        self.products.append([node.meta["val"].dtype for node in products])

    def uuid(self):
        return self.identity


@pytest.mark.parametrize("stage", ["joint_custom_post_pass", "post_grad_custom_post_pass"])
@pytest.mark.parametrize(("identity", "runs"), [("recorder", 1), (None, 2)])
def test_the_users_pass_sees_the_graph_first_and_still_decides_on_caching(
    tmp_path, monkeypatch, identity, runs, stage
):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    recorder = Recorder(identity)
    for _ in range(2):
        torch.compiler.reset()
        compiled = torch.compile(rotate, options={stage: recorder})
        _, (code,) = run_and_get_code(compiled, sample())
        assert "torch.ops.aten.mul.Tensor(" not in code
    assert recorder.products == [[torch.complex64] * 2] * runs


def test_the_log_says_what_was_fused_and_what_was_left():
    program = """
import torch
from torch_keel._compile import graph
graph.DEVICE_TYPES.add("cpu")
def function(x, z):
    return torch.fft.rfft(x, 16).abs(), z * 2
torch.compile(function)(torch.ones(9), torch.ones(8, dtype=torch.complex64)[::2])
"""
    log = run_python(
        "-c", program, KEEL_FFT="1", KEEL_LOG="info", TORCHINDUCTOR_FORCE_DISABLE_CACHES="1"
    ).stderr
    assert "torch.compile: fused padding into a transform\n" in log
    assert "torch.compile: fused aten.abs.default into Inductor's kernels\n" in log
    assert "torch.compile: left aten.mul.Tensor, because" in log
